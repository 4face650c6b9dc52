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
use std::time::Instant;

use walk::{Held, Inherited, Link, Stop, Walk};

use super::{Refusal, Stage, TransformError, Transformed, Transformer, has_room, transform_alone};
use crate::batch::{Builder, Emitter, Record, Records, Stream};
use crate::{TopicPartition, invalid};

const DEFAULT_OUTPUT_LIMIT: usize = 16 << 20;

/// The most that is kept between calls, for all partitions. Past it, fresh instances do the work again.
const MAX_KEPT_BYTES: usize = 32 << 20;

/// Hands each transformer's tuples on `default` to the next as its records. Other streams leave the chain at once.
///
/// Such a record has its source's topic, partition and offset, and the tuple's key, value, headers and timestamp. A
/// `route` or `partition` stays until a later stage sets its own. If any stage refuses, the source has no tuples.
pub struct Chain {
    links: Vec<Link>,
    streams: Arc<[Stream]>,
    output_limit: usize,
    lanes: HashMap<TopicPartition, Lane>,
    kept_bytes: usize,
    /// How many records the first stage gets at a time, which follows the pace of the whole chain.
    window: usize,
}

/// How far one partition has got.
struct Lane {
    /// The last offset that a caller has had an answer for.
    answered: i64,
    /// The last offset that the first stage has seen.
    seen: i64,
    /// Each stage's latest answer.
    held: Vec<Option<Held>>,
}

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
        Self { links, streams, output_limit, lanes: HashMap::new(), kept_bytes: 0, window: 1 }
    }

    fn renewed(&self) -> anyhow::Result<Self> {
        let links = self.links.iter().map(Link::fresh).collect::<anyhow::Result<_>>()?;
        Ok(Self { window: self.window, ..Self::idle(Arc::clone(&self.streams), links, self.output_limit) })
    }

    /// The partition's lane, after taking fresh instances if the record at `index` would otherwise be seen twice.
    fn take_lane(&mut self, records: &Arc<Records>, index: usize) -> anyhow::Result<Lane> {
        let offset = records.offsets()[index];
        if let Some(lane) = self.lanes.remove(records.partition()) {
            self.kept_bytes -= lane.bytes();
            let is_kept = lane.held.first().and_then(Option::as_ref).is_some_and(|held| held.covers(records, index));
            if is_kept && lane.answered < offset {
                return Ok(lane);
            } else if offset <= lane.seen {
                *self = self.renewed()?;
            }
        }
        Ok(Lane { answered: offset, seen: offset, held: self.links.iter().map(|_| None).collect() })
    }

    fn keep_lane(&mut self, records: &Records, mut lane: Lane, answered: usize) {
        lane.answered = records.offsets()[answered];
        lane.seen = lane.held[0].as_ref().map_or(lane.answered, |held| records.offsets()[held.end() - 1]);
        if lane.seen == lane.answered || self.kept_bytes + lane.bytes() > MAX_KEPT_BYTES {
            lane.held.clear();
        }
        self.kept_bytes += lane.bytes();
        self.lanes.insert(records.partition().clone(), lane);
    }

    /// Takes the first record of `range` through every stage, and adds its tuples or gives its refusal.
    fn add(
        &mut self,
        builder: &mut Builder,
        lane: &mut Lane,
        (records, range): (&Arc<Records>, Range<usize>),
        attempt: u32,
    ) -> anyhow::Result<Option<Refusal>> {
        let (limit, mut stop) = (self.output_limit, None);
        self.links.iter_mut().for_each(Link::begin_source);
        let added = builder.add(limit, |source, out| {
            let mut walk = Walk { source, attempt, limit, start: out.bytes(), out };
            stop = walk.visit(&mut self.links, &mut lane.held, records, range, Inherited::default()).err();
            // Any error makes the builder drop the record's tuples.
            stop.as_ref().map_or(Ok(()), |_| Err(TransformError::Hold(String::new())))
        });
        match (stop, added) {
            (Some(Stop::Broken(error)), _) => Err(error),
            (Some(Stop::Refused(refusal)), _) => Ok(Some(refusal)),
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

    /// The last stage. A refusal names its own.
    fn stage(&self) -> Arc<Stage> {
        self.links[self.links.len() - 1].transformer.stage()
    }

    fn transform_batch(
        &mut self,
        records: &Arc<Records>,
        range: Range<usize>,
        mut attempt: u32,
    ) -> anyhow::Result<Transformed> {
        if let [only] = &mut self.links[..] {
            return only.transformer.transform_batch(records, range, attempt);
        }
        let mut lane = self.take_lane(records, range.start)?;
        let (started, mut builder) = (Instant::now(), Builder::new(records, range.start, self.streams()));
        let mut refusal = None;
        while refusal.is_none() && builder.done() < range.len() && has_room(&builder, started) {
            let next = range.start + builder.done();
            let ahead = next..range.end.min(next + self.window.max(builder.done()));
            refusal = self.add(&mut builder, &mut lane, (records, ahead), attempt)?;
            attempt = 1;
        }
        let (done, tuples) = (builder.done(), builder.finish(None).tuples);
        let was_cut_short = refusal.is_none() && done < range.len();
        self.window = if was_cut_short { done } else { self.window.max(done) };
        self.keep_lane(records, lane, range.start + done + usize::from(refusal.is_some()) - 1);
        Ok(Transformed { tuples, done, refusal })
    }
}

impl Lane {
    fn bytes(&self) -> usize {
        self.held.iter().flatten().map(Held::bytes).sum()
    }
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
                    let (earlier, later, name) = (&earlier.name, &stage.name, stream.name());
                    return Err(invalid!(
                        "stages `{earlier}` and `{later}` declare stream `{name}` with different fields"
                    ));
                }
            }
        }
    }
    Stream::declare(streams.into_iter().map(|(stream, _)| stream))
}
