//! Kafka and its client, as far as a member can tell them from the real ones.

pub(super) mod commits;
pub(super) mod consumer;
pub(super) mod group;
pub(super) mod log;
pub(super) mod questions;
pub(super) mod transactions;
