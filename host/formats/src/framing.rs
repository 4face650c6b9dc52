//! What Confluent's serializers put before a payload, or in a header: its schema's id, and Protobuf's message indexes.

use std::fmt;

use crate::error::DataError;
use crate::limits::MAX_DEPTH;
use crate::uuid;
use crate::wire::{Reader, write_zigzag};

const NUMBER_FOLLOWS: u8 = 0;
const GUID_FOLLOWS: u8 = 1;

/// The header that may hold the id of a key's schema, in place of a prefix.
pub const KEY_HEADER: &[u8] = b"__key_schema_id";

/// The header that may hold the id of a value's schema, in place of a prefix.
pub const VALUE_HEADER: &[u8] = b"__value_schema_id";

/// The usual reasons for message indexes that make no sense.
pub(crate) const INDEXES_HINT: &str = "the producer may have left them out, or written them without zigzag encoding";

/// What a registry knows a schema by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    /// The id that a prefix usually holds.
    Number(u32),
    /// The GUID that a header usually holds.
    Guid([u8; 16]),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(guid) => f.write_str(&uuid::hyphenated(*guid)),
        }
    }
}

/// Splits a key, a value or a schema header's value into the schema's id and the rest.
pub fn read_id(bytes: &[u8]) -> Result<(SchemaId, &[u8]), DataError> {
    let found = match bytes {
        [NUMBER_FOLLOWS, rest @ ..] => {
            rest.split_first_chunk().map(|(id, rest)| (SchemaId::Number(u32::from_be_bytes(*id)), rest))
        }
        [GUID_FOLLOWS, rest @ ..] => rest.split_first_chunk().map(|(guid, rest)| (SchemaId::Guid(*guid), rest)),
        [] => return Err(unframed("it is empty")),
        [b'{' | b'[' | b'"', ..] => return Err(unframed("it looks like plain JSON, which needs no decoding")),
        [3, 0 | 5, ..] => return Err(unframed("it looks like AWS Glue's framing, which is not supported")),
        _ => return Err(unframed("its first byte is neither 0 nor 1")),
    };
    found.ok_or_else(|| unframed("it ends within the id"))
}

/// Splits what follows the id of a Protobuf schema into the positions of its message, outermost first, and the rest.
pub fn read_indexes(bytes: &[u8]) -> Result<(Vec<u32>, &[u8]), DataError> {
    let mut reader = Reader(bytes);
    let mut next =
        || reader.varint().ok().filter(|zigzag| zigzag.is_multiple_of(2)).and_then(|n| u32::try_from(n / 2).ok());
    let indexes = match next() {
        Some(0) => Some(vec![0]),
        Some(count) if count as usize <= MAX_DEPTH => (0..count).map(|_| next()).collect(),
        _ => None,
    };
    match indexes {
        Some(indexes) => Ok((indexes, reader.0)),
        None => Err(DataError::new(format!("the Protobuf message indexes make no sense; {INDEXES_HINT}"))),
    }
}

/// Appends the prefix that names a schema.
pub fn write_id(id: u32, out: &mut Vec<u8>) {
    out.push(NUMBER_FOLLOWS);
    out.extend_from_slice(&id.to_be_bytes());
}

/// Appends the positions of a Protobuf message, in the short form if it is the file's first.
pub fn write_indexes(indexes: &[u32], out: &mut Vec<u8>) {
    if indexes == [0] {
        return out.push(0);
    }
    write_zigzag(indexes.len() as i64, out);
    for &index in indexes {
        write_zigzag(index.into(), out);
    }
}

fn unframed(reason: &str) -> DataError {
    DataError::new(format!("it does not start with a schema's id: {reason}"))
}
