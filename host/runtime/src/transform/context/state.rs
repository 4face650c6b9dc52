//! One job's reads and writes of its partition's state.
//!
//! A read looks in the job's own writes, then in those that the core has staged, and then in the local copy.

use std::ops::Range;
use std::sync::Arc;

use bytesize::ByteSize;
use spouthost_core::state::{Write, Writes};

use super::{CLOCK, Entry, stage_key};
use crate::batch::Records;

const MAX_KEY_BYTES: usize = 4 << 10;

/// With its key, a value fits in the largest record that a broker takes by default.
const MAX_VALUE_BYTES: usize = 512 << 10;

/// A timestamp that is further ahead of the wall clock is a producer's mistake, and would make all keys expire.
const MAX_MILLIS_AHEAD: i64 = 3_600_000;

/// A job looks for expired keys among this many, and this many more for each record, which outpaces new keys.
const SWEPT_A_JOB: usize = 64;
const SWEPT_A_RECORD: usize = 2;

/// One partition of the local copy, as it was at one moment. An error says why it cannot be read.
pub(crate) trait Stored: Send + Sync {
    /// The key's value, unless it has expired by `clock`.
    fn get(&self, key: &[u8], clock: i64) -> Result<Option<Vec<u8>>, String>;

    /// Why the stage may set no more keys, if that is so.
    fn lack_of_room(&self, stage: &str) -> Option<String>;

    /// Those of the next `count` keys, going round and round, that have expired by `clock`.
    fn expired(&self, clock: i64, count: usize) -> Vec<Vec<u8>>;
}

/// The state as it was before a job.
pub(crate) struct StateView {
    staged: Arc<Writes>,
    stored: Arc<dyn Stored>,
    /// The clock before the job, and then each offset that moves it, with the time that it moves to.
    clock: i64,
    ticks: Vec<(i64, i64)>,
}

#[derive(Clone)]
pub(crate) struct JobState {
    view: Arc<StateView>,
    stages: Vec<StageState>,
}

/// What one stage has written in the job.
#[derive(Clone)]
pub(crate) struct StageState {
    view: Arc<StateView>,
    name: Arc<str>,
    writes: Writes,
    lack_of_room: Option<String>,
    is_used: bool,
    /// The key and the entry of the present call. They are kept for their capacity.
    key: Vec<u8>,
    entry: Vec<u8>,
    /// The record whose calls these are, and the clock at that record.
    offset: i64,
    clock: i64,
}

/// Each message completes a sentence that starts with "the plugin".
#[derive(Debug, thiserror::Error)]
pub(crate) enum StateError {
    #[error("used a {what} of {bytes} bytes in its state, and the limit is {}", ByteSize(*limit as u64))]
    TooLarge { what: &'static str, bytes: usize, limit: usize },
    /// It is no fault of the record.
    #[error("cannot go on, as {0}")]
    Unusable(String),
}

impl StateView {
    /// The view for a job of these records.
    pub(crate) fn new(
        staged: Arc<Writes>,
        stored: Arc<dyn Stored>,
        records: &Records,
        range: Range<usize>,
    ) -> Result<Self, String> {
        let mut view = Self { staged, stored, clock: 0, ticks: Vec::new() };
        view.clock = view.get(CLOCK, i64::MIN)?.and_then(|time| time.try_into().ok()).map_or(0, i64::from_be_bytes);
        let (mut clock, latest) = (view.clock, jiff::Timestamp::now().as_millisecond() + MAX_MILLIS_AHEAD);
        for record in range.map(|index| records.get(index)) {
            if let Some(time) = record.timestamp.filter(|&time| clock < time && time <= latest) {
                view.ticks.push((record.offset, time));
                clock = time;
            }
        }
        Ok(view)
    }

    fn get(&self, key: &[u8], clock: i64) -> Result<Option<Vec<u8>>, String> {
        match self.staged.get(key) {
            Some(write) => Ok(Entry::live(write.value(), clock)),
            None => self.stored.get(key, clock),
        }
    }

    fn clock_at(&self, offset: i64) -> i64 {
        self.ticks_up_to(offset).last().map_or(self.clock, |&(_, time)| time)
    }

    fn ticks_up_to(&self, offset: i64) -> &[(i64, i64)] {
        &self.ticks[..self.ticks.partition_point(|&(at, _)| at <= offset)]
    }
}

impl JobState {
    pub(crate) fn new(view: Arc<StateView>) -> Self {
        Self { view, stages: Vec::new() }
    }

    pub(crate) fn view(&self) -> &Arc<StateView> {
        &self.view
    }

    /// Lends out a stage's part for one call. It must come back through [`put_back`](Self::put_back).
    pub(crate) fn take(&mut self, name: &str) -> StageState {
        match self.stages.iter().position(|stage| *stage.name == *name) {
            Some(place) => self.stages.swap_remove(place),
            None => StageState {
                view: self.view.clone(),
                name: name.into(),
                writes: Writes::default(),
                lack_of_room: self.view.stored.lack_of_room(name),
                is_used: false,
                key: stage_key(name, &[]),
                entry: Vec::new(),
                offset: 0,
                clock: 0,
            },
        }
    }

    pub(crate) fn put_back(&mut self, stage: StageState) {
        self.stages.push(stage);
    }

    /// All that the records up to the offset `last` have changed, by rising offset. `records` is how many those are.
    ///
    /// The clock and the expiries are writes too, so they are dropped and committed with their records.
    pub(crate) fn into_writes(self, last: i64, records: usize) -> Vec<Write> {
        let Self { view, stages } = self;
        let tick = |&(offset, time): &(i64, i64)| {
            Write::new(offset, CLOCK, Some(&Entry::lasting(&time.to_be_bytes()).to_bytes()))
        };
        let mut writes = Vec::from_iter(view.ticks_up_to(last).iter().map(tick));
        let is_rewritten =
            |key: &[u8]| view.staged.get(key).is_some() || stages.iter().any(|it| it.writes.get(key).is_some());
        let expired = view.stored.expired(view.clock_at(last), SWEPT_A_JOB + SWEPT_A_RECORD * records);
        writes.extend(expired.iter().filter(|key| !is_rewritten(key)).map(|key| Write::new(last, key, None)));
        writes.extend(stages.into_iter().flat_map(|stage| stage.writes.into_vec()));
        writes.sort_by_key(|write| write.offset);
        writes
    }

    pub(super) fn is_used(&self) -> bool {
        self.stages.iter().any(|stage| stage.is_used)
    }

    pub(super) fn drop_from(&mut self, offset: i64) {
        for StageState { writes, .. } in &mut self.stages {
            writes.truncate(writes.first_at(offset, 0));
        }
    }
}

impl StageState {
    /// The calls that follow are for the record at `offset`.
    pub(crate) fn begin_record(&mut self, offset: i64) {
        (self.offset, self.clock) = (offset, self.view.clock_at(offset));
    }

    pub(crate) fn get(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        self.use_key(key)?;
        match self.writes.get(&self.key) {
            Some(write) => Ok(Entry::live(write.value(), self.clock)),
            None => self.view.get(&self.key, self.clock).map_err(StateError::Unusable),
        }
    }

    pub(crate) fn set(&mut self, key: &[u8], value: &[u8], ttl_millis: Option<u64>) -> Result<(), StateError> {
        self.use_key(key)?;
        check_size("value", value, MAX_VALUE_BYTES)?;
        if let Some(reason) = &self.lack_of_room {
            return Err(StateError::Unusable(reason.clone()));
        }
        let expires = ttl_millis.map_or(Entry::NEVER, |ttl| self.clock.saturating_add_unsigned(ttl));
        Entry { expires, value }.write_to(&mut self.entry);
        self.writes.push(Write::new(self.offset, &self.key, Some(&self.entry)));
        Ok(())
    }

    pub(crate) fn delete(&mut self, key: &[u8]) -> Result<(), StateError> {
        self.use_key(key)?;
        self.writes.push(Write::new(self.offset, &self.key, None));
        Ok(())
    }

    /// Its writes so far. Their end is a mark to [`undo`](Self::undo) to.
    pub(crate) fn writes(&self) -> &Writes {
        &self.writes
    }

    pub(crate) fn undo(&mut self, mark: u64) {
        self.writes.truncate(mark);
    }

    fn use_key(&mut self, key: &[u8]) -> Result<(), StateError> {
        self.is_used = true;
        check_size("key", key, MAX_KEY_BYTES)?;
        self.key.truncate(self.name.len() + 1);
        self.key.extend_from_slice(key);
        Ok(())
    }
}

fn check_size(what: &'static str, bytes: &[u8], limit: usize) -> Result<(), StateError> {
    if bytes.len() > limit { Err(StateError::TooLarge { what, bytes: bytes.len(), limit }) } else { Ok(()) }
}
