//! Reads Kafka through sandboxed WebAssembly plugins, and commits only what is done.

pub mod batch;
pub mod config;
#[allow(dead_code, unused_imports)]
pub mod dead_letter;
mod error;
pub mod kafka;
mod multilang;
mod partition;
pub mod sandbox;
#[allow(dead_code, unused_imports)]
mod sink;
pub mod transform;

pub use error::Invalid;
pub use partition::{Offsets, TopicPartition, is_legal_topic};
pub use spouthost_core::{Backoff, Bound, CommitMode, Commits, GiveUp, Guarantee, Order, Retry, RetryMode, Settings};
