//! Why a partition does not move, and what an operator can do about it.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use crate::Cause;

/// The record that a partition's commit waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Blocker {
    /// The record's offset.
    pub offset: i64,
    /// How many of the record's attempts failed.
    pub attempts: u32,
    /// What the record waits for.
    pub wait: Wait,
    /// What last went wrong. With `None`, the record is simply on its way.
    pub cause: Option<Cause>,
    /// The sink's own words for that. They may quote the record, so they stay out of logs.
    pub explanation: Option<Arc<str>>,
    /// When the record is next tried, or its sink probed.
    pub retry_at: Option<Instant>,
}

/// What a record waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The record waits to be fetched, or to go through the plugin.
    Plugin,
    /// The record waits for its next attempt.
    BackOff,
    /// The plugin holds the record, which waits for a version that can handle it.
    Hold,
    /// The record was given up and the pipeline says to stop, so it waits for an operator.
    Stopped,
    /// The record waits for a commit that must come before it is sent.
    Commit,
    /// The record waits for its turn at this sink.
    Room(Arc<str>),
    /// The record waits for this sink's verdict.
    Verdict(Arc<str>),
    /// The record waits for the end of an outage of this sink, or of this service that a stage needs.
    Unavailable(Arc<str>),
    /// The record waits for its dead letter to be confirmed.
    DeadLetter,
    /// The record waits for the end of its partition's pause.
    Paused,
}

/// What an operator can do with a record that is stuck.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Try the record now. One that stopped its partition gets one more attempt.
    Retry,
    /// Give the record up, with no dead letter.
    Skip,
    /// Give the record up, and write its dead letter.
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
