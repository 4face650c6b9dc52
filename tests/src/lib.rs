//! What Spout's end-to-end tests are written with: real Kafka on one side, the real binary on the other.
//!
//! ```no_run
//! use spouthost_tests::{Kafka, Pipeline};
//!
//! let topic = Kafka::shared().topic(3);
//! topic.fill(100);
//!
//! let pipeline = Pipeline::reading(&topic).with("source.end = 'latest'");
//! assert_eq!(pipeline.run().succeeds().tuples().len(), 100);
//! assert_eq!(pipeline.group().committed(&topic), topic.ends());
//! ```
//!
//! Everything here panics when it cannot do its job, and every wait has a deadline.

mod acl;
mod cluster;
mod controller;
mod endpoint;
mod group;
mod kafka;
mod pipeline;
mod plugins;
mod ports;
mod postgres;
mod producer;
mod proxy;
mod record;
mod registry;
mod server;
mod spout;
mod topic;
mod truncation;
mod wait;
mod wire;

use std::path::Path;

pub use acl::{AclBroker, User};
pub use cluster::Cluster;
pub use endpoint::{Answer, Endpoint, Request};
pub use group::{Group, NO_COMMIT};
pub use kafka::{Kafka, PASSWORD, Security, USER, key_file, run_java, shared_data_folder, shared_log_file, unique};
pub use pipeline::Pipeline;
pub use plugins::plugin;
pub use postgres::{Database, Postgres, Session};
pub use producer::Producer;
pub use proxy::{Api, Proxy};
pub use record::{Record, numbers};
pub use registry::{Login, Registry, RegistryProxy, Schema, Serializer, Trouble, Version};
pub use registry::{deserialize_keys, deserialize_values, framed, schema_id};
pub use rustix::process::Signal;
pub use server::{ADMIN_TOKEN, Server, listening_on, raw_request, request};
pub use spout::{Spout, Tuple};
pub use topic::{Reader, Topic};
pub use wait::{PATIENCE, holds_for, wait_for, wait_until, wait_until_eq};
pub use wire::StoredCommit;

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ is inside the repository")
}

/// The manual's example of the library must compile.
#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct LibraryPage;
