//! What the benchmarks share: their input, their measurements and their reports.

pub(crate) mod avro;
pub(crate) mod disk;
pub(crate) mod figures;
pub(crate) mod measure;
pub(crate) mod order;
pub(crate) mod pipelines;
pub(crate) mod posts;
pub(crate) mod process;
pub(crate) mod report;
pub(crate) mod rounds;
pub(crate) mod targets;
pub(crate) mod topic_to_topic;
pub(crate) mod workload;
