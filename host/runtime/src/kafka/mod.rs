//! The only user of rdkafka.

mod client;
mod group_offsets;
mod link;
mod offsets;
mod topics;
mod watch;

pub(crate) use client::check_property;
pub use client::validate;
pub use group_offsets::{GroupOffsets, OutsideCommit};
pub use link::Patience;
pub use offsets::OffsetReader;
pub use topics::{NoSuchTopic, TopicList};
