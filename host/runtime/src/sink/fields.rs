//! A tuple's fields as one key and one value.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::batch::{Tuple, Value};
use crate::model::json;

/// The record's key, which with `verbatim` is the source's own. `buffer` holds what has to be written out as text.
#[inline(always)]
pub(super) fn key_of<'a>(tuple: &Tuple<'a>, verbatim: bool, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let own = if verbatim { None } else { tuple.key() };
    own.map_or_else(|| tuple.record().key, |own| json::bytes_of(own, buffer))
}

/// The record's value: the field of that name if there is no other but the key, and else all of them as an object.
#[inline(always)]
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

/// What a tuple's order goes by, unless its key is null.
pub(super) fn hash_of_key(tuple: &Tuple<'_>) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    match tuple.key().or_else(|| tuple.record().key.map(Value::Bytes))? {
        Value::Null => return None,
        Value::Boolean(key) => key.hash(&mut hasher),
        Value::Integer(key) => key.hash(&mut hasher),
        Value::Float(key) => key.to_bits().hash(&mut hasher),
        Value::Text(key) | Value::Json(key) => key.as_bytes().hash(&mut hasher),
        Value::Bytes(key) => key.hash(&mut hasher),
    }
    Some(hasher.finish())
}

/// The bytes as text, without the byte order mark that Windows programs write.
pub(super) fn text_of(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().map(|text| text.trim_start_matches('\u{feff}'))
}
