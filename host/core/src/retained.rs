//! The records that runs have let go of, which stay in memory while a rewind may want them again.

use std::collections::BTreeMap;

use crate::batch::{Records, Slice};
use crate::load::Load;

pub(crate) struct Retained<R> {
    /// The slices, by their first offset.
    slices: BTreeMap<i64, Slice<R>>,
    load: Load,
    /// One past the highest record that was dropped.
    dropped_to: i64,
}

impl<R: Records> Retained<R> {
    pub(crate) fn new() -> Self {
        Self { slices: BTreeMap::new(), load: Load::default(), dropped_to: i64::MIN }
    }

    pub(crate) fn load(&self) -> Load {
        self.load
    }

    /// Whether no record at or above `offset` has been dropped.
    pub(crate) fn is_complete_from(&self, offset: i64) -> bool {
        self.dropped_to <= offset
    }

    pub(crate) fn insert(&mut self, slice: Slice<R>) {
        self.load = self.load.plus(load_of(&slice));
        self.slices.insert(slice.first_offset(), slice);
    }

    /// Drops the slices that are wholly below `offset`.
    pub(crate) fn drop_below(&mut self, offset: i64) {
        while let Some(first) = self.slices.first_entry().filter(|first| first.get().last_offset() < offset) {
            let slice = first.remove();
            self.load = self.load.minus(load_of(&slice));
            self.dropped_to = self.dropped_to.max(slice.last_offset() + 1);
        }
    }

    /// Takes out the records at and above `offset`. Those that were dropped there will be fetched again.
    pub(crate) fn take_from(&mut self, offset: i64) -> Vec<Slice<R>> {
        self.dropped_to = self.dropped_to.min(offset);
        let mut taken = Vec::new();
        while let Some(last) = self.slices.last_entry().filter(|last| last.get().last_offset() >= offset) {
            let slice = last.remove();
            self.load = self.load.minus(load_of(&slice));
            let below = slice.count_below(offset);
            if below > 0 {
                self.insert(slice.prefix(below));
            }
            taken.push(slice.without_first(below));
        }
        taken
    }
}

fn load_of<R: Records>(slice: &Slice<R>) -> Load {
    Load { retained: slice.len(), retained_bytes: slice.bytes(), ..Load::default() }
}
