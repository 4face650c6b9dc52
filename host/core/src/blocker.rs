//! Why a partition does not move, and what an operator can do about it.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use crate::Cause;

/// The record that a partition's commit waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Blocker {
    /// Its offset.
    pub offset: i64,
    /// Its attempts that failed.
    pub attempts: u32,
    /// What it waits for.
    pub wait: Wait,
    /// What last went wrong. With nothing, the record is simply on its way.
    pub cause: Option<Cause>,
    /// The sink's own words for that. They may quote the record, so they stay out of logs.
    pub explanation: Option<Arc<str>>,
    /// When it is next tried, or its sink probed.
    pub retry_at: Option<Instant>,
}

/// What a record waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// To be fetched again, or to go through the plugin.
    Plugin,
    /// Its next attempt.
    BackOff,
    /// A plugin that does not hold it.
    Hold,
    /// An operator, as it was given up and the pipeline says to stop.
    Stopped,
    /// The commit that must come before it is sent.
    Commit,
    /// Its turn at this sink.
    Room(Arc<str>),
    /// This sink's verdict.
    Verdict(Arc<str>),
    /// The end of this sink's outage.
    Unavailable(Arc<str>),
    /// The confirmation of its dead letter.
    DeadLetter,
    /// The end of its partition's pause.
    Paused,
}

/// What an operator can do with a record that is stuck.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Try it now. One that stopped its partition gets one more attempt.
    Retry,
    /// Give it up, with no dead letter.
    Skip,
    /// Give it up, and write its dead letter.
    DeadLetter,
}

/// Why a [`Remedy`] was not applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoRemedy {
    /// Nothing has gone wrong with the partition's lowest record, or there is none.
    NotStuck,
    /// The partition waits for the record at this offset, and not for the one that was named.
    OtherRecord(i64),
    /// The partition is being drained.
    Leaving,
    /// Under at-most-once, the record cannot be read again.
    AlreadySent,
    /// Under exactly-once, earlier records must be sent with it, which a pause forbids.
    Paused,
}

impl fmt::Display for NoRemedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotStuck => f.write_str("no record that has failed, or whose sink is unavailable, blocks it"),
            Self::OtherRecord(offset) => write!(f, "the record that blocks it is at offset {offset}"),
            Self::Leaving => f.write_str("it is being handed over, and its next owner reads the record again"),
            Self::AlreadySent => f.write_str("at-most-once has sent the record already, so it can only be skipped"),
            Self::Paused => f.write_str("earlier records must be committed with it, so resume the pipeline first"),
        }
    }
}

impl std::error::Error for NoRemedy {}
