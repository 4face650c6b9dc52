//! Tuples as a producer reads them: keys, values, timestamps and headers.

use crate::batch::Tuple;
use crate::kafka::produce::{Contents, Outgoing};
use crate::model::json;
use crate::sink::Delivery;

/// Holds the parts of a record that have to be written out as text.
#[derive(Default)]
pub(super) struct Encoder {
    key: Vec<u8>,
    value: Vec<u8>,
}

/// A delivery's tuples, as the records of a batch.
pub(super) struct DeliveryRecords<'a> {
    delivery: &'a Delivery,
    encoder: &'a mut Encoder,
    verbatim: bool,
}

impl Encoder {
    /// Shows `reader` the tuple's record. With `verbatim`, that has the source's own key and value.
    #[inline]
    pub(super) fn read(&mut self, tuple: &Tuple<'_>, verbatim: bool, reader: &mut dyn FnMut(Outgoing<'_, '_>)) {
        reader(Outgoing {
            key: key_of(tuple, verbatim, &mut self.key),
            value: value_of(tuple, verbatim, &mut self.value),
            timestamp: tuple.timestamp().or(tuple.record().timestamp),
            headers: &mut tuple.headers().iter(),
        });
    }
}

impl<'a> DeliveryRecords<'a> {
    pub(super) fn new(delivery: &'a Delivery, encoder: &'a mut Encoder) -> Self {
        Self { delivery, encoder, verbatim: delivery.routed.all().is_verbatim() }
    }
}

impl Contents for DeliveryRecords<'_> {
    fn key(&mut self, id: u64) -> Option<&[u8]> {
        key_of(&self.delivery.tuple(id), self.verbatim, &mut self.encoder.key)
    }

    fn read(&mut self, id: u64, reader: &mut dyn FnMut(Outgoing<'_, '_>)) {
        self.encoder.read(&self.delivery.tuple(id), self.verbatim, reader);
    }
}

/// The record's key. `buffer` holds what has to be written out as text.
fn key_of<'a>(tuple: &Tuple<'a>, verbatim: bool, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let own = if verbatim { None } else { tuple.key() };
    own.map_or_else(|| tuple.record().key, |own| json::bytes_of(own, buffer))
}

/// The record's value: the field of that name if there is no other but the key, and else all of them as an object.
fn value_of<'a>(tuple: &Tuple<'a>, verbatim: bool, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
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
