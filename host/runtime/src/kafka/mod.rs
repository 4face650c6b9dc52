//! Kafka's clients, and lookups of topics and offsets. No other module uses rdkafka.

mod admin;
mod commit;
mod librdkafka;
mod logs;
pub(crate) mod produce;

pub use admin::client::RetryPolicy;
#[doc(hidden)]
pub use admin::client::RetryPolicy as Patience;
pub use admin::group_offsets::{GroupOffsets, OutsideCommit};
pub(crate) use admin::lookup::Lookup;
pub use admin::offsets::OffsetReader;
pub(crate) use admin::scan::Scanner;
pub(crate) use admin::shared_readers::share_reader;
pub use admin::topics::{NoSuchTopic, TopicList};
pub(crate) use commit::{Commit, Commits, Extent, Room, TopicId};
pub(crate) use librdkafka::advice::Subject;
pub use librdkafka::client::validate;
pub(crate) use librdkafka::commit_list::{CommitError, Refusal};
pub use librdkafka::consumer::Consumer;
pub(crate) use librdkafka::consumer::GroupEvent;
pub use librdkafka::factory::{ConsumerFactory, DefaultConsumerFactory};
pub(crate) use librdkafka::fetch::Fetched;
pub(crate) use librdkafka::ffi::Waker;
pub use librdkafka::mock::InProcessBroker;
pub(crate) use librdkafka::producer::{ProducerFactory, SourcePartitions};
pub(crate) use librdkafka::statistics::Statistics;
pub(crate) use librdkafka::transactions::{Outcome, Transactions};
pub(crate) use logs::{Descriptions, Log, Logs, Unavailable};
