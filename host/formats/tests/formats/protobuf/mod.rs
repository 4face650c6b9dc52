//! Protobuf.

mod files;
mod hostile;
mod random;
mod values;

use spouthost_formats::framing::read_indexes;
use spouthost_formats::{Codec, DataError, Format, Message, Schema};

use crate::support::{codec, decode, encode, hex};

fn shop(message: &str) -> Codec {
    Schema::parse(Format::Protobuf, include_str!("shop.proto"), &[]).unwrap().codec(Message::Named(message)).unwrap()
}

fn protobuf(schema: &str) -> Codec {
    codec(Format::Protobuf, schema)
}

/// The payload for some JSON, without the indexes before it.
fn payload(codec: &Codec, json: impl AsRef<[u8]>) -> Result<Vec<u8>, DataError> {
    encode(codec, json).map(|bytes| read_indexes(&bytes).unwrap().1.to_vec())
}

#[track_caller]
fn assert_both_ways(codec: &Codec, bytes: &str, json: &str) {
    assert_eq!(decode(codec, &hex(bytes)).as_deref(), Ok(json));
    assert_eq!(payload(codec, json), Ok(hex(bytes)));
}
