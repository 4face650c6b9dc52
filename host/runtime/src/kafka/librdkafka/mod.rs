//! The consumer and the producer, on librdkafka, and what it takes to make and understand any of its clients.

mod adjust;
pub(super) mod certificates;
pub(super) mod client;
pub(super) mod client_log;
pub(super) mod commit_list;
pub(super) mod consumer;
pub(super) mod factory;
pub(super) mod ffi;
mod iam;
pub(super) mod list;
pub(super) mod mock;
pub(super) mod producer;
pub(super) mod statistics;
mod topic_ids;
pub(super) mod transactions;
