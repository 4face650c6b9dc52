//! The only user of rdkafka.

mod batch_size;
mod client;
mod consumer;
mod destinations;
mod factory;
mod fetch;
mod ffi;
mod group_offsets;
mod link;
mod lookup;
mod mock;
mod offsets;
mod producer;
mod scan;
mod statistics;
mod topics;
mod transactions;
mod watch;

pub(crate) use client::check_property;
pub use client::validate;
pub use consumer::Consumer;
pub(crate) use consumer::{CommitError, GroupEvent};
pub use factory::{ConsumerFactory, DefaultConsumerFactory};
pub(crate) use fetch::Fetched;
pub(crate) use ffi::Waker;
pub use group_offsets::{GroupOffsets, OutsideCommit};
pub use link::Patience;
pub(crate) use lookup::Lookup;
pub use mock::InProcessBroker;
pub use offsets::OffsetReader;
pub(crate) use producer::{KafkaProducer, Mode as ProducerMode};
pub(crate) use scan::Scanner;
pub(crate) use statistics::Statistics;
pub use topics::{NoSuchTopic, TopicList};
pub(crate) use transactions::Transactions;
