//! The messages and enums of a linked schema, as flat lists.

use std::collections::HashMap;

use prost_reflect::{Cardinality, DescriptorPool, EnumDescriptor, Kind, MessageDescriptor};

use super::bundled;
use crate::error::DataError;
use crate::json::write;

pub(super) type MessageId = usize;

pub(super) struct Types {
    pub(super) messages: Vec<MessageType>,
    pub(super) enums: Vec<EnumType>,
    pub(super) by_name: HashMap<String, MessageId>,
}

pub(super) struct MessageType {
    pub(super) name: String,
    /// The fields and the extensions, by number.
    pub(super) fields: Vec<Field>,
    /// The position of each field, under its own name and its JSON name.
    pub(super) positions: HashMap<String, usize>,
    /// The positions of the required fields.
    pub(super) required: Vec<usize>,
    pub(super) well_known: Option<WellKnown>,
}

pub(super) struct EnumType {
    pub(super) name: String,
    pub(super) names: HashMap<i32, String>,
    pub(super) numbers: HashMap<String, i32>,
}

pub(super) struct Field {
    pub(super) name: String,
    json_name: String,
    /// The name as JSON, with its colon.
    pub(super) label: Box<[u8]>,
    pub(super) number: u32,
    pub(super) kind: Type,
    pub(super) shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Type {
    Double,
    Float,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
    Bool,
    String,
    Bytes,
    Enum(usize),
    Message(MessageId),
    Group(MessageId),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// One value, whose absence is the same as its zero.
    Plain,
    Optional,
    Required,
    /// A member of the message's oneof with this index.
    Oneof(i32),
    List,
    PackedList,
    /// A list of messages of this type, whose two fields are a key and a value.
    Map(MessageId),
}

/// The messages that have a JSON form of their own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WellKnown {
    Any,
    Duration,
    FieldMask,
    Timestamp,
    Value,
    /// A message that is shown as its only field: a wrapper, `Struct` or `ListValue`.
    Wrapper,
}

/// The positions of messages and enums, by full name.
struct Positions {
    messages: HashMap<String, MessageId>,
    enums: HashMap<String, usize>,
}

impl Types {
    pub(super) fn of(pool: &DescriptorPool) -> Result<Self, String> {
        let positions = Positions {
            messages: pool.all_messages().map(|message| message.full_name().into()).zip(0..).collect(),
            enums: pool.all_enums().map(|symbols| symbols.full_name().into()).zip(0..).collect(),
        };
        let messages = pool.all_messages().map(|message| positions.message(&message)).collect::<Result<_, _>>()?;
        Ok(Self { messages, enums: pool.all_enums().map(enumeration).collect(), by_name: positions.messages })
    }

    /// Whether JSON's null is a value of the type, and not the lack of one.
    pub(super) fn has_null(&self, kind: Type) -> bool {
        match kind {
            Type::Enum(id) => self.enums[id].name == "google.protobuf.NullValue",
            Type::Message(id) => self.messages[id].well_known == Some(WellKnown::Value),
            _ => false,
        }
    }

    pub(super) fn missing(&self, required: &Field) -> DataError {
        DataError::expected(self.name(required.kind), "nothing, though it is required").in_field(&required.name)
    }

    pub(super) fn name(&self, kind: Type) -> &str {
        match kind {
            Type::Double => "double",
            Type::Float => "float",
            Type::Int32 => "int32",
            Type::Int64 => "int64",
            Type::Uint32 => "uint32",
            Type::Uint64 => "uint64",
            Type::Sint32 => "sint32",
            Type::Sint64 => "sint64",
            Type::Fixed32 => "fixed32",
            Type::Fixed64 => "fixed64",
            Type::Sfixed32 => "sfixed32",
            Type::Sfixed64 => "sfixed64",
            Type::Bool => "bool",
            Type::String => "string",
            Type::Bytes => "bytes",
            Type::Enum(id) => &self.enums[id].name,
            Type::Message(id) | Type::Group(id) => &self.messages[id].name,
        }
    }
}

impl Shape {
    pub(super) fn is_repeated(self) -> bool {
        matches!(self, Self::List | Self::PackedList | Self::Map(_))
    }
}

/// Fields and extensions have the same methods, but share no trait.
macro_rules! field {
    ($positions:expr, $field:expr, $name:expr) => {{
        let kind = $positions.kind($field.kind(), $field.is_group());
        let shape = match ($field.cardinality(), kind, $field.field_descriptor_proto().oneof_index) {
            (Cardinality::Repeated, Type::Message(entry), _) if $field.is_map() => Shape::Map(entry),
            (Cardinality::Repeated, ..) if $field.is_packed() => Shape::PackedList,
            (Cardinality::Repeated, ..) => Shape::List,
            (Cardinality::Required, ..) => Shape::Required,
            (.., Some(index)) => Shape::Oneof(index),
            _ if $field.supports_presence() => Shape::Optional,
            _ => Shape::Plain,
        };
        let (name, json_name) = ($name.into(), $field.json_name().into());
        Field { name, json_name, label: write::label($name), number: $field.number(), kind, shape }
    }};
}

impl Positions {
    fn message(&self, message: &MessageDescriptor) -> Result<MessageType, String> {
        let name = message.full_name().to_owned();
        let mut fields: Vec<_> = message.fields().map(|field| field!(self, field, field.name())).collect();
        fields.extend(message.extensions().map(|extension| field!(self, extension, extension.json_name())));
        fields.sort_by_key(|field| field.number);
        if fields.windows(2).any(|pair| pair[0].number == pair[1].number) {
            return Err(format!("two fields of {name} have the same number"));
        }
        if message.is_map_entry() && !is_entry(&fields) {
            return Err(format!("{name} is marked as a map's entry, but is not a key and a value"));
        }
        // A field's own name comes later, and so wins over another field's JSON name.
        let json_names = fields.iter().map(|field| field.json_name.clone()).zip(0..);
        let positions = json_names.chain(fields.iter().map(|field| field.name.clone()).zip(0..)).collect();
        let required = (0..fields.len()).filter(|position| fields[*position].shape == Shape::Required).collect();
        Ok(MessageType { name, fields, positions, required, well_known: well_known(message) })
    }

    fn kind(&self, kind: Kind, is_group: bool) -> Type {
        match kind {
            Kind::Double => Type::Double,
            Kind::Float => Type::Float,
            Kind::Int32 => Type::Int32,
            Kind::Int64 => Type::Int64,
            Kind::Uint32 => Type::Uint32,
            Kind::Uint64 => Type::Uint64,
            Kind::Sint32 => Type::Sint32,
            Kind::Sint64 => Type::Sint64,
            Kind::Fixed32 => Type::Fixed32,
            Kind::Fixed64 => Type::Fixed64,
            Kind::Sfixed32 => Type::Sfixed32,
            Kind::Sfixed64 => Type::Sfixed64,
            Kind::Bool => Type::Bool,
            Kind::String => Type::String,
            Kind::Bytes => Type::Bytes,
            Kind::Enum(symbols) => Type::Enum(self.enums[symbols.full_name()]),
            Kind::Message(message) if is_group => Type::Group(self.messages[message.full_name()]),
            Kind::Message(message) => Type::Message(self.messages[message.full_name()]),
        }
    }
}

fn is_entry(fields: &[Field]) -> bool {
    let [key, value] = fields else { return false };
    let cannot_be_key = matches!(
        key.kind,
        Type::Double | Type::Float | Type::Bytes | Type::Enum(_) | Type::Message(_) | Type::Group(_)
    );
    !(cannot_be_key || key.shape.is_repeated() || value.shape.is_repeated())
}

fn enumeration(symbols: EnumDescriptor) -> EnumType {
    let values = &symbols.enum_descriptor_proto().value;
    EnumType {
        name: symbols.full_name().into(),
        // Of several names for a number, the first is shown.
        names: values.iter().rev().map(|value| (value.number(), value.name().into())).collect(),
        numbers: values.iter().map(|value| (value.name().into(), value.number())).collect(),
    }
}

fn well_known(message: &MessageDescriptor) -> Option<WellKnown> {
    let kind = match message.full_name().strip_prefix("google.protobuf.")? {
        "Any" => WellKnown::Any,
        "Duration" => WellKnown::Duration,
        "FieldMask" => WellKnown::FieldMask,
        "Timestamp" => WellKnown::Timestamp,
        "Value" => WellKnown::Value,
        "Struct" | "ListValue" | "BoolValue" | "BytesValue" | "StringValue" | "DoubleValue" | "FloatValue"
        | "Int32Value" | "Int64Value" | "UInt32Value" | "UInt64Value" => WellKnown::Wrapper,
        _ => return None,
    };
    bundled::standard(message.parent_file().name()).map(|_| kind)
}
