//! Where the records that a producer is given are read from.

use std::collections::BTreeMap;

use spouthost_core::Bound;

use crate::batch::Outgoing;

/// Records by their ids. The producer reads them in place, on any thread, in any order and as often as it likes.
pub trait Contents: Send + Sync {
    /// A record's key.
    fn key<'a>(&'a self, id: u64, scratch: &'a mut Scratch) -> Option<&'a [u8]>;

    /// Shows `reader` a record, which must be the same each time.
    fn read(&self, id: u64, scratch: &mut Scratch, reader: &mut dyn FnMut(Outgoing<'_, '_>));

    /// Brings all records into this processor's cache, if that pays when `wanted` of them are about to be read.
    fn warm(&self, _wanted: usize) {}

    /// About how much it keeps in memory.
    fn size(&self) -> Bound;
}

/// Room for the parts of a record that [`Contents`] has to write out first.
#[derive(Default)]
pub struct Scratch {
    /// For the key.
    pub key: Vec<u8>,
    /// For the value.
    pub value: Vec<u8>,
}

/// A few records that own their bytes.
#[derive(Default)]
pub struct Copies {
    records: BTreeMap<u64, Copy>,
    bytes: usize,
}

struct Copy {
    key: Option<Owned>,
    value: Option<Owned>,
    timestamp: Option<i64>,
    headers: Vec<(Owned, Option<Owned>)>,
}

type Owned = Box<[u8]>;

impl Copies {
    /// Copies a record.
    pub fn insert(&mut self, id: u64, record: Outgoing<'_, '_>) {
        let mut copy = |bytes: &[u8]| {
            self.bytes += bytes.len();
            Owned::from(bytes)
        };
        let (key, value) = (record.key.map(&mut copy), record.value.map(&mut copy));
        let headers = record.headers.map(|(name, value)| (copy(name), value.map(&mut copy))).collect();
        self.records.insert(id, Copy { key, value, timestamp: record.timestamp, headers });
        self.bytes += size_of::<Copy>();
    }
}

impl Contents for Copies {
    fn key<'a>(&'a self, id: u64, _: &'a mut Scratch) -> Option<&'a [u8]> {
        self.records[&id].key.as_deref()
    }

    fn read(&self, id: u64, _: &mut Scratch, reader: &mut dyn FnMut(Outgoing<'_, '_>)) {
        let Copy { key, value, timestamp, headers } = &self.records[&id];
        let headers = &mut headers.iter().map(|(name, value)| (&**name, value.as_deref()));
        reader(Outgoing { key: key.as_deref(), value: value.as_deref(), timestamp: *timestamp, headers });
    }

    fn size(&self) -> Bound {
        Bound { records: self.records.len(), bytes: self.bytes }
    }
}
