//! The streams that a transformer declares.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use crate::invalid;

const MAX_STREAMS: usize = 1024;
const MAX_FIELDS: usize = 4096;
const MAX_NAME_BYTES: usize = 255;

/// A named stream of tuples that all have the same fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    name: String,
    fields: Vec<String>,
    key: Option<usize>,
    value: Option<usize>,
}

impl Stream {
    /// Describes a stream of at most 4,096 distinct fields. Each name has 1 to 255 bytes and no control character.
    pub fn new(name: impl Into<String>, fields: impl IntoIterator<Item = impl Into<String>>) -> anyhow::Result<Self> {
        let name = name.into();
        check_names("stream", [&*name])?;
        let fields: Vec<String> = fields.into_iter().map(Into::into).collect();
        if fields.len() > MAX_FIELDS {
            return Err(invalid!("stream `{name}` has {} fields, and the most is {MAX_FIELDS}", fields.len()));
        }
        check_names("field", fields.iter().map(String::as_str))
            .map_err(|error| invalid!("stream `{name}`: {error}"))?;
        let position = |wanted| fields.iter().position(|field| field == wanted);
        Ok(Self { key: position("key"), value: position("value"), name, fields })
    }

    /// Gathers the streams of one transformer: at most 1,024, with distinct names.
    pub fn declare(streams: impl IntoIterator<Item = Self>) -> anyhow::Result<Arc<[Self]>> {
        let streams: Arc<[Self]> = streams.into_iter().collect();
        if streams.len() > MAX_STREAMS {
            return Err(invalid!("{} streams are declared, and the most is {MAX_STREAMS}", streams.len()));
        }
        check_names("stream", streams.iter().map(Self::name))?;
        Ok(streams)
    }

    /// The usual declaration: the one stream `default`, with fields `key` and `value`.
    pub fn defaults() -> Arc<[Self]> {
        static DEFAULTS: LazyLock<Arc<[Stream]>> =
            LazyLock::new(|| Arc::new([Stream::new("default", ["key", "value"]).expect("the names are legal")]));
        Arc::clone(&DEFAULTS)
    }

    /// The stream's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The names of its fields, in the order of a tuple's values.
    pub fn fields(&self) -> &[String] {
        &self.fields
    }

    /// The position of the field named `key`.
    pub fn key_index(&self) -> Option<usize> {
        self.key
    }

    /// The position of the field named `value`.
    pub fn value_index(&self) -> Option<usize> {
        self.value
    }
}

fn check_names<'a>(kind: &str, names: impl IntoIterator<Item = &'a str>) -> anyhow::Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(invalid!("a {kind}'s name has {} bytes, and must have 1 to {MAX_NAME_BYTES}", name.len()));
        }
        if name.contains(char::is_control) {
            return Err(invalid!("the {kind} name {name:?} has a control character"));
        }
        if !seen.insert(name) {
            return Err(invalid!("{kind} `{name}` is declared twice"));
        }
    }
    Ok(())
}
