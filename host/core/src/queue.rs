//! A partition's records that wait for the plugin, in order.

use std::collections::VecDeque;

use crate::batch::{Records, Slice};
use crate::load::Load;

pub(crate) struct Queue<R> {
    slices: VecDeque<Slice<R>>,
    load: Load,
}

impl<R: Records> Queue<R> {
    pub(crate) fn new() -> Self {
        Self { slices: VecDeque::new(), load: Load::default() }
    }

    pub(crate) fn load(&self) -> Load {
        self.load
    }

    pub(crate) fn front(&self) -> Option<&Slice<R>> {
        self.slices.front()
    }

    pub(crate) fn push_back(&mut self, slice: Slice<R>) {
        self.load = self.load.plus(load_of(&slice));
        self.slices.push_back(slice);
    }

    /// Joins the slice to the first if both are cut from one batch, or each rewind would make jobs smaller.
    pub(crate) fn push_front(&mut self, slice: Slice<R>) {
        self.load = self.load.plus(load_of(&slice));
        match self.slices.front_mut() {
            Some(front) if slice.is_continued_by(front) => front.range.start = slice.range.start,
            _ => self.slices.push_front(slice),
        }
    }

    pub(crate) fn pop_back(&mut self) -> Option<Slice<R>> {
        let last = self.slices.pop_back()?;
        self.load = self.load.minus(load_of(&last));
        Some(last)
    }

    /// Takes `count` records, which the first slice must have.
    pub(crate) fn take_front(&mut self, count: usize) -> Slice<R> {
        let front = &mut self.slices[0];
        let taken = front.prefix(count);
        front.range.start += count;
        if front.range.is_empty() {
            self.slices.pop_front();
        }
        self.load = self.load.minus(load_of(&taken));
        taken
    }
}

fn load_of<R: Records>(slice: &Slice<R>) -> Load {
    Load { records: slice.len(), queued: slice.len(), input: slice.bytes(), ..Load::default() }
}
