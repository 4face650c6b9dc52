//! The types of a parsed schema.

use std::collections::HashMap;
use std::fmt;
use std::sync::OnceLock;

use serde_json::Value;

use super::decimal::Decimal;
use super::temporal::Temporal;
use crate::json::Kind;

pub(super) type NodeId = usize;

/// The members of a duration, in the order of its bytes.
pub(super) const DURATION_PARTS: [&str; 3] = ["months", "days", "milliseconds"];

pub(super) enum Node {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(Fixed),
    Enum(Box<Enum>),
    Array(NodeId),
    Map(NodeId),
    Record(Box<Record>),
    Union(Vec<Branch>),
    Temporal(&'static Temporal),
    /// A decimal in a `fixed`, or else in `bytes`.
    Decimal(Decimal, Option<Fixed>),
    /// A UUID in a `fixed`, or else in a `string`.
    Uuid(Option<Fixed>),
    Duration(Fixed),
}

pub(super) struct Fixed {
    pub(super) name: String,
    pub(super) size: usize,
}

pub(super) struct Enum {
    pub(super) name: String,
    pub(super) symbols: Vec<String>,
    pub(super) positions: HashMap<String, usize>,
}

pub(super) struct Record {
    pub(super) name: String,
    pub(super) fields: Vec<Field>,
    pub(super) positions: HashMap<String, usize>,
}

pub(super) struct Field {
    pub(super) name: String,
    /// The name as JSON, with its colon.
    pub(super) label: Box<[u8]>,
    pub(super) node: NodeId,
    pub(super) default: Option<Value>,
    /// The bytes that stand in for a missing member, worked out when they are first needed.
    pub(super) filler: OnceLock<Option<Vec<u8>>>,
}

pub(super) struct Branch {
    pub(super) node: NodeId,
    pub(super) tag: String,
    pub(super) tagged: Tagged,
}

/// When a branch's value is shown as `{"tag": value}`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tagged {
    Never,
    /// Only when it is not of its usual kind, as NaN is not a number.
    IfUnusual,
    Always,
}

impl Node {
    /// What the type's values are in JSON. A union has no kind of its own.
    pub(super) fn usual_kind(&self) -> Option<Kind> {
        Some(match self {
            Self::Null => Kind::Null,
            Self::Boolean => Kind::Boolean,
            Self::Int | Self::Long | Self::Float | Self::Double => Kind::Number,
            Self::Bytes | Self::String | Self::Fixed(_) | Self::Enum(_) => Kind::String,
            Self::Temporal(_) | Self::Decimal(..) | Self::Uuid(_) => Kind::String,
            Self::Array(_) => Kind::Array,
            Self::Map(_) | Self::Record(_) | Self::Duration(_) => Kind::Object,
            Self::Union(_) => return None,
        })
    }

    /// The kind of those values that the usual kind cannot show.
    pub(super) fn unusual_kind(&self) -> Option<Kind> {
        match self {
            Self::Float | Self::Double => Some(Kind::String),
            Self::Temporal(_) => Some(Kind::Number),
            _ => None,
        }
    }

    /// The kind that is taken on writing besides the usual one.
    pub(super) fn tolerated_kind(&self) -> Option<Kind> {
        match self {
            Self::Int | Self::Long => Some(Kind::String),
            Self::Decimal(..) => Some(Kind::Number),
            _ => self.unusual_kind(),
        }
    }

    /// The name that Avro's own JSON encoding gives the type in a union.
    pub(super) fn tag(&self) -> &str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes | Self::Decimal(_, None) => "bytes",
            Self::String | Self::Uuid(None) => "string",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Union(_) => "union",
            Self::Temporal(temporal) => temporal.base,
            Self::Enum(symbols) => &symbols.name,
            Self::Record(record) => &record.name,
            Self::Fixed(fixed) | Self::Duration(fixed) => &fixed.name,
            Self::Decimal(_, Some(fixed)) | Self::Uuid(Some(fixed)) => &fixed.name,
        }
    }

    /// Whether a schema that is only this type has no length before its bytes, as Confluent's serializers write it.
    pub(super) fn is_raw_at_the_top(&self) -> bool {
        matches!(self, Self::Bytes | Self::Decimal(_, None))
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(fixed) => write!(f, "fixed({})", fixed.size),
            Self::Enum(symbols) => write!(f, "enum {}", symbols.name),
            Self::Record(record) => write!(f, "record {}", record.name),
            Self::Temporal(temporal) => f.write_str(temporal.name),
            Self::Decimal(decimal, _) => decimal.fmt(f),
            Self::Uuid(_) => f.write_str("uuid"),
            Self::Duration(_) => f.write_str("duration"),
            _ => f.write_str(self.tag()),
        }
    }
}

/// Names a type for an error, and a union by its branches.
pub(super) fn describe(nodes: &[Node], node: &Node) -> String {
    const SHOWN_BRANCHES: usize = 8;
    let Node::Union(branches) = node else { return node.to_string() };
    let mut names: Vec<_> = branches.iter().take(SHOWN_BRANCHES).map(|branch| nodes[branch.node].to_string()).collect();
    match branches.len() {
        0 => names.push("an empty union".into()),
        1..=SHOWN_BRANCHES => {}
        count => names.push(format!("{} more", count - SHOWN_BRANCHES)),
    }
    names.join(" or ")
}
