//! Tuples as a producer reads them: keys, values, timestamps and headers.

use crate::batch::{Header, Tuple};
use crate::kafka::produce::{Contents, Outgoing};
use crate::model::json;
use crate::registry::Part;
use crate::sink::encoded::Parts;
use crate::sink::{Delivery, Routed};

/// Makes one sink's records.
pub(super) struct RecordMaker {
    sink: usize,
    /// Whether the pipeline decodes or encodes. Any other may have a plugin that keeps a part's schema as it changes it.
    knows_schemas: bool,
    /// These hold the parts that have to be written out as text.
    key: Vec<u8>,
    value: Vec<u8>,
}

/// A delivery's tuples, as the records of a batch.
pub(super) struct DeliveryRecords<'a> {
    pub(super) delivery: &'a Delivery,
    pub(super) maker: &'a mut RecordMaker,
}

impl RecordMaker {
    pub(super) fn new(sink: usize, knows_schemas: bool) -> Self {
        Self { sink, knows_schemas, key: Vec::new(), value: Vec::new() }
    }

    /// Shows `reader` the record of the sink's tuple at `index`.
    #[inline]
    pub(super) fn read(&mut self, tuples: &Routed, index: usize, reader: &mut dyn FnMut(Outgoing<'_, '_>)) {
        let (tuple, verbatim) = (tuples.get(self.sink, index), tuples.all().is_verbatim());
        let encoded = tuples.encoded(self.sink, index).unwrap_or(Parts::NONE);
        let key = encoded.key.or_else(|| key_of(&tuple, verbatim, &mut self.key));
        let value = encoded.value.or_else(|| value_of(&tuple, verbatim, &mut self.value));
        // A reader believes a schema's header over the bytes, so it must not outlive the part that it came with.
        let is_stale = |header: &Header<'_>| match Part::of_header(header.name) {
            Some(Part::Key) => key != tuple.record().key,
            Some(Part::Value) => value != tuple.record().value,
            None => false,
        };
        let knows_schemas = self.knows_schemas;
        let headers = &mut tuple.headers().iter().filter(|header| !(knows_schemas && is_stale(header)));
        reader(Outgoing { key, value, timestamp: tuple.timestamp().or(tuple.record().timestamp), headers });
    }
}

impl Contents for DeliveryRecords<'_> {
    fn key(&mut self, id: u64) -> Option<&[u8]> {
        let Delivery { routed, sink, .. } = self.delivery;
        let encoded = routed.encoded(*sink, self.delivery.index(id)).ok().and_then(|parts| parts.key);
        encoded.or_else(|| key_of(&self.delivery.tuple(id), routed.all().is_verbatim(), &mut self.maker.key))
    }

    fn read(&mut self, id: u64, reader: &mut dyn FnMut(Outgoing<'_, '_>)) {
        self.maker.read(&self.delivery.routed, self.delivery.index(id), reader);
    }
}

/// The record's key, which with `verbatim` is the source's own. `buffer` holds what has to be written out as text.
pub(super) fn key_of<'a>(tuple: &Tuple<'a>, verbatim: bool, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let own = if verbatim { None } else { tuple.key() };
    own.map_or_else(|| tuple.record().key, |own| json::bytes_of(own, buffer))
}

/// The record's value: the field of that name if there is no other but the key, and else all of them as an object.
pub(super) fn value_of<'a>(tuple: &Tuple<'a>, verbatim: bool, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    if verbatim {
        return tuple.record().value;
    }
    let stream = tuple.stream();
    let fields = stream.fields();
    match tuple.value() {
        Some(only) if fields.len() == 1 + usize::from(stream.key_index().is_some()) => json::bytes_of(only, buffer),
        _ => {
            buffer.clear();
            let named = fields.iter().map(|name| &**name).zip(tuple.values());
            json::write_object(named.filter(|(name, _)| *name != "key"), buffer);
            Some(buffer)
        }
    }
}
