//! What a transformer is given.

use std::borrow::Cow;

use crate::layout::Input;

/// One Kafka record.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The topic that it was read from.
    pub topic: &'a str,
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
    /// Milliseconds since the Unix epoch.
    pub timestamp: Option<i64>,
    /// Its key.
    pub key: Option<&'a [u8]>,
    /// Its value. `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    /// Which attempt at the record this is, from 1.
    pub attempt: u32,
    pub(crate) headers: &'a [u8],
}

/// One header of a record or tuple.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// The name, which may repeat. One that is not UTF-8 in Kafka arrives with replacement characters.
    pub name: Cow<'a, str>,
    /// The value. A missing one differs from an empty one.
    pub value: Option<&'a [u8]>,
}

/// Iterates over a record's headers.
#[derive(Clone, Debug)]
pub struct Headers<'a>(Input<'a>);

impl<'a> Record<'a> {
    /// Its headers, in order.
    pub fn headers(&self) -> Headers<'a> {
        Headers(Input(self.headers))
    }

    /// The value of the last header called `name`, unless there is no such header or it has no value.
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.headers().filter(|header| header.name == name).last()?.value
    }
}

impl<'a> Header<'a> {
    /// A header that has a value.
    pub fn new(name: &'a str, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { name: name.into(), value: Some(value.as_ref()) }
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    fn next(&mut self) -> Option<Header<'a>> {
        let input = &mut self.0;
        (!input.0.is_empty())
            .then(|| Header { name: String::from_utf8_lossy(input.blob()), value: input.optional_blob() })
    }
}
