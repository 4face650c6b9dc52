//! Reads Kafka through sandboxed WebAssembly plugins, and commits only what is done.
//!
//! - [`Spout`] hands tuples to your code, which acks or fails them in its own time.
//! - [`Runner`] runs a [`Pipeline`](config::Pipeline) into its own sinks, as `spout run` does, or into a
//!   [`Sink`](sink::Sink) of yours.
//! - [`transform`] has the traits for what turns records into tuples and what chooses topics, and [`sandbox`] their
//!   implementations by `.wasm` files, which may come from an OCI registry.
//! - [`swap`] replaces a plugin while records flow, and [`tenant`] keeps pipelines that share a process apart.
//! - [`kafka::OffsetReader`] looks up offsets without joining a group.

pub mod config;
#[doc(hidden)]
pub mod dead_letter;
mod driver;
pub mod inspection;
pub mod kafka;
mod lookup;
mod model;
#[doc(hidden)]
pub mod multilang;
#[doc(hidden)]
pub mod oci;
#[doc(hidden)]
pub mod registry;
pub mod sandbox;
pub mod sink;
mod spout;
mod stages;
mod state;
mod store;
pub mod swap;
pub mod tenant;
pub mod transform;

pub use driver::{Control, Rebalance, Runner, Running, Status, Summary};
pub use kafka::{ConsumerFactory, DefaultConsumerFactory};
pub use model::{Invalid, batch};
#[doc(hidden)]
pub use model::{LogThrottle, OnDemandThread, escape_invisible};
pub use spout::{EmittedTuple, Next, Spout, SpoutBuilder, TupleId, TupleStream};
pub use spouthost_core::member::Progress;
pub use spouthost_core::{
    Backoff, Bound, CommitMode, Commits, Counts, GiveUp, Guarantee, NoRemedy, Offsets, Order, Remedy, Retry, RetryMode,
    Settings, Status as PartitionStatus, TopicPartition, is_legal_topic,
};
#[doc(hidden)]
pub use state::StateReset;
pub use state::{OnSeek, StateQuery};
