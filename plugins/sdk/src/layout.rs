//! The constants and primitives of the packed layout. Every number is little-endian.

pub(crate) const VERSION: u32 = 1;

/// Stands for the length of a key or value that is missing.
const ABSENT: u32 = u32::MAX;

/// Stands for a timestamp that is missing.
pub(crate) const NO_TIMESTAMP: i64 = i64::MIN;

/// The first byte of each item in an answer.
#[derive(Clone, Copy)]
pub(crate) enum Item {
    Done = 0,
    Tuple = 1,
    Headers = 2,
    Route = 3,
    Partition = 4,
    Timestamp = 5,
    Invalid = 6,
    Retry = 7,
    Hold = 8,
}

/// The type in the first byte of each value.
#[derive(Clone, Copy)]
pub(crate) enum Tag {
    Null = 0,
    False = 1,
    True = 2,
    Integer = 3,
    Float = 4,
    Text = 5,
    Bytes = 6,
    Json = 7,
}

/// Added to a tag whose content is the record's key.
pub(crate) const RECORD_KEY: u8 = 0x10;

/// Added to a tag whose content is the record's value.
pub(crate) const RECORD_VALUE: u8 = 0x20;

/// Reads from the front of the host's bytes, and panics if they end too soon.
#[derive(Clone, Debug)]
pub(crate) struct Input<'a>(pub(crate) &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub(crate) fn u32(&mut self) -> u32 {
        u32::from_le_bytes(self.array())
    }

    #[inline]
    pub(crate) fn i64(&mut self) -> i64 {
        i64::from_le_bytes(self.array())
    }

    #[inline]
    pub(crate) fn optional_blob(&mut self) -> Option<&'a [u8]> {
        let length = self.u32();
        (length != ABSENT).then(|| self.take(length as usize))
    }

    #[inline]
    pub(crate) fn blob(&mut self) -> &'a [u8] {
        self.optional_blob().unwrap_or_default()
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> [u8; N] {
        self.take(N).try_into().expect("`take` gives N bytes")
    }

    #[inline]
    fn take(&mut self, length: usize) -> &'a [u8] {
        self.0.split_off(..length).expect("the host sends whole batches")
    }
}

#[inline]
pub(crate) fn write_blob(answer: &mut Vec<u8>, bytes: Option<&[u8]>) {
    answer.extend_from_slice(&bytes.map_or(ABSENT, |bytes| bytes.len() as u32).to_le_bytes());
    answer.extend_from_slice(bytes.unwrap_or_default());
}

/// Writes a value's tag or an item's kind, and the number that follows it.
#[inline]
pub(crate) fn write_number(answer: &mut Vec<u8>, first: u8, number: [u8; 8]) {
    answer.push(first);
    answer.extend_from_slice(&number);
}

#[inline]
pub(crate) fn write_header(answer: &mut Vec<u8>, name: &str, value: Option<&[u8]>) {
    write_blob(answer, Some(name.as_bytes()));
    write_blob(answer, value);
}
