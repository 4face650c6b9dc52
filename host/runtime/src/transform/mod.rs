//! What turns records into tuples, and what chooses topics.

mod chain;
pub(crate) mod context;
mod default;
mod hint;
mod pattern;
mod seen;
mod setting;
#[cfg(test)]
mod tests;
mod trial;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use chain::Chain;
#[doc(hidden)]
pub use context::Context;
pub use default::{DefaultTransformer, Deserializer};
pub(crate) use pattern::SharedProvider;
pub use pattern::{PatternProvider, TopicPattern};
pub(crate) use seen::Seen;
pub use setting::Setting;
#[doc(hidden)]
pub use trial::{Trial, TrialRows};

use crate::TopicPartition;
use crate::batch::{Answer, Builder, Emitter, Record, Records, Stream, Tuples};
pub use crate::model::TransformError;

/// How long one batch should take, so that a worker soon turns to its other partitions.
pub(crate) const BATCH_TIME: Duration = Duration::from_millis(10);

/// How much output ends a batch early, so that it is counted as in flight before more is made.
pub(crate) const BATCH_BYTES: usize = 4 << 20;

/// Turns each record into any number of tuples.
///
/// ```
/// use spouthost::batch::{Emitter, Record};
/// use spouthost::transform::{TransformError, Transformer};
///
/// struct DropTombstones;
///
/// impl Transformer for DropTombstones {
///     fn transform(&mut self, record: Record<'_>, out: &mut Emitter<'_>) -> Result<(), TransformError> {
///         if record.value.is_some() {
///             out.emit("default", [record.key.into(), record.value.into()]);
///         }
///         Ok(())
///     }
///
///     fn fresh(&self) -> anyhow::Result<Box<dyn Transformer>> {
///         Ok(Box::new(Self))
///     }
/// }
/// ```
pub trait Transformer: Send + 'static {
    /// Emits the tuples of one record. Emitting none filters it out, and an error discards those already emitted.
    fn transform(&mut self, record: Record<'_>, out: &mut Emitter<'_>) -> Result<(), TransformError>;

    /// A copy that remembers no record.
    ///
    /// One is made for each worker, and whenever records may come again, so that no copy sees a record twice.
    fn fresh(&self) -> anyhow::Result<Box<dyn Transformer>>;

    /// The streams that it emits on, which never change. By default, `default` with fields `key` and `value`.
    fn streams(&self) -> Arc<[Stream]> {
        Stream::defaults()
    }

    /// What errors and dead letters call it. By default, the name of the type.
    fn stage(&self) -> Arc<Stage> {
        Arc::new(Stage::new(std::any::type_name::<Self>(), None))
    }

    /// Transforms the first records of `range`, which is not empty, for about 10 ms at most or until one is refused.
    ///
    /// `attempt` is that of the first record, from 1. `Err` means that the transformer can do no more work.
    fn transform_batch(
        &mut self,
        records: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
    ) -> anyhow::Result<Transformed> {
        Ok(transform_each(self, records, range, attempt))
    }

    /// Like [`transform_batch`](Self::transform_batch), with the state and the lookups that plugins may use.
    #[doc(hidden)]
    fn transform_in(
        &mut self,
        records: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
        _context: &mut Context,
    ) -> anyhow::Result<Transformed> {
        self.transform_batch(records, range, attempt)
    }
}

/// What came of a call to [`Transformer::transform_batch`]: at least one record is done, or one is refused.
#[derive(Debug)]
pub struct Transformed {
    /// The tuples of the records that are done.
    pub tuples: Tuples,
    /// How many records, from the start of the range, are done.
    pub done: usize,
    /// Why the record right after those has no tuples. Later records may be given to the same transformer.
    pub refusal: Option<Refusal>,
}

/// A record's error, and whose it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// What went wrong. Its message is short and has no control characters.
    pub error: TransformError,
    /// The transformer that refused the record.
    pub stage: Arc<Stage>,
}

/// Names a transformer in errors and dead letters.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stage {
    /// Its name in the pipeline.
    pub name: String,
    /// The SHA-256 of its `.wasm` file, in hexadecimal.
    pub sha256: Option<String>,
    /// Whether this is no stage, but something that a stage needs. A record that it holds waits out an outage.
    pub(crate) is_service: bool,
}

impl Stage {
    /// Names a stage.
    pub fn new(name: impl Into<String>, sha256: Option<String>) -> Self {
        Self { name: name.into(), sha256, is_service: false }
    }
}

impl Refusal {
    /// A record's wait for a `service` that is unavailable.
    pub(crate) fn outage(service: impl Into<String>, reason: impl Into<String>) -> Self {
        let stage = Stage { is_service: true, ..Stage::new(service, None) };
        Self { error: TransformError::Hold(reason.into()), stage: Arc::new(stage) }
    }
}

impl Transformed {
    pub(crate) fn new(answer: Answer, transformer: &(impl Transformer + ?Sized)) -> Self {
        let refusal = answer.error.map(|error| {
            let record = answer.tuples.records().get(answer.start + answer.done);
            Refusal { error: hint::for_framed(error, &record), stage: transformer.stage() }
        });
        Self { tuples: answer.tuples, done: answer.done, refusal }
    }

    /// How many records are done or refused.
    pub(crate) fn answered(&self) -> usize {
        self.done + usize::from(self.refusal.is_some())
    }
}

/// [`Transformer::transform`] for a transformer that works in batches. It holds the record if it can do no more work.
pub(crate) fn transform_alone(
    transformer: &mut impl Transformer,
    record: Record<'_>,
    out: &mut Emitter<'_>,
) -> Result<(), TransformError> {
    let mut records = Records::with_capacity(TopicPartition::new(record.topic, record.partition), 1, 0);
    records.push(record.offset, record.timestamp, record.key, record.value, record.headers);
    let transformed = transformer.transform_batch(&Arc::new(records), 0..1, record.attempt);
    let Transformed { tuples, refusal, .. } =
        transformed.map_err(|error| TransformError::Hold(format!("{error:#}")))?;
    for tuple in tuples.iter() {
        out.forward(&tuple);
    }
    refusal.map_or(Ok(()), |refusal| Err(refusal.error))
}

/// Whether a batch may take another record.
fn has_room(builder: &Builder, started: Instant) -> bool {
    // Reading the clock costs as much as a simple transformer does, so it is read less often as a batch goes on.
    let done = builder.done();
    let is_late = (done.is_power_of_two() || done % 32 == 31) && started.elapsed() >= BATCH_TIME;
    builder.bytes() < BATCH_BYTES && !is_late
}

fn transform_each(
    transformer: &mut (impl Transformer + ?Sized),
    records: &Arc<Records>,
    range: Range<usize>,
    mut attempt: u32,
) -> Transformed {
    let started = Instant::now();
    let mut builder = Builder::new(records, range.start, transformer.streams());
    let mut error = None;
    while error.is_none() && builder.done() < range.len() && has_room(&builder, started) {
        error = match builder.add(usize::MAX, |record, out| transformer.transform(Record { attempt, ..record }, out)) {
            Ok(result) => result.err().map(TransformError::printable),
            Err(malformed) => Some(TransformError::Invalid(malformed.to_string())),
        };
        attempt = 1;
    }
    Transformed::new(builder.finish(error), transformer)
}
