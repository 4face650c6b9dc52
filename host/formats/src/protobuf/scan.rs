//! Splits a message's bytes into the values of its fields.

use std::collections::HashMap;

use super::types::{MessageType, Shape, Type};
use crate::error::DataError;
use crate::framing::INDEXES_HINT;
use crate::wire::{Reader, write_varint};

/// How a value is laid out, as the low bits of its tag say.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wire {
    Varint = 0,
    Fixed64 = 1,
    Delimited = 2,
    StartGroup = 3,
    EndGroup = 4,
    Fixed32 = 5,
}

/// A value as it is on the wire. Its layout says whether it is `bits` or `bytes`, and the other is zero or empty.
#[derive(Clone, Copy)]
pub(super) struct Raw<'a> {
    /// The position of its field in the message.
    pub(super) field: usize,
    pub(super) wire: Wire,
    pub(super) bits: u64,
    pub(super) bytes: &'a [u8],
}

impl Wire {
    pub(super) fn of(kind: Type) -> Self {
        match kind {
            Type::Double | Type::Fixed64 | Type::Sfixed64 => Self::Fixed64,
            Type::Float | Type::Fixed32 | Type::Sfixed32 => Self::Fixed32,
            Type::String | Type::Bytes | Type::Message(_) => Self::Delimited,
            Type::Group(_) => Self::StartGroup,
            _ => Self::Varint,
        }
    }

    pub(super) fn can_be_packed(self) -> bool {
        matches!(self, Self::Varint | Self::Fixed32 | Self::Fixed64)
    }

    pub(super) fn write_tag(self, number: u32, out: &mut Vec<u8>) {
        write_varint((u64::from(number) << 3) | self as u64, out);
    }
}

impl<'a> Raw<'a> {
    pub(super) const ZERO: Self = Self { field: 0, wire: Wire::Delimited, bits: 0, bytes: &[] };

    /// Reads a value that is not a group.
    pub(super) fn read(wire: Wire, input: &mut Reader<'a>) -> Result<Self, DataError> {
        let mut raw = Self { wire, ..Self::ZERO };
        match wire {
            Wire::Varint => raw.bits = input.varint()?,
            Wire::Fixed64 => raw.bits = u64::from_le_bytes(input.array()?),
            Wire::Fixed32 => raw.bits = u32::from_le_bytes(input.array()?).into(),
            Wire::Delimited => raw.bytes = input.varint().and_then(|length| input.take(length))?,
            Wire::StartGroup | Wire::EndGroup => {}
        }
        Ok(raw)
    }
}

/// The values of a message, by field and then as they came. Several `parts` merge, as Protobuf requires.
pub(super) fn scan<'a>(message: &MessageType, parts: &[Raw<'a>]) -> Result<Vec<Raw<'a>>, DataError> {
    let mut values = Vec::new();
    let mut oneof_members = 0;
    for part in parts {
        let mut input = Reader(part.bytes);
        while !input.0.is_empty() {
            let (number, wire) = read_tag(&mut input)?;
            let Ok(position) = message.fields.binary_search_by_key(&number, |field| field.number.into()) else {
                return Err(DataError::new(format!(
                    "{} has no field number {number}; the payload is damaged, or was written with another schema",
                    message.name
                )));
            };
            let field = &message.fields[position];
            let usual = Wire::of(field.kind);
            let is_packed = wire == Wire::Delimited && usual.can_be_packed() && field.shape.is_repeated();
            let value = match wire {
                _ if wire != usual && !is_packed => Err(DataError::new("its wire type is not that of its type")),
                Wire::StartGroup => read_group(number, &mut input),
                _ => Raw::read(wire, &mut input),
            };
            values.push(Raw { field: position, ..value.map_err(|error| error.in_field(&field.name))? });
            oneof_members += usize::from(matches!(field.shape, Shape::Oneof(_)));
        }
    }
    if oneof_members > 1 {
        drop_replaced(message, &mut values);
    }
    values.sort_by_key(|value| value.field);
    Ok(values)
}

/// The values of one field, among those that [`scan`] gave.
pub(super) fn values_of<'v, 'a>(values: &'v [Raw<'a>], field: usize) -> &'v [Raw<'a>] {
    &values[values.partition_point(|value| value.field < field)..values.partition_point(|value| value.field <= field)]
}

/// The value that counts for a field that is not repeated.
pub(super) fn last<'a>(values: &[Raw<'a>]) -> Raw<'a> {
    values.last().copied().unwrap_or(Raw::ZERO)
}

/// Each member of a oneof replaces any other that came before it.
fn drop_replaced(message: &MessageType, values: &mut Vec<Raw<'_>>) {
    let mut winners = HashMap::new();
    values.reverse();
    values.retain(|value| {
        let Shape::Oneof(oneof) = message.fields[value.field].shape else { return true };
        let winner = winners.entry(oneof).or_insert(Some(value.field));
        *winner = winner.filter(|field| *field == value.field);
        winner.is_some()
    });
    values.reverse();
}

fn read_tag(input: &mut Reader<'_>) -> Result<(u64, Wire), DataError> {
    const WIRES: [Wire; 6] =
        [Wire::Varint, Wire::Fixed64, Wire::Delimited, Wire::StartGroup, Wire::EndGroup, Wire::Fixed32];
    let tag = input.varint()?;
    match WIRES.get((tag & 7) as usize) {
        Some(wire) if tag >> 3 > 0 => Ok((tag >> 3, *wire)),
        _ => Err(DataError::new(format!(
            "a field's tag is not valid, so the payload is damaged or its message indexes are wrong; {INDEXES_HINT}"
        ))),
    }
}

fn read_group<'a>(number: u64, input: &mut Reader<'a>) -> Result<Raw<'a>, DataError> {
    let (start, mut open) = (input.0, 1_usize);
    loop {
        let bytes = &start[..start.len() - input.0.len()];
        match read_tag(input)? {
            (_, Wire::StartGroup) => open += 1,
            (_, Wire::EndGroup) if open > 1 => open -= 1,
            (end, Wire::EndGroup) if end == number => return Ok(Raw { wire: Wire::StartGroup, bytes, ..Raw::ZERO }),
            (_, Wire::EndGroup) => return Err(DataError::new("a group ends with another's number")),
            (_, wire) => _ = Raw::read(wire, input)?,
        }
    }
}
