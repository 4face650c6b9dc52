//! Spout's delivery rules, as a state machine with no I/O, clock or threads.
//!
//! [`Core`] is told what happened, through its `handle_*` methods, and answers with [`Action`]s. It sees records
//! and tuples only through the [`Records`] and [`Tuples`] traits, and time only as an argument, so a test or a
//! simulation can drive exactly the code that runs in production.
//!
//! The module `member` adds the decisions of a group's member in the same manner: rebalances, the bounds of a run, data
//! loss and transactions. It, `cluster` and `state` serve `spouthost`, and may change in any release.

mod acks;
mod action;
mod availability;
mod batch;
mod blocker;
#[doc(hidden)]
pub mod cluster;
mod engine;
mod failures;
mod health;
mod kept;
mod load;
#[doc(hidden)]
pub mod member;
mod offsets;
mod outbox;
mod partition;
mod partitions;
mod queue;
mod retained;
mod run;
#[cfg(feature = "sabotage")]
mod sabotage;
mod settings;
#[doc(hidden)]
pub mod state;
mod status;
mod streak;
mod topic;
mod verdict;
mod window;

pub use action::{Action, DeadLetter, Job, Notice, Sending, Transformed};
pub use availability::Availability;
pub use batch::{Records, Rejection, Tuples};
pub use blocker::{Blocker, NoRemedy, Remedy, Wait};
pub use engine::Core;
pub use failures::{Cause, Refusal};
pub use health::OUTAGE_AFTER;
#[doc(hidden)]
pub use offsets::push_offset;
pub use partition::Assignment;
pub use settings::{
    Backoff, Batching, Bound, CommitMode, Commits, GiveUp, Guarantee, Order, Retry, RetryMode, Settings, SinkPolicy,
    SinkSpec,
};
pub use status::{Counts, SinkStatus, Status};
pub use topic::{Offsets, PartitionId, TopicList, TopicPartition, is_legal_topic};
pub use verdict::Verdict;
