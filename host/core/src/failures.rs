//! The failure registry: a partition's lowest failure, and what must survive the rewind to it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::run::RunId;

/// How many separate rows of give-ups are remembered. Only the rows near the work in flight can still grow.
const MAX_ROWS: usize = 4096;

/// Histories are not swept while there are only this few.
const FEW_HISTORIES: usize = 64;

/// Why a record failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The name of the plugin or sink.
    pub stage: Arc<str>,
    /// The version of the plugin.
    pub version: Option<Arc<str>>,
    /// What the plugin or sink said.
    pub message: Arc<str>,
}

/// A record from which the partition must go on again, after a wait.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) offset: i64,
    pub(crate) wait: Duration,
    pub(crate) replay: Replay,
    /// `None` when there is nothing to tell the operator.
    pub(crate) cause: Option<Cause>,
}

/// How the records from a failed one on are started again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replay {
    /// There is no rewind: the record is still at the front of the queue, and waits there.
    InPlace,
    /// They are rewound, and go at full speed.
    AtOnce,
    /// They are rewound, and go in a window that starts with one record.
    Windowed,
    /// As `Windowed`, and the first record shares its sink with nothing, so that a refusal is surely its own.
    Isolated,
}

/// How a plugin declined a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// No attempt can succeed.
    Invalid,
    /// A later attempt may succeed.
    Retry,
    /// The record is good, and must wait for a plugin that can handle it.
    Hold,
    /// The record is good, and a service that the stage needs is down. The cause's `stage` names that service.
    Unavailable,
}

/// What has gone wrong with one record so far.
#[derive(Clone, Debug)]
pub(crate) struct History {
    /// Attempts that failed.
    pub(crate) attempts: u32,
    pub(crate) cause: Cause,
    /// The sink's own words for that cause.
    pub(crate) explanation: Option<Arc<str>>,
    /// The last id that was in use when the record was last charged. Sendings up to that id belong to that attempt.
    pub(crate) charged_at: u64,
    /// Each sink that has failed the record, and how many acks that sink had given the first time.
    first_failures: Vec<(usize, u64)>,
    /// Set once the record is given up.
    pub(crate) letter: Option<Letter>,
    /// Whether the record, which is given up, still runs after a rewind, as a sink's refusal leaves its writes standing.
    pub(crate) runs_for_writes: bool,
    pub(crate) payload_refused: bool,
    /// The kind of the latest cause, if that came from a stage.
    pub(crate) refusal: Option<Refusal>,
    /// How often the record has found a service unavailable. That costs no attempt, but lengthens the back-off.
    pub(crate) outages: u32,
    /// Whether an operator wants a dead letter for the record, which overrides the pipeline's setting.
    pub(crate) wants_letter: Option<bool>,
}

impl History {
    fn new(cause: Cause) -> Self {
        Self {
            attempts: 0,
            cause,
            explanation: None,
            charged_at: 0,
            first_failures: Vec::new(),
            letter: None,
            runs_for_writes: false,
            payload_refused: false,
            refusal: None,
            outages: 0,
            wants_letter: None,
        }
    }

    /// Notes a failure at a sink that has given `acks` acks so far.
    pub(crate) fn fail_at(&mut self, sink: usize, acks: u64) {
        if self.first_failures.iter().all(|&(other, _)| other != sink) {
            self.first_failures.push((sink, acks));
        }
    }

    /// Whether the sink has acked something else since it first failed this record.
    pub(crate) fn is_singled_out(&self, sink: usize, acks: u64) -> bool {
        self.first_failures.iter().any(|&(other, then)| other == sink && then < acks)
    }
}

/// How far a given-up record's dead letter has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Letter {
    Unsent,
    /// The letter is on its way, for the record in this run.
    Sent(RunId),
    /// The letter is confirmed, or is not needed.
    Done,
}

#[derive(Default)]
pub(crate) struct FailureRegistry {
    lowest: Option<Failure>,
    histories: BTreeMap<i64, History>,
    /// How many histories the last sweep left.
    swept_to: usize,
    /// The records whose letter is [`Letter::Sent`]. They hold the commit even if a rewind never finds them again.
    unconfirmed: BTreeSet<i64>,
    /// Consecutive records that were given up: from where, to where, and how many.
    rows: BTreeMap<i64, (i64, u64)>,
}

impl FailureRegistry {
    pub(crate) fn fail(&mut self, failure: Failure) {
        if self.lowest.as_ref().is_none_or(|lowest| failure.offset < lowest.offset) {
            self.lowest = Some(failure);
        }
    }

    pub(crate) fn take_lowest(&mut self) -> Option<Failure> {
        self.lowest.take()
    }

    pub(crate) fn history(&self, offset: i64) -> Option<&History> {
        self.histories.get(&offset)
    }

    pub(crate) fn attempts(&self, offset: i64) -> u32 {
        self.history(offset).map_or(0, |history| history.attempts)
    }

    /// The lowest offset above `offset` that has a history.
    pub(crate) fn next_with_history(&self, offset: i64) -> Option<i64> {
        self.histories.range(offset + 1..).next().map(|(&offset, _)| offset)
    }

    /// The record's history, with `cause` as its latest.
    pub(crate) fn note(&mut self, offset: i64, cause: &Cause) -> &mut History {
        let history = self.histories.entry(offset).or_insert_with(|| History::new(cause.clone()));
        history.cause = cause.clone();
        history.explanation = None;
        history.refusal = None;
        history
    }

    /// Adds the sink's own words to the record's latest cause.
    pub(crate) fn explain(&mut self, offset: i64, explanation: Arc<str>) {
        if let Some(history) = self.histories.get_mut(&offset) {
            history.explanation = Some(explanation);
        }
    }

    /// Gives back an attempt that turned out to be the sink's fault.
    pub(crate) fn refund(&mut self, offset: i64, attempts: u32) {
        if let Some(history) = self.histories.get_mut(&offset).filter(|history| history.letter.is_none()) {
            history.attempts = history.attempts.saturating_sub(attempts);
        }
    }

    pub(crate) fn letter(&self, offset: i64) -> Option<Letter> {
        self.history(offset)?.letter
    }

    pub(crate) fn runs_for_writes(&self, offset: i64) -> bool {
        self.history(offset).is_some_and(|history| history.runs_for_writes)
    }

    pub(crate) fn set_runs_for_writes(&mut self, offset: i64, runs: bool) {
        if let Some(history) = self.histories.get_mut(&offset) {
            history.runs_for_writes = runs;
        }
    }

    pub(crate) fn set_letter(&mut self, offset: i64, letter: Letter) {
        let Some(history) = self.histories.get_mut(&offset) else { return };
        history.letter = Some(letter);
        match letter {
            Letter::Sent(_) => self.unconfirmed.insert(offset),
            Letter::Unsent | Letter::Done => self.unconfirmed.remove(&offset),
        };
    }

    /// Notes that the broker refused the letter. Returns whether leaving the payload out is still to be tried.
    pub(crate) fn refuse_payload(&mut self, offset: i64) -> bool {
        let Some(history) = self.histories.get_mut(&offset) else { return false };
        let had_payload = !history.payload_refused;
        history.payload_refused = true;
        had_payload
    }

    /// Lets the record's next letter have its payload again.
    pub(crate) fn offer_payload(&mut self, offset: i64) {
        if let Some(history) = self.histories.get_mut(&offset) {
            history.payload_refused = false;
        }
    }

    pub(crate) fn lowest_unconfirmed(&self) -> Option<i64> {
        self.unconfirmed.first().copied()
    }

    pub(crate) fn unconfirmed(&self) -> impl Iterator<Item = i64> {
        self.unconfirmed.iter().copied()
    }

    /// Marks every dead letter as unsent, as an aborted transaction takes its letters with it.
    pub(crate) fn unsend_letters(&mut self) {
        self.unconfirmed.clear();
        for letter in self.histories.values_mut().filter_map(|history| history.letter.as_mut()) {
            *letter = Letter::Unsent;
        }
    }

    /// Adds the record that stands for `span` to its row of give-ups, and returns the row's length.
    pub(crate) fn extend_row(&mut self, span: Range<i64>) -> u64 {
        let before = self.rows.range(..span.end).next_back().map(|(&start, &row)| (start, row));
        let (start, count) = match before {
            Some((_, (end, count))) if end >= span.end => return count,
            Some((start, (end, count))) if end >= span.start => (start, count + 1),
            _ => (span.start, 1),
        };
        let (end, after) = self.rows.remove(&span.end).unwrap_or((span.end, 0));
        self.rows.insert(start, (end, count + after));
        if self.rows.len() > MAX_ROWS {
            self.rows.pop_first();
        }
        count + after
    }

    /// Forgets the records below `offset`, which are never read again.
    pub(crate) fn forget_below(&mut self, offset: i64) {
        while let Some(first) = self.histories.first_entry().filter(|first| *first.key() < offset) {
            first.remove();
        }
        // The last row below may still be continued, after a gap.
        while self.rows.values().nth(1).is_some_and(|&(end, _)| end <= offset) {
            self.rows.pop_first();
        }
    }

    /// Forgets the records at and above `offset`, whose offsets will be given to others.
    pub(crate) fn forget_from(&mut self, offset: i64) {
        self.lowest.take_if(|failure| failure.offset >= offset);
        self.histories.split_off(&offset);
        self.unconfirmed.split_off(&offset);
        self.rows.retain(|_, &mut (end, _)| end <= offset);
    }

    /// Once there are over `most` histories, forgets those that are `done`, or they would pile up behind a stuck record.
    pub(crate) fn sweep(&mut self, most: usize, done: impl Fn(i64) -> bool) {
        if self.histories.len() > most.max(2 * self.swept_to).max(FEW_HISTORIES) {
            self.histories.retain(|offset, _| !done(*offset) || self.unconfirmed.contains(offset));
            self.swept_to = self.histories.len();
        }
    }
}
