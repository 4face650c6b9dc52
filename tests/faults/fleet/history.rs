//! What happened to a fleet, as its callers and Kafka saw it. Times are Unix milliseconds, from one clock.

use std::fmt;
use std::ops::Range;

use jiff::Timestamp;

/// The input's partitions. The record with id N is in partition N modulo this.
pub(super) const PARTITIONS: usize = 6;
/// What the server in each slot is called.
pub(super) const NAMES: [&str; crate::plan::MEMBERS] = ["a", "b", "c"];

/// How long the write of a server that has died may take to land.
const TIME_TO_LAND: i64 = 5000;

pub(super) struct History {
    /// When each record was produced, or a little before, by its id.
    pub(super) produced: Vec<i64>,
    /// Each server's outputs are in the order in which it wrote them.
    pub(super) outputs: Vec<Output>,
    pub(super) changes: Vec<Change>,
    /// Each process's slot, and the time from its start to its exit.
    pub(super) lives: Vec<(usize, Range<i64>)>,
    /// The ids of records that were produced after the faults had stopped and the fleet had had time to agree.
    pub(super) probes: Vec<Range<usize>>,
}

#[derive(Clone, Copy)]
pub(super) struct Output {
    pub(super) id: usize,
    pub(super) server: usize,
    pub(super) version: u64,
    pub(super) time: i64,
}

/// One call of a client.
#[derive(Clone)]
pub(super) struct Change {
    pub(super) effect: Effect,
    pub(super) began: i64,
    pub(super) ended: i64,
    pub(super) answer: Answer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    /// A deploy, a swap or a rollback, after which the plugin marks each record with this.
    Version(u64),
    Pause,
    Resume,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Answer {
    /// `lagging` is the servers that were named as behind or silent.
    Confirmed { revision: Option<u64>, lagging: Vec<usize> },
    /// The change does not stand, though it may have run for a moment.
    Refused,
    /// The client cannot tell whether the change stands.
    Lost,
}

impl Change {
    pub(super) fn is_confirmed(&self) -> bool {
        matches!(self.answer, Answer::Confirmed { .. })
    }

    pub(super) fn revision(&self) -> Option<u64> {
        if let Answer::Confirmed { revision, .. } = self.answer { revision } else { None }
    }

    /// Whether this was over before `other` began, and so cannot win against it.
    pub(super) fn precedes(&self, other: &Change) -> bool {
        self.ended + if self.answer == Answer::Lost { TIME_TO_LAND } else { 0 } < other.began
    }

    /// Whether this is confirmed, and puts an end to what `earlier` did.
    pub(super) fn replaces(&self, earlier: &Change) -> bool {
        self.is_confirmed() && self.effect.is_version() == earlier.effect.is_version() && earlier.precedes(self)
    }
}

impl Effect {
    pub(super) fn is_version(self) -> bool {
        matches!(self, Self::Version(_))
    }
}

/// What the pipeline may be left with, after these changes.
pub(super) fn standing(changes: &[Change]) -> impl Iterator<Item = Effect> {
    let stands = |change: &&Change| change.answer != Answer::Refused && !changes.iter().any(|it| it.replaces(change));
    changes.iter().filter(stands).map(|change| change.effect)
}

/// A time of day, as the servers' logs write it.
pub(super) fn clock(time: i64) -> impl fmt::Display {
    Timestamp::from_millisecond(time).expect("a time").strftime("%T%.3f")
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, server, version, time } = *self;
        let (partition, offset, name) = (id % PARTITIONS, id / PARTITIONS, NAMES[server]);
        write!(f, "partition {partition} offset {offset}, which {name} wrote with version {version} at {}", clock(time))
    }
}
