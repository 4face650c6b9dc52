//! Lookups of topics, offsets, commits and records. They block, and use the clients of `librdkafka`.

pub(super) mod client;
pub(super) mod create;
pub(super) mod group_offsets;
mod logs;
pub(super) mod lookup;
pub(super) mod offsets;
mod probe;
pub(super) mod scan;
pub(super) mod shared_readers;
pub(super) mod survey;
pub(super) mod topics;
