//! The values that are not messages, both ways.

use super::scan::Raw;
use super::types::{Type, Types};
use crate::error::DataError;
use crate::json::{Cursor, Kind, write};
use crate::wire::{insert_varint, unzigzag, write_varint, write_zigzag};

pub(super) fn decode(types: &Types, kind: Type, raw: Raw<'_>, out: &mut Vec<u8>) -> Result<(), DataError> {
    let out_of_range = || DataError::expected(types.name(kind), "a number outside its range");
    let narrow = || u32::try_from(raw.bits).map_err(|_| out_of_range());
    // A negative int32 should fill 64 bits, but some writers give it only 32.
    let int32 = || i32::try_from(raw.bits.cast_signed()).or_else(|_| narrow().map(u32::cast_signed));
    match kind {
        Type::Double => write::float(f64::from_bits(raw.bits), out),
        Type::Float => write::float(f32::from_bits(narrow()?), out),
        Type::Int32 | Type::Sfixed32 => write::integer(int32()?, out),
        Type::Int64 | Type::Sfixed64 => write::integer(raw.bits.cast_signed(), out),
        Type::Uint32 | Type::Fixed32 => write::integer(narrow()?, out),
        Type::Uint64 | Type::Fixed64 => write::integer(raw.bits, out),
        Type::Sint32 => write::integer(unzigzag(narrow()?.into()), out),
        Type::Sint64 => write::integer(unzigzag(raw.bits), out),
        Type::Bool if raw.bits > 1 => return Err(out_of_range()),
        Type::Bool => write::boolean(raw.bits == 1, out),
        Type::String => write::utf8(raw.bytes, out)?,
        Type::Enum(_) if raw.bits == 0 && types.has_null(kind) => out.extend_from_slice(b"null"),
        Type::Enum(id) => match types.enums[id].names.get(&int32()?) {
            Some(name) => write::string(name, out),
            None => write::integer(int32()?, out),
        },
        Type::Bytes | Type::Message(_) | Type::Group(_) => write::base64(raw.bytes, out),
    }
    Ok(())
}

/// Appends the value with no tag.
pub(super) fn encode(types: &Types, kind: Type, json: &mut Cursor<'_>, out: &mut Vec<u8>) -> Result<(), DataError> {
    let name = types.name(kind);
    match kind {
        Type::Double => out.extend(json.float::<f64>(name)?.to_le_bytes()),
        Type::Float => out.extend(json.float::<f32>(name)?.to_le_bytes()),
        Type::Int32 => write_int(json.integer::<i32>(name)?.into(), out),
        Type::Int64 => write_int(json.integer(name)?, out),
        Type::Uint32 => write_varint(json.integer::<u32>(name)?.into(), out),
        Type::Uint64 => write_varint(json.integer(name)?, out),
        Type::Sint32 => write_zigzag(json.integer::<i32>(name)?.into(), out),
        Type::Sint64 => write_zigzag(json.integer(name)?, out),
        Type::Fixed32 => out.extend(json.integer::<u32>(name)?.to_le_bytes()),
        Type::Fixed64 => out.extend(json.integer::<u64>(name)?.to_le_bytes()),
        Type::Sfixed32 => out.extend(json.integer::<i32>(name)?.to_le_bytes()),
        Type::Sfixed64 => out.extend(json.integer::<i64>(name)?.to_le_bytes()),
        Type::Bool => {
            json.expect(Kind::Boolean, name)?;
            out.push(json.boolean().into());
        }
        Type::String => write_delimited(json.text(name)?.as_bytes(), out),
        Type::Enum(id) => match json.kind()? {
            Kind::Null if types.has_null(kind) => {
                json.null();
                out.push(0);
            }
            Kind::Number => write_int(json.integer::<i32>(name)?.into(), out),
            _ => match types.enums[id].numbers.get(&*json.text(name)?) {
                Some(number) => write_int((*number).into(), out),
                None => return Err(DataError::expected(name, "a string that is none of its names")),
            },
        },
        Type::Bytes | Type::Message(_) | Type::Group(_) => {
            let start = out.len();
            let length = json.base64(name, out)?;
            insert_varint(length as u64, start, out);
        }
    }
    Ok(())
}

pub(super) fn write_int(value: i64, out: &mut Vec<u8>) {
    write_varint(value.cast_unsigned(), out);
}

pub(super) fn write_delimited(bytes: &[u8], out: &mut Vec<u8>) {
    write_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}
