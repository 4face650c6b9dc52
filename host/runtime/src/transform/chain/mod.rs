//! Several transformers in a row.
//!
//! Each stage is called a batch at a time, so an early one runs ahead of a later one that is slow or refuses a record.
//! What it made meanwhile is kept for the partition's next call, since it must not see those records again.

#[cfg(test)]
mod tests;
mod walk;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use walk::{EarlyEnd, Inherited, Link, StageOutput, Walk};

use super::{
    BATCH_BYTES, Context, Refusal, Seen, Stage, TransformError, Transformed, Transformer, has_room, transform_alone,
};
use crate::batch::{Builder, Emitter, Record, Records, Stream};
use crate::{TopicPartition, invalid};

const DEFAULT_OUTPUT_LIMIT: usize = 16 << 20;

/// The most that is kept between calls, for all partitions. Past it, fresh instances do the work again.
const MAX_LOOKAHEAD_BYTES: usize = 32 << 20;

/// A batch ends once its stages have waited this long for lookups.
const MAX_WAIT: Duration = Duration::from_millis(250);

/// Hands each transformer's tuples on `default` to the next as its records. Other streams leave the chain at once.
///
/// Such a record has its source's topic, partition and offset, and the tuple's key, value, headers and timestamp. A
/// `route` or `partition` stays until a later stage sets its own. If any stage refuses, the source has no tuples.
pub struct Chain {
    links: Vec<Link>,
    streams: Arc<[Stream]>,
    output_limit: usize,
    seen: Seen,
    lookaheads: HashMap<TopicPartition, Lookahead>,
    lookahead_bytes: usize,
    /// How many records the first stage gets at a time, which follows the pace of the whole chain.
    batch_size: usize,
}

/// What the stages have made of a partition's records beyond those that the chain has answered for.
struct Lookahead {
    /// The index of the first record that has no answer yet.
    unanswered: usize,
    outputs: Outputs,
}

/// Each stage's latest output.
type Outputs = Vec<Option<StageOutput>>;

impl Chain {
    /// Joins one or more transformers.
    ///
    /// All but the last must declare `default` with the fields `key` and `value`, and stages that declare the same
    /// stream must give it the same fields.
    pub fn new(transformers: Vec<Box<dyn Transformer>>) -> anyhow::Result<Self> {
        let last = transformers.len().checked_sub(1).ok_or_else(|| invalid!("a chain needs a transformer"))?;
        let links = transformers.into_iter().enumerate().map(|(index, it)| Link::new(it, index == last));
        let links = links.collect::<anyhow::Result<Vec<_>>>()?;
        Ok(Self::idle(leaving_streams(&links)?, links, DEFAULT_OUTPUT_LIMIT))
    }

    /// Bounds the bytes that one source record becomes, after each stage and in the end. The default is 16 MiB.
    pub fn output_limit(self, bytes: usize) -> Self {
        Self { output_limit: bytes, ..self }
    }

    fn idle(streams: Arc<[Stream]>, links: Vec<Link>, output_limit: usize) -> Self {
        Self {
            links,
            streams,
            output_limit,
            seen: Seen::default(),
            lookaheads: HashMap::new(),
            lookahead_bytes: 0,
            batch_size: 1,
        }
    }

    fn renewed(&self) -> anyhow::Result<Self> {
        let links = self.links.iter().map(Link::fresh).collect::<anyhow::Result<_>>()?;
        Ok(Self { batch_size: self.batch_size, ..Self::idle(Arc::clone(&self.streams), links, self.output_limit) })
    }

    /// What the stages have made ahead for the record at `index`. Without that, a repeat gets fresh instances.
    fn take_outputs(&mut self, records: &Arc<Records>, index: usize) -> anyhow::Result<Outputs> {
        if let Some(Lookahead { unanswered, outputs }) = self.lookaheads.remove(records.partition()) {
            self.lookahead_bytes -= bytes_of(&outputs);
            if unanswered <= index && outputs[0].as_ref().is_some_and(|first| first.covers(records, index)) {
                return Ok(outputs);
            }
        }
        if self.seen.has_reached(records, index) {
            *self = self.renewed()?;
        }
        Ok(self.links.iter().map(|_| None).collect())
    }

    /// Keeps what the stages have made of the records from `unanswered` on, if there is room.
    fn keep_outputs(&mut self, records: &Records, outputs: Outputs, unanswered: usize, context: &Context) {
        let unseen = outputs[0].as_ref().map_or(unanswered, StageOutput::end);
        self.seen.note_last(records, unseen - 1);
        let bytes = bytes_of(&outputs);
        // Their writes are dropped, and they may have seen those of a record that was refused.
        if unanswered < unseen && !context.has_used_state() && self.lookahead_bytes + bytes <= MAX_LOOKAHEAD_BYTES {
            self.lookahead_bytes += bytes;
            self.lookaheads.insert(records.partition().clone(), Lookahead { unanswered, outputs });
        }
    }

    /// Takes the first record of `range` through every stage, and adds its tuples or gives its refusal.
    fn add(
        &mut self,
        builder: &mut Builder,
        outputs: &mut Outputs,
        records: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
        context: &mut Context,
    ) -> anyhow::Result<Option<Refusal>> {
        for link in &mut self.links {
            link.begin_source();
        }
        let limit = self.output_limit;
        let mut stop = None;
        let added = builder.add(limit, |source, out| {
            let mut walk = Walk { source, attempt, limit, start: out.bytes(), out, context };
            stop = walk.visit(&mut self.links, outputs, records, range, Inherited::default()).err();
            // Any error makes the builder drop the record's tuples.
            if stop.is_some() { Err(TransformError::Hold(String::new())) } else { Ok(()) }
        });
        match (stop, added) {
            (Some(EarlyEnd::Broken(error)), _) => Err(error),
            (Some(EarlyEnd::Refused(refusal)), _) => Ok(Some(refusal)),
            (None, Err(why)) => {
                Ok(Some(Refusal { error: TransformError::Invalid(why.to_string()), stage: self.stage() }))
            }
            (None, Ok(_)) => Ok(None),
        }
    }
}

impl Transformer for Chain {
    fn transform(&mut self, record: Record<'_>, out: &mut Emitter<'_>) -> Result<(), TransformError> {
        transform_alone(self, record, out)
    }

    fn fresh(&self) -> anyhow::Result<Box<dyn Transformer>> {
        Ok(Box::new(self.renewed()?))
    }

    fn streams(&self) -> Arc<[Stream]> {
        Arc::clone(&self.streams)
    }

    /// Names the last stage. A refusal names the stage that made it.
    fn stage(&self) -> Arc<Stage> {
        self.links[self.links.len() - 1].transformer.stage()
    }

    fn transform_batch(
        &mut self,
        records: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
    ) -> anyhow::Result<Transformed> {
        self.transform_in(records, range, attempt, &mut Context::default())
    }

    fn transform_in(
        &mut self,
        records: &Arc<Records>,
        range: Range<usize>,
        mut attempt: u32,
        context: &mut Context,
    ) -> anyhow::Result<Transformed> {
        if let [only] = &mut self.links[..] {
            return only.transformer.transform_in(records, range, attempt, context);
        }
        let mut outputs = self.take_outputs(records, range.start)?;
        let (started, waited_before) = (Instant::now(), context.waited);
        let mut builder = Builder::new(records, range.start, self.streams());
        let (mut refusal, mut is_late) = (None, false);
        while refusal.is_none() && builder.done() < range.len() && builder.bytes() < BATCH_BYTES {
            let next = range.start + builder.done();
            let waited = context.waited - waited_before;
            // What has used state, or has been waited for, is too dear to be made again.
            let must_finish = (context.has_used_state() || !waited.is_zero())
                && outputs[0].as_ref().is_some_and(|first| first.covers(records, next));
            is_late = is_late || !has_room(&builder, started + waited);
            if !must_finish && (is_late || waited >= MAX_WAIT) {
                break;
            }
            let ahead = next..range.end.min(next + self.batch_size.max(builder.done()));
            refusal = self.add(&mut builder, &mut outputs, records, ahead, attempt, context)?;
            attempt = 1;
        }
        let done = builder.done();
        self.batch_size = match &refusal {
            Some(_) if context.has_used_state() => done.max(1),
            // A slow service is best used with many requests at once.
            None if done < range.len() && !is_late && context.waited > waited_before => 2 * done,
            None if done < range.len() && context.has_used_state() => done.div_ceil(2),
            None if done < range.len() => done,
            _ => self.batch_size.max(done),
        };
        let transformed = Transformed { tuples: builder.finish(None).tuples, done, refusal };
        self.keep_outputs(records, outputs, range.start + transformed.answered(), context);
        Ok(transformed)
    }
}

fn bytes_of(outputs: &Outputs) -> usize {
    outputs.iter().flatten().map(StageOutput::bytes).sum()
}

/// The streams whose tuples reach the sinks.
fn leaving_streams(links: &[Link]) -> anyhow::Result<Arc<[Stream]>> {
    let mut streams: Vec<(Stream, Arc<Stage>)> = Vec::new();
    for link in links {
        let stage = link.transformer.stage();
        for stream in link.leaving_streams() {
            match streams.iter().find(|(known, _)| known.name() == stream.name()) {
                None => streams.push((stream, Arc::clone(&stage))),
                Some((known, _)) if *known == stream => {}
                Some((_, earlier)) => {
                    return Err(invalid!(
                        "stages `{}` and `{}` declare stream `{}` with different fields",
                        earlier.name,
                        stage.name,
                        stream.name()
                    ));
                }
            }
        }
    }
    Stream::declare(streams.into_iter().map(|(stream, _)| stream))
}
