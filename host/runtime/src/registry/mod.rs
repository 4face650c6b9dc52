//! Keys and values that a schema registry frames, to and from JSON.
//!
//! Requests run on the I/O threads, and their answers are remembered. Decoding and encoding run on the caller's thread,
//! which waits only briefly for an answer, and is then told that the registry is unavailable.

mod cache;
mod client;
mod connection;
mod decoder;
mod encoder;
mod error;
mod frame;
mod routes;
mod schema;
mod versions;

pub(crate) use self::client::Registry;
pub use self::decoder::Decoder;
pub(crate) use self::decoder::RecordDecoder;
pub(crate) use self::encoder::{Destination, Encoder, FileSchema};
pub(crate) use self::error::CodingError;
pub(crate) use self::frame::Part;
