//! Reads Kafka through sandboxed WebAssembly plugins, and commits only what is done.

pub mod batch;
pub mod config;
mod error;
pub mod kafka;
mod partition;
pub mod sandbox;
pub mod sink;
pub mod transform;

pub use error::Invalid;
pub use partition::{Offsets, TopicPartition, is_legal_topic};
pub use spouthost_core::{Backoff, Bound, CommitMode, Commits, GiveUp, Guarantee, Order, Retry, RetryMode, Settings};
