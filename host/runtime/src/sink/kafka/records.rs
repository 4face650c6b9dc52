//! Tuples as a producer reads them: keys, values, timestamps and headers.

use crate::Bound;
use crate::batch::{Header, Tuple};
use crate::kafka::produce::{Contents, Outgoing, Scratch};
use crate::registry::Part;
use crate::sink::Routed;
use crate::sink::encoded::Parts;
use crate::sink::fields::{key_of, value_of};

/// One sink's tuples of a batch, as records.
pub(super) struct TupleRecords {
    pub(super) tuples: Routed,
    pub(super) sink: usize,
    /// What is added to a tuple's index among the sink's to give its id. It may wrap.
    pub(super) first_id: u64,
    /// Whether the pipeline decodes or encodes. Any other may have a plugin that keeps a part's schema as it changes it.
    pub(super) knows_schemas: bool,
}

impl TupleRecords {
    #[inline(always)]
    fn get(&self, id: u64) -> (Tuple<'_>, Parts<&[u8]>) {
        let index = id.wrapping_sub(self.first_id) as usize;
        (self.tuples.get(self.sink, index), self.tuples.encoded(self.sink, index).unwrap_or(Parts::NONE))
    }
}

impl Contents for TupleRecords {
    fn key<'a>(&'a self, id: u64, scratch: &'a mut Scratch) -> Option<&'a [u8]> {
        let (tuple, encoded) = self.get(id);
        encoded.key.or_else(|| key_of(&tuple, self.tuples.all().is_verbatim(), &mut scratch.key))
    }

    fn read(&self, id: u64, scratch: &mut Scratch, reader: &mut dyn FnMut(Outgoing<'_, '_>)) {
        let ((tuple, encoded), verbatim) = (self.get(id), self.tuples.all().is_verbatim());
        let key = encoded.key.or_else(|| key_of(&tuple, verbatim, &mut scratch.key));
        let value = encoded.value.or_else(|| value_of(&tuple, verbatim, &mut scratch.value));
        // A reader believes a schema's header over the bytes, so it must not outlive the part that it came with.
        let is_stale = |header: &Header<'_>| match Part::of_header(header.name) {
            Some(Part::Key) => key != tuple.record().key,
            Some(Part::Value) => value != tuple.record().value,
            None => false,
        };
        let headers = tuple.headers().iter().filter(|header| !(self.knows_schemas && is_stale(header)));
        let headers = &mut headers.map(|header| (header.name, header.value));
        reader(Outgoing { key, value, timestamp: tuple.timestamp().or(tuple.record().timestamp), headers });
    }

    fn warm(&self, wanted: usize) {
        if wanted > self.tuples.all().len() / 8 {
            self.tuples.all().warm();
        }
    }

    fn size(&self) -> Bound {
        Bound { records: self.tuples.all().len(), bytes: self.tuples.all().bytes() }
    }
}
