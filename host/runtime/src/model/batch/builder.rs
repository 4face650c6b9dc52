//! Makes [`Tuples`], a record at a time.

use std::sync::Arc;

use super::layout::item;
use super::validate::Malformed;
use super::{Emitter, Record, Records, Stream, Tuples};
use crate::model::TransformError;

/// What came of some records: the tuples of the first `done`, and the error, if any, of the one after them.
pub(crate) struct Answer {
    pub(crate) tuples: Tuples,
    pub(crate) done: usize,
    pub(crate) error: Option<TransformError>,
    /// The index of the first record.
    pub(crate) start: usize,
}

impl Answer {
    /// How many records the transformer saw.
    pub(crate) fn seen(&self) -> usize {
        self.done + usize::from(self.error.is_some())
    }
}

/// Gathers the tuples of consecutive records.
pub(crate) struct Builder {
    tuples: Tuples,
    start: usize,
    done: usize,
}

impl Builder {
    /// Starts at the record whose index is `start`.
    pub(crate) fn new(records: &Arc<Records>, start: usize, streams: Arc<[Stream]>) -> Self {
        let records = Arc::clone(records);
        let tuples = Tuples { records, streams, buffer: Vec::new(), index: Vec::new(), bytes: 0, verbatim: false };
        Self { tuples, start, done: 0 }
    }

    /// How many records have been added.
    pub(crate) fn done(&self) -> usize {
        self.done
    }

    /// The size of the tuples that have been added.
    pub(crate) fn bytes(&self) -> usize {
        self.tuples.bytes
    }

    /// Adds what `transform` emits for the next record, which may take `limit` bytes. Any error adds nothing.
    pub(crate) fn add(
        &mut self,
        limit: usize,
        transform: impl FnOnce(Record<'_>, &mut Emitter<'_>) -> Result<(), TransformError>,
    ) -> Result<Result<(), TransformError>, Malformed> {
        let Tuples { records, streams, buffer, .. } = &mut self.tuples;
        let source = self.start + self.done;
        let position = buffer.len();
        let record = records.get(source);
        let mut emitter = Emitter { buffer, streams, record, mistake: None };
        let result = transform(record, &mut emitter);
        if let Some(mistake) = emitter.mistake {
            return Err(mistake);
        }
        if result.is_ok() {
            buffer.push(item::DONE);
            let total = limit.saturating_add(self.bytes());
            self.tuples.index_record(source, position, total).map_err(|error| match error {
                Malformed::TooLarge(_) => Malformed::TooLarge(limit),
                other => other,
            })?;
            self.done += 1;
        }
        Ok(result)
    }

    /// Takes a plugin's packed answer to `sent` records, whose tuples may take `limit` bytes together.
    pub(crate) fn unpack(mut self, answer: Vec<u8>, sent: usize, limit: usize) -> Result<Answer, Malformed> {
        let length = answer.len();
        let mut position = 0;
        self.tuples.buffer = answer;
        loop {
            let ending = self.tuples.index_record(self.start + self.done, position, limit)?;
            if ending.error.is_some() && ending.position == length {
                // What the refused record wrote is not counted in `bytes`, so it must not be kept.
                self.tuples.buffer.truncate(position);
                self.tuples.buffer.shrink_to_fit();
                return Ok(self.finish(ending.error));
            }
            position = ending.position;
            self.done += 1;
            if position == length {
                return Ok(self.finish(None));
            }
            if ending.error.is_some() || self.done == sent {
                return Err(Malformed::Damaged("it goes on after its last record"));
            }
        }
    }

    /// Ends the batch, with the error of the next record if it had one.
    pub(crate) fn finish(self, error: Option<TransformError>) -> Answer {
        Answer { tuples: self.tuples, done: self.done, error, start: self.start }
    }
}
