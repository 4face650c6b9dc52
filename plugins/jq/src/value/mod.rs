//! The values that programs work on.
//!
//! They stand in for jaq-json's, which allocate for each string, print `4 / 2` as `2.0`, reorder an object on `del`,
//! can be other than JSON, and are quoted in errors.

mod jaq;
mod number;
mod operators;
mod paths;
mod read;
mod text;
mod write;

use std::cmp::Ordering;
use std::fmt;
use std::rc::Rc;

pub(crate) use number::Number;
pub(crate) use text::Text;

/// An object's members, in the order in which they were added.
pub(crate) type Members = indexmap::IndexMap<Text, Value, foldhash::fast::FixedState>;

/// An error that a program can catch.
pub(crate) type Error = jaq_core::Error<Value>;
pub(crate) type Result<T = Value> = std::result::Result<T, Error>;

#[derive(Clone, Default)]
pub(crate) enum Value {
    #[default]
    Null,
    Boolean(bool),
    Number(Number),
    String(Text),
    Array(Rc<Vec<Value>>),
    Object(Rc<Members>),
    /// What the function `tombstone` gives. It is not null, so that nothing but that function deletes a row.
    Tombstone,
}

impl Value {
    pub(crate) fn string(text: impl Into<String>) -> Self {
        Self::String(Text::new(text))
    }

    pub(crate) fn object(members: impl IntoIterator<Item = (impl Into<String>, Self)>) -> Self {
        Self::Object(Rc::new(members.into_iter().map(|(name, value)| (Text::new(name), value)).collect()))
    }

    /// What jq's `type` gives.
    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
            Self::Tombstone => "tombstone",
        }
    }

    pub(crate) fn as_text(&self) -> Result<&Text> {
        match self {
            Self::String(text) => Ok(text),
            _ => Err(self.is_not("a string")),
        }
    }

    pub(crate) fn as_float(&self) -> Result<f64> {
        match self {
            Self::Number(number) => Ok(number.to_float()),
            _ => Err(self.is_not("a number")),
        }
    }

    pub(crate) fn as_items(&self) -> Result<&[Self]> {
        match self {
            Self::Array(items) => Ok(items),
            _ => Err(self.is_not("an array")),
        }
    }

    /// A string's content, or any other value's JSON.
    pub(crate) fn into_text(self) -> Result<Text> {
        match self {
            Self::String(text) => Ok(text),
            _ => self.to_json().map(Text::new),
        }
    }

    /// The error for finding this value where `wanted` is needed.
    pub(crate) fn is_not(&self, wanted: &'static str) -> Error {
        Error::typ(self.clone(), wanted)
    }

    /// Where its type comes in jq's order.
    fn rank(&self) -> u8 {
        match self {
            Self::Tombstone => 0,
            Self::Null => 1,
            Self::Boolean(_) => 2,
            Self::Number(_) => 3,
            Self::String(_) => 4,
            Self::Array(_) => 5,
            Self::Object(_) => 6,
        }
    }
}

/// jaq words its errors with this, so it shows a value's type and never what a record holds.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::String(text) if text.is_from_program() => write!(f, "\"{}\"", &**text),
            Self::Array(_) | Self::Object(_) => write!(f, "an {}", self.type_name()),
            _ => write!(f, "a {}", self.type_name()),
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(left), Self::Number(right)) => left.compare(right).is_eq() && !left.is_nan(),
            (Self::String(left), Self::String(right)) => left == right,
            (Self::Array(left), Self::Array(right)) => left == right,
            (Self::Object(left), Self::Object(right)) => left == right,
            _ => self.cmp(other).is_eq(),
        }
    }
}

impl Eq for Value {}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Boolean(left), Self::Boolean(right)) => left.cmp(right),
            (Self::Number(left), Self::Number(right)) => left.compare(right),
            (Self::String(left), Self::String(right)) => left.as_bytes().cmp(right.as_bytes()),
            (Self::Array(left), Self::Array(right)) => left.cmp(right),
            (Self::Object(left), Self::Object(right)) => sorted(left).cmp(&sorted(right)),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

/// Objects are ordered by their sorted names, and then by the values of those.
fn sorted(members: &Members) -> (Vec<&str>, Vec<&Value>) {
    let mut members: Vec<_> = members.iter().map(|(name, value)| (&**name, value)).collect();
    members.sort_unstable_by_key(|(name, _)| *name);
    members.into_iter().unzip()
}

impl From<bool> for Value {
    fn from(boolean: bool) -> Self {
        Self::Boolean(boolean)
    }
}

impl From<i64> for Value {
    fn from(integer: i64) -> Self {
        Self::Number(Number::Integer(integer))
    }
}

impl From<isize> for Value {
    fn from(integer: isize) -> Self {
        Self::from(integer as i64)
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::from(count as i64)
    }
}

impl From<f64> for Value {
    fn from(float: f64) -> Self {
        Self::Number(Number::Float(float))
    }
}

impl FromIterator<Self> for Value {
    fn from_iter<T: IntoIterator<Item = Self>>(items: T) -> Self {
        Self::Array(Rc::new(items.into_iter().collect()))
    }
}
