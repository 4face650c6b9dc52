//! Strings that share a buffer, so that reading a record allocates for none of them.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::rc::Rc;

#[derive(Clone)]
pub(crate) struct Text {
    buffer: Rc<String>,
    range: Range<usize>,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// It is written in the program, so an error may quote it.
    Program,
    /// It stood in JSON just as it is, so it needs no escapes.
    Json,
    Other,
}

impl Text {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { range: 0..text.len(), buffer: Rc::new(text), origin: Origin::Other }
    }

    pub(super) fn from_program(text: String) -> Self {
        Self { origin: Origin::Program, ..Self::new(text) }
    }

    /// A part of `document` that has no escapes.
    #[inline(always)]
    pub(super) fn from_json(document: &Rc<String>, range: Range<usize>) -> Self {
        Self { buffer: document.clone(), range, origin: Origin::Json }
    }

    pub(super) fn is_from_program(&self) -> bool {
        self.origin == Origin::Program
    }

    #[inline(always)]
    pub(super) fn is_from_json(&self) -> bool {
        self.origin == Origin::Json
    }

    #[inline(always)]
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.buffer.as_bytes()[self.range.clone()]
    }

    /// The part between two byte positions.
    pub(crate) fn slice(&self, bytes: Range<usize>) -> Self {
        let range = self.range.start + bytes.start..self.range.start + bytes.end;
        Self { buffer: self.buffer.clone(), range, origin: Origin::Other }
    }

    /// Appends in place if nothing shares the buffer, so that building a long string takes linear time.
    pub(super) fn append(mut self, more: &str) -> Self {
        let Some(buffer) = Rc::get_mut(&mut self.buffer) else { return Self::new([&self, more].concat()) };
        buffer.truncate(self.range.end);
        buffer.push_str(more);
        Self { range: self.range.start..buffer.len(), origin: Origin::Other, ..self }
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        // Indexing would quote the record if it ever panicked.
        self.buffer.get(self.range.clone()).expect("a text is cut between characters")
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl Eq for Text {}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
    }
}

impl Borrow<[u8]> for Text {
    fn borrow(&self) -> &[u8] {
        self.as_bytes()
    }
}
