//! Records, as tests write and read them.

use std::fmt;

use rdkafka::message::{BorrowedMessage, Headers, Message};

/// A Kafka record. Build one to produce with [`Record::new`], or `"text".into()`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Record {
    /// Where it was read, or is to be written (partition 0 unless told).
    pub partition: i32,
    /// Where it was read.
    pub offset: i64,
    /// Milliseconds since the Unix epoch. `None` lets the producer read the clock.
    pub timestamp: Option<i64>,
    /// `None` is null.
    pub key: Option<Vec<u8>>,
    /// `None` is a tombstone.
    pub value: Option<Vec<u8>>,
    /// Names and values, in order.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    /// A record with this value and no key.
    pub fn new(value: impl AsRef<[u8]>) -> Record {
        Record { value: Some(value.as_ref().to_vec()), ..Record::default() }
    }

    /// A record with a null value.
    pub fn tombstone() -> Record {
        Record::default()
    }

    /// Sets the key.
    pub fn key(self, key: impl AsRef<[u8]>) -> Record {
        Record { key: Some(key.as_ref().to_vec()), ..self }
    }

    /// Sets the partition.
    pub fn partition(self, partition: i32) -> Record {
        Record { partition, ..self }
    }

    /// Sets the timestamp.
    pub fn timestamp(self, millis: i64) -> Record {
        Record { timestamp: Some(millis), ..self }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Record {
        self.headers.push((name.into(), Some(value.as_ref().to_vec())));
        self
    }

    /// Adds a header with a null value.
    pub fn null_header(mut self, name: &str) -> Record {
        self.headers.push((name.into(), None));
        self
    }

    /// The value, which must be text.
    #[track_caller]
    pub fn text(&self) -> &str {
        str::from_utf8(self.value.as_deref().expect("a value")).expect("a value that is text")
    }

    /// The key, which must be text.
    #[track_caller]
    pub fn key_text(&self) -> &str {
        str::from_utf8(self.key.as_deref().expect("a key")).expect("a key that is text")
    }

    /// The value of the last header of this name, if there is one and it is text.
    pub fn header_text(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().rfind(|(each, _)| each == name)?;
        str::from_utf8(value.as_deref()?).ok()
    }
}

/// The number that each value starts with, sorted: what [`Topic::fill`](crate::Topic::fill) wrote, if all went well.
pub fn numbers(values: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<u64> {
    let number = |value: &str| value.split(' ').next().and_then(|word| word.parse().ok()).expect("a number");
    let mut numbers: Vec<u64> = values.into_iter().map(|value| number(value.as_ref())).collect();
    numbers.sort_unstable();
    numbers
}

impl From<&str> for Record {
    fn from(value: &str) -> Record {
        Record::new(value)
    }
}

impl From<String> for Record {
    fn from(value: String) -> Record {
        Record::new(value)
    }
}

impl From<&BorrowedMessage<'_>> for Record {
    fn from(message: &BorrowedMessage<'_>) -> Record {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Record {
            partition: message.partition(),
            offset: message.offset(),
            timestamp: message.timestamp().to_millis(),
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            headers: headers.map(|header| (header.key.into(), header.value.map(Vec::from))).collect(),
        }
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |bytes: &Option<Vec<u8>>| match bytes {
            Some(bytes) if bytes.len() > 200 => format!("({} bytes)", bytes.len()),
            Some(bytes) => format!("'{}'", bytes.escape_ascii()),
            None => "null".into(),
        };
        write!(f, "{}@{} {}={}", self.partition, self.offset, show(&self.key), show(&self.value))?;
        self.headers.iter().try_for_each(|(name, value)| write!(f, " {name}:{}", show(value)))
    }
}
