//! Running dead letters again: the same pipeline, with its dead-letter topic as its source.

use std::collections::HashMap;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use spouthost_core::GiveUp;

use super::later::LaterRecords;
use super::overwrites::overwriting_sink;
use super::sources::SourceReader;
use super::{DeadLetter, PassedOver};
use crate::batch::{Record, Records};
use crate::config::{OnDataLoss, OnNoMatch, Pipeline, Position, Topics};
use crate::model::letter::NewerFormat;
use crate::{Runner, TopicPartition};

/// How many records are remembered, to know a second letter for the same one.
const MAX_REMEMBERED: usize = 500_000;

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
        pipeline.require_empty_state("a redrive")?;
        if let Some(sink) = overwriting_sink(&pipeline) {
            tracing::warn!(
                "{sink}, so a letter may replace a newer record of its key; `--skip-superseded` passes over those"
            );
        }
        Self::with(pipeline, None)
    }

    /// Like [`prepare`](Self::prepare), but it passes over the letters whose key has a later record in the source.
    ///
    /// This reads the letters once, so that the source need be read only once for all of them.
    pub fn skipping_superseded(pipeline: Pipeline) -> anyhow::Result<(Runner, Self)> {
        pipeline.require_empty_state("a redrive")?;
        let (mut later, mut sources) = (LaterRecords::new(&pipeline.kafka)?, SourceReader::new(pipeline.kafka.clone()));
        super::list::scan(&pipeline, |letter| {
            if let Some(letter) = letter.ok().filter(|letter| letter.pipeline == pipeline.name && !letter.redriven) {
                source_of(&letter, &mut sources)?.inspect(|source| later.watch(&source.get(0)));
            }
            Ok(())
        })?;
        Self::with(pipeline, Some(later))
    }

    fn with(mut pipeline: Pipeline, later: Option<LaterRecords>) -> anyhow::Result<(Runner, Self)> {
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

        let sources = Mutex::new(SourceReader::new(pipeline.kafka.clone()));
        let restorer = Arc::new(Restorer {
            pipeline: pipeline.name.clone(),
            sources,
            later: later.map(Mutex::new),
            history: Mutex::default(),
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
}

impl Restorer {
    fn restore(&self, stored: Record<'_>) -> anyhow::Result<Option<Records>> {
        let place = (stored.partition, stored.offset);
        let letter = match DeadLetter::parse(stored) {
            Ok(letter) if letter.pipeline == self.pipeline => letter,
            Ok(_) => return Ok(self.pass_over(place, |passed| passed.others += 1)),
            // To commit past it would hide it from the Spout that can read it.
            Err(error) if error.is::<NewerFormat>() => return Err(error),
            Err(error) => {
                return Ok(self.pass_over(place, |passed| {
                    tracing::warn!("{error:#}");
                    passed.unreadable += 1;
                }));
            }
        };
        let Record { offset, timestamp, .. } = letter.record();
        let partition = letter.source.partition().clone();
        let Some(source) = source_of(&letter, &mut self.sources.lock())? else {
            return Ok(self.pass_over(place, |passed| {
                tracing::warn!("{partition} offset {offset} is no longer in the log, and its letter has no payload");
                passed.gone += 1;
            }));
        };
        if !self.history.lock().is_first((partition, offset, timestamp), place) {
            return Ok(None);
        }
        let is_superseded = self.later.as_ref().map(|later| later.lock().is_superseded(&source.get(0))).transpose();
        if is_superseded.context("cannot tell which letters are superseded")? == Some(true) {
            return Ok(self.pass_over(place, |passed| passed.superseded += 1));
        }
        Ok(Some(source))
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
    fn is_first(&mut self, record: (TopicPartition, i64, Option<i64>), place: LetterPlace) -> bool {
        if self.firsts.len() < MAX_REMEMBERED {
            return *self.firsts.entry(record).or_insert(place) == place;
        }
        self.firsts.get(&record).is_none_or(|&first| first == place)
    }
}
