//! The values that configure a plugin.

/// One of a plugin's settings.
#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    /// No value.
    Null,
    /// True or false.
    Boolean(bool),
    /// A whole number.
    Integer(i64),
    /// A float.
    Float(f64),
    /// Text.
    Text(String),
    /// Any bytes, such as a file's.
    Bytes(Vec<u8>),
    /// One JSON document, as a table or an array becomes.
    Json(String),
}
