//! Records and tuples, held a batch at a time in flat buffers.
//!
//! The buffers are in the packed layout that plugins read and write (docs/packed-layout.md), so a batch crosses into
//! the sandbox as a block of bytes, and the answer is checked once and then read in place.

mod builder;
mod emitter;
mod layout;
mod records;
mod stream;
#[cfg(test)]
mod tests;
mod tuples;
mod validate;
mod value;

pub(crate) use builder::{Answer, Builder};
pub use emitter::{Emitted, Emitter};
pub(crate) use layout::LAYOUT_VERSION;
pub use records::{Header, HeaderIter, Headers, Record, Records};
pub use stream::Stream;
pub use tuples::{Tuple, Tuples, Values};
pub(crate) use validate::Malformed;
pub use value::Value;
