//! A view of the core, for people and for metrics.

use std::sync::Arc;

/// Where one partition stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The next offset to fetch.
    pub position: i64,
    /// The lowest offset that has yet to go through the plugin. A rewind lowers it.
    pub next_to_transform: i64,
    /// The lowest fetched offset that is not settled, or the position.
    pub commit_point: i64,
    /// Nothing at or above this offset has been sent since it was fetched or rewound.
    pub sent_to: i64,
    /// The last commit that was confirmed.
    pub committed: Option<i64>,
    /// Records that are fetched and not settled.
    pub in_flight: usize,
    /// Whether the partition is being drained.
    pub leaving: bool,
    /// Whether the partition was told to start no more records.
    pub paused: bool,
}

/// How one sink is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SinkStatus {
    /// The sink's name.
    pub name: Arc<str>,
    /// Why the sink is unavailable, while it is.
    pub outage: Option<Arc<str>>,
    /// Tuples that await the sink's verdict.
    pub in_flight: usize,
    /// Tuples that wait to be sent to the sink.
    pub waiting: usize,
}

/// Totals since the start. A record that is rewound or read again counts again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Records that the plugin transformed, those that it filtered included.
    pub transformed: u64,
    /// Records that made no tuple for any sink.
    pub filtered: u64,
    /// Tuples that sinks acked.
    pub acked: u64,
    /// Failed attempts.
    pub failed: u64,
    /// Records that were skipped or dead-lettered.
    pub given_up: u64,
    /// Given-up records that never got past the plugin, and so are not among the transformed.
    pub refused: u64,
    /// Records that were given up since one was last delivered or filtered.
    pub given_up_in_a_row: u64,
    /// Records that at-most-once committed, and that were neither known to be delivered nor given up.
    pub abandoned: u64,
}

impl Counts {
    pub(crate) fn note_given_up(&mut self, was_transformed: bool) {
        self.given_up += 1;
        self.refused += u64::from(!was_transformed);
        self.given_up_in_a_row += 1;
    }
}
