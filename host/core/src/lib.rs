//! Spout's delivery rules, as a state machine with no I/O, clock or threads.

mod settings;
mod verdict;

pub use settings::{
    Backoff, Bound, CommitMode, Commits, GiveUp, Guarantee, Order, Retry, RetryMode, Settings, SinkPolicy,
};
pub use verdict::Verdict;
