//! Kafka's clients, and lookups of topics and offsets. No other module uses rdkafka, or connects to a broker.

mod admin;
mod advice;
mod commit_metadata;
mod fetch;
mod follower;
mod group;
mod iam;
mod journal;
mod librdkafka;
pub(crate) mod produce;
mod producers;
mod source;
mod statistics;
mod transport;
mod wire;

pub use admin::client::RetryPolicy;
#[doc(hidden)]
pub use admin::client::RetryPolicy as Patience;
pub(crate) use admin::create::TopicMaker;
pub use admin::group_offsets::{GroupOffsets, OutsideCommit};
pub(crate) use admin::lookup::Lookup;
pub use admin::offsets::OffsetReader;
pub(crate) use admin::scan::Scanner;
pub(crate) use admin::shared_readers::share_reader;
pub(crate) use admin::survey::Survey;
pub use admin::topics::NoSuchTopic;
pub(crate) use fetch::Fetch;
pub(crate) use follower::{Followed, Follower};
pub(crate) use group::Group;
#[doc(hidden)]
pub use journal::{Journal, JournalPlace, JournalReader};
#[doc(hidden)]
pub use librdkafka::client::validate;
pub use librdkafka::consumer::Consumer;
pub use librdkafka::factory::{ConsumerFactory, DefaultConsumerFactory};
pub(crate) use librdkafka::ffi::Waker;
#[doc(hidden)]
pub use librdkafka::mock::InProcessBroker;
pub(crate) use librdkafka::producer::{ChangelogWrite, TopicCreation};
pub(crate) use librdkafka::transactions::Transactions;
pub(crate) use producers::ProducerFactory;
pub(crate) use source::SourceClients;
pub use spouthost_core::TopicList;
pub(crate) use statistics::Statistics;
pub(crate) use transport::ClientSetup;
#[doc(hidden)]
pub use transport::transport_at_start;
