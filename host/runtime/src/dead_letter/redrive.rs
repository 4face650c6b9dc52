//! Running dead letters again: the same pipeline, with its dead-letter topic as its source.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use spouthost_core::GiveUp;

use super::later::LaterRecords;
use super::list::{self, Progress};
use super::sources::SourceReader;
use super::{DeadLetter, MAX_REMEMBERED, PassedOver, REMEMBERED_BYTES, Redriven, Scope, overwrite_warning};
use crate::batch::{Record, Records};
use crate::config::{OnDataLoss, OnNoMatch, Pipeline, Position, Topics};
use crate::model::letter::NewerFormat;
use crate::tenant::Descriptors;
use crate::{Counts, Runner, TopicPartition, invalid};

/// The most source partitions that are kept open, each with a consumer of its own. A tenant pays for those.
const MAX_OPEN: usize = 32;
const TENANTS_MAX_OPEN: usize = 2;
/// The Kafka clients that a tenant's redrive may have besides its run's. Each consumer counts twice.
const CLIENTS: usize = 2 * TENANTS_MAX_OPEN + 3;

/// A server's log is shared, so a tenant's redrive names only so many of the letters that it passes over.
const TENANTS_MAX_NAMED: u64 = 100;

/// About what it takes to watch one key for later records, besides the key.
const WATCHED_KEY_BYTES: usize = 400;

/// Turns a pipeline's dead letters back into their source records.
///
/// ```no_run
/// use spouthost::config::{Overrides, Pipeline};
/// use spouthost::dead_letter::Redrive;
///
/// let (runner, redrive) = Redrive::prepare(Pipeline::load("orders.toml".as_ref(), &Overrides::default())?)?;
/// runner.start()?.wait()?;
/// println!("{} records had left the source", redrive.passed_over().gone);
/// # anyhow::Ok(())
/// ```
pub struct Redrive(Arc<Restorer>);

struct Restorer {
    pipeline: String,
    sources: Mutex<SourceReader>,
    /// It is there if superseded letters are skipped.
    later: Option<Mutex<LaterRecords>>,
    history: Mutex<SeenLetters>,
    scope: Arc<Scope>,
    warning: Option<String>,
    _descriptors: Option<Descriptors>,
}

// A panic cannot leave what these locks guard half changed.
impl RefUnwindSafe for Restorer {}

/// A letter's partition and offset in the dead-letter topic.
type LetterPlace = (i32, i64);

/// What became of the letters so far. After a rewind a letter must get the same answer, and be counted once.
#[derive(Default)]
struct SeenLetters {
    /// The first letter of each source record, by its partition, offset and timestamp.
    firsts: HashMap<(TopicPartition, i64, Option<i64>), LetterPlace>,
    /// For each partition of the dead-letter topic, the last offset that was counted.
    counted: HashMap<i32, i64>,
    passed: PassedOver,
}

impl Redrive {
    /// A runner that takes the letters which `pipeline` has when it starts, and commits to the group `GROUP.redrive`.
    ///
    /// It logs a warning if a sink would let a letter replace a newer record of its key.
    pub fn prepare(pipeline: Pipeline) -> anyhow::Result<(Runner, Self)> {
        Self::within(pipeline, false, Arc::default())
    }

    /// Like [`prepare`](Self::prepare), but it passes over the letters whose key has a later record in the source.
    ///
    /// This reads the letters once, so that the source need be read only once for all of them.
    pub fn skipping_superseded(pipeline: Pipeline) -> anyhow::Result<(Runner, Self)> {
        Self::within(pipeline, true, Arc::default())
    }

    /// Either of those, with only the letters that `scope` owns. The runner must be given the same tenant.
    pub fn within(mut pipeline: Pipeline, skips_superseded: bool, scope: Arc<Scope>) -> anyhow::Result<(Runner, Self)> {
        pipeline.require_empty_state("a redrive")?;
        let descriptors = scope.admit(&pipeline, CLIENTS)?;
        let max_open = if scope.tenant.is_some() { TENANTS_MAX_OPEN } else { MAX_OPEN };
        let sources = || SourceReader::new(pipeline.kafka.clone(), max_open);
        let later = skips_superseded.then(|| watch_keys(&pipeline, &scope, sources())).transpose()?;
        let warning = if skips_superseded { None } else { overwrite_warning(&pipeline, &scope) };
        warning.iter().for_each(|warning| tracing::warn!("{warning}"));

        let identity = super::identity(&pipeline).to_owned();
        pipeline.source.topics = Topics::Names(vec![super::topic(&pipeline)?.to_owned()]);
        pipeline.source.start = Some(Position::Earliest);
        pipeline.source.end = Some(Position::Latest);
        pipeline.source.on_no_match = OnNoMatch::Latest;
        // Letters that have expired must not keep the later ones from being run.
        pipeline.source.on_data_loss = OnDataLoss::Warn;
        // A record that fails again needs a new letter, as no later redrive reads its old one.
        if pipeline.settings.retry.give_up == GiveUp::Skip {
            pipeline.settings.retry.give_up = GiveUp::DeadLetter;
        }
        pipeline.group = Some(super::redrive_group(&pipeline));
        pipeline.kafka.remove("group.instance.id");

        let sources = Mutex::new(SourceReader::new(pipeline.kafka.clone(), max_open));
        let restorer = Arc::new(Restorer {
            pipeline: pipeline.name.clone(),
            sources,
            later: later.map(Mutex::new),
            history: Mutex::default(),
            scope,
            warning,
            _descriptors: descriptors,
        });
        let mut runner = Runner::new(pipeline);
        let redrive = Self(restorer.clone());
        runner.identity = Some(identity);
        runner.restore = Some(Arc::new(move |stored| restorer.restore(stored)));
        Ok((runner, redrive))
    }

    /// What has not been run again, so far.
    pub fn passed_over(&self) -> PassedOver {
        self.0.history.lock().passed
    }

    /// What the run with these `counts` has done. If it was stopped before its end, `stopped_as` says why.
    pub fn report(&self, counts: Counts, stopped_as: Option<&str>) -> Redriven {
        Redriven::new(counts, self.passed_over(), self.0.warning.iter().cloned().collect(), stopped_as)
    }
}

impl Restorer {
    fn restore(&self, stored: Record<'_>) -> anyhow::Result<Option<Records>> {
        let place = (stored.partition, stored.offset);
        let letter = match DeadLetter::parse(stored) {
            Ok(letter) if self.scope.owns(&self.pipeline, &letter) => letter,
            Ok(_) => return Ok(self.pass_over(place, |passed| passed.others += 1)),
            // To commit past it would hide it from the Spout that can read it.
            Err(error) if error.is::<NewerFormat>() => return Err(error),
            Err(error) => {
                return Ok(self.pass_over(place, |passed| {
                    self.name(passed, format_args!("{error:#}"));
                    passed.unreadable += 1;
                }));
            }
        };
        let Record { offset, timestamp, .. } = letter.record();
        let partition = letter.source.partition().clone();
        let Some(source) = source_of(&letter, &mut self.sources.lock())? else {
            return Ok(self.pass_over(place, |passed| {
                let why = "is no longer in the log, and its letter has no payload";
                self.name(passed, format_args!("{partition} offset {offset} {why}"));
                passed.gone += 1;
            }));
        };
        if !self.history.lock().is_first((partition, offset, timestamp), place, &self.scope) {
            return Ok(None);
        }
        let is_superseded =
            self.later.as_ref().map(|later| later.lock().is_superseded(&source.get(0), &self.scope)).transpose();
        if is_superseded.context("cannot tell which letters are superseded")? == Some(true) {
            return Ok(self.pass_over(place, |passed| passed.superseded += 1));
        }
        Ok(Some(source))
    }

    /// Logs why a letter is passed over, after those that `passed` has counted.
    fn name(&self, passed: &PassedOver, why: std::fmt::Arguments<'_>) {
        if self.scope.tenant.is_none() || passed.unreadable + passed.gone < TENANTS_MAX_NAMED {
            tracing::warn!("{why}");
        }
    }

    fn pass_over(&self, (partition, offset): LetterPlace, count: impl FnOnce(&mut PassedOver)) -> Option<Records> {
        let mut history = self.history.lock();
        if history.counted.get(&partition).is_none_or(|&last| last < offset) {
            history.counted.insert(partition, offset);
            count(&mut history.passed);
        }
        None
    }
}

/// Reads the letters that await a redrive, to learn which keys to look for in the source.
fn watch_keys(pipeline: &Pipeline, scope: &Scope, mut sources: SourceReader) -> anyhow::Result<LaterRecords> {
    let mut later = LaterRecords::new(&pipeline.kafka)?;
    list::scan(pipeline, scope, &mut Progress::new(), false, |letter| {
        let source = if letter.redriven { None } else { source_of(&letter, &mut sources)? };
        if let Some(record) = source.as_ref().map(|source| source.get(0)) {
            if record.key.is_some_and(|key| !scope.may_remember(WATCHED_KEY_BYTES + key.len())) {
                return Err(invalid!(
                    "the letters' keys do not fit in an eighth of the tenant's `memory`: raise that in the host file, \
                     or redrive without `--skip-superseded`"
                ));
            }
            later.watch(&record);
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(later)
}

/// The letter's record, unless only the log had its payload, and has it no longer.
fn source_of(letter: &DeadLetter, sources: &mut SourceReader) -> anyhow::Result<Option<Records>> {
    let Record { offset, timestamp, .. } = letter.record();
    let source =
        if letter.payload { Some(letter.source.clone()) } else { sources.read(letter.source.partition(), offset)? };
    // A topic that was made again has another record at that offset.
    Ok(source.filter(|source| !letter.has_source_timestamp || source.get(0).timestamp == timestamp))
}

impl SeenLetters {
    /// Whether the letter at `place` is the first for `record`. A crash before a commit leaves two letters for one record.
    fn is_first(&mut self, record: (TopicPartition, i64, Option<i64>), place: LetterPlace, scope: &Scope) -> bool {
        if let Some(&first) = self.firsts.get(&record) {
            return first == place;
        }
        if self.firsts.len() < MAX_REMEMBERED && scope.may_remember(REMEMBERED_BYTES + record.0.topic.len()) {
            self.firsts.insert(record, place);
        }
        true
    }
}
