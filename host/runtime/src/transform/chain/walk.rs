//! One source record's way through a chain, depth first. A stage is called only when its last output is used up.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context as _, ensure};

use crate::batch::{Emitter, Malformed, Record, Records, Stream, Tuple, Tuples, Value};
use crate::invalid;
use crate::model::json::bytes_of;
use crate::transform::{Context, Refusal, TransformError, Transformed, Transformer};

/// One stage of a chain.
pub(super) struct Link {
    pub(super) transformer: Box<dyn Transformer>,
    /// The index of the stream that feeds the next stage.
    onward: Option<usize>,
    /// How many records it has made for the next stage.
    made: u64,
    /// The bytes of the onward records that the present source record has become.
    handed_on: usize,
}

/// What a stage made of some of its records.
pub(super) struct StageOutput {
    tuples: Tuples,
    done: Range<usize>,
    refusal: Option<Refusal>,
    /// The next stage's records.
    onward: Arc<Records>,
    next_tuple: usize,
    next_onward: usize,
}

/// The attributes that earlier stages set.
#[derive(Clone, Copy, Default)]
pub(super) struct Inherited<'a> {
    route: Option<&'a str>,
    partition: Option<i64>,
    timestamp: Option<i64>,
}

/// Why a source record got no further.
pub(super) enum EarlyEnd {
    Refused(Refusal),
    Broken(anyhow::Error),
}

pub(super) struct Walk<'a, 'b> {
    pub(super) source: Record<'a>,
    pub(super) attempt: u32,
    pub(super) limit: usize,
    pub(super) out: &'a mut Emitter<'b>,
    pub(super) context: &'a mut Context,
    /// How much `out` output before this record.
    pub(super) start: usize,
}

impl Walk<'_, '_> {
    /// Takes the first record of `range` through `links`. The first of them may be given the rest of `range` too.
    pub(super) fn visit(
        &mut self,
        links: &mut [Link],
        outputs: &mut [Option<StageOutput>],
        records: &Arc<Records>,
        range: Range<usize>,
        inherited: Inherited<'_>,
    ) -> Result<(), EarlyEnd> {
        let ([link, later_links @ ..], [slot, later_outputs @ ..]) = (links, outputs) else { return Ok(()) };
        let index = range.start;
        let output = match slot {
            Some(output) if output.covers(records, index) => output,
            _ => slot.insert(link.call(records, range, self.attempt, self.context).map_err(EarlyEnd::Broken)?),
        };
        if let Some(refusal) = output.refusal.as_ref().filter(|_| index == output.done.end) {
            return Err(EarlyEnd::Refused(refusal.clone()));
        }
        while let Some((tuple, onward)) = output.next(index, link.onward) {
            let tuple = output.tuples.get(tuple);
            let attributes = inherited.overridden_by(&tuple);
            let Some(onward) = onward else {
                self.emit(&tuple, attributes);
                link.check_size(self.out.bytes() - self.start, self.limit)?;
                continue;
            };
            link.handed_on += output.onward.bytes(onward..onward + 1);
            link.check_size(link.handed_on, self.limit)?;
            // Only the first record of a call is told its attempt, and every piece of a retried record must be.
            let end = if self.attempt > 1 { onward + 1 } else { output.onward.len() };
            self.visit(later_links, later_outputs, &output.onward, onward..end, attributes)?;
        }
        Ok(())
    }

    fn emit(&mut self, tuple: &Tuple<'_>, attributes: Inherited<'_>) {
        let mut emitted = self.out.emit(tuple.stream().name(), tuple.values());
        if tuple.headers() != self.source.headers {
            emitted.headers(tuple.headers());
        }
        emitted.attributes(attributes.route, attributes.partition, attributes.timestamp);
    }
}

impl Link {
    pub(super) fn new(transformer: Box<dyn Transformer>, is_last: bool) -> anyhow::Result<Self> {
        let feeds_next = |stream: &Stream| {
            let has_both = stream.key_index().is_some() && stream.value_index().is_some();
            stream.name() == "default" && stream.fields().len() == 2 && has_both
        };
        let onward = transformer.streams().iter().position(feeds_next).filter(|_| !is_last);
        if onward.is_none() && !is_last {
            return Err(invalid!(
                "stage `{}` has no stream `default` with just the fields `key` and `value`, so nothing would reach \
                 the next stage: put it last",
                transformer.stage().name
            ));
        }
        Ok(Self { transformer, onward, made: 0, handed_on: 0 })
    }

    pub(super) fn fresh(&self) -> anyhow::Result<Self> {
        Ok(Self { transformer: self.transformer.fresh()?, onward: self.onward, made: 0, handed_on: 0 })
    }

    pub(super) fn leaving_streams(&self) -> Vec<Stream> {
        let mut streams = self.transformer.streams().to_vec();
        if let Some(onward) = self.onward {
            streams.remove(onward);
        }
        streams
    }

    pub(super) fn begin_source(&mut self) {
        self.handed_on = 0;
    }

    fn call(
        &mut self,
        records: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
        context: &mut Context,
    ) -> anyhow::Result<StageOutput> {
        let transformed = self.transformer.transform_in(records, range.clone(), attempt, context);
        let name = || format!("stage `{}`", self.transformer.stage().name);
        let transformed = transformed.with_context(name)?;
        let answered = transformed.answered();
        ensure!((1..=range.len()).contains(&answered), "{} answered for {answered} of {} records", name(), range.len());
        let Transformed { tuples, done, refusal } = transformed;
        let done = range.start..range.start + done;
        let onward = Arc::new(self.onward_records(&tuples));
        Ok(StageOutput { tuples, done, refusal, onward, next_tuple: 0, next_onward: 0 })
    }

    fn onward_records(&mut self, tuples: &Tuples) -> Records {
        let (count, bytes) = self.onward.map_or((0, 0), |_| (tuples.len(), tuples.bytes()));
        let mut records = Records::with_capacity(tuples.records().partition().clone(), count, bytes);
        let mut key_text = Vec::new();
        let mut value_text = Vec::new();
        for index in (0..count).filter(|&index| Some(tuples.stream_index(index)) == self.onward) {
            let tuple = tuples.get(index);
            let key = bytes_of(tuple.key().unwrap_or(Value::Null), &mut key_text);
            let value = bytes_of(tuple.value().unwrap_or(Value::Null), &mut value_text);
            let record = tuple.record();
            records.push(record.offset, tuple.timestamp().or(record.timestamp), key, value, tuple.headers());
        }
        records.number_from(self.made);
        self.made += records.len() as u64;
        records
    }

    fn check_size(&self, bytes: usize, limit: usize) -> Result<(), EarlyEnd> {
        if bytes <= limit {
            return Ok(());
        }
        let error = TransformError::Invalid(Malformed::TooLarge(limit).to_string());
        Err(EarlyEnd::Refused(Refusal { error, stage: self.transformer.stage() }))
    }
}

impl StageOutput {
    /// Whether this answers the record at `index`.
    pub(super) fn covers(&self, records: &Arc<Records>, index: usize) -> bool {
        Arc::ptr_eq(self.tuples.records(), records) && (self.done.start..self.end()).contains(&index)
    }

    /// The index of the first record that the stage has not seen.
    pub(super) fn end(&self) -> usize {
        self.done.end + usize::from(self.refusal.is_some())
    }

    pub(super) fn bytes(&self) -> usize {
        self.tuples.bytes() + self.onward.bytes(0..self.onward.len())
    }

    /// The index of the next tuple of record `source`, and of the onward record that the tuple became, if any.
    fn next(&mut self, source: usize, onward_stream: Option<usize>) -> Option<(usize, Option<usize>)> {
        while self.next_tuple < self.tuples.len() && self.tuples.source(self.next_tuple) <= source {
            let tuple = self.next_tuple;
            let onward = (Some(self.tuples.stream_index(tuple)) == onward_stream).then_some(self.next_onward);
            self.next_tuple += 1;
            self.next_onward += usize::from(onward.is_some());
            // What is left of an earlier record, which was refused or passed over, is skipped.
            if self.tuples.source(tuple) == source {
                return Some((tuple, onward));
            }
        }
        None
    }
}

impl<'a> Inherited<'a> {
    fn overridden_by(self, tuple: &Tuple<'a>) -> Self {
        Self {
            route: tuple.route().or(self.route),
            partition: tuple.partition().or(self.partition),
            timestamp: tuple.timestamp().or(self.timestamp),
        }
    }
}
