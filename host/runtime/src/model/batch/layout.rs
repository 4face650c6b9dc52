//! The constants and primitives of the packed layout. Every number is little-endian.

/// What a plugin that speaks this layout returns from `layout-version`.
pub(crate) const LAYOUT_VERSION: u32 = 1;

/// Stands for the length of a key or value that is missing.
pub(super) const ABSENT: u32 = u32::MAX;

/// Stands for a timestamp that is missing.
pub(super) const NO_TIMESTAMP: i64 = i64::MIN;

/// The first byte of each item in an answer.
pub(super) mod item {
    pub(crate) const DONE: u8 = 0;
    pub(crate) const TUPLE: u8 = 1;
    pub(crate) const HEADERS: u8 = 2;
    pub(crate) const ROUTE: u8 = 3;
    pub(crate) const PARTITION: u8 = 4;
    pub(crate) const TIMESTAMP: u8 = 5;
    pub(crate) const INVALID: u8 = 6;
    pub(crate) const RETRY: u8 = 7;
    pub(crate) const HOLD: u8 = 8;
}

/// The first byte of each value: its type, and for the last three types, where its content is.
pub(super) mod tag {
    pub(crate) const NULL: u8 = 0;
    pub(crate) const FALSE: u8 = 1;
    pub(crate) const TRUE: u8 = 2;
    pub(crate) const INTEGER: u8 = 3;
    pub(crate) const FLOAT: u8 = 4;
    pub(crate) const TEXT: u8 = 5;
    pub(crate) const BYTES: u8 = 6;
    pub(crate) const JSON: u8 = 7;

    pub(crate) const TYPE_MASK: u8 = 0x0f;
    pub(crate) const INLINE: u8 = 0x00;
    pub(crate) const RECORD_KEY: u8 = 0x10;
    pub(crate) const RECORD_VALUE: u8 = 0x20;
}

/// Reads from the front of some bytes. Each method gives `None` if they end too soon.
#[derive(Clone, Copy, Debug)]
pub(super) struct LayoutReader<'a>(pub(super) &'a [u8]);

impl<'a> LayoutReader<'a> {
    pub(super) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*head)
    }

    pub(super) fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub(super) fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub(super) fn i64(&mut self) -> Option<i64> {
        self.array().map(i64::from_le_bytes)
    }

    pub(super) fn blob(&mut self) -> Option<&'a [u8]> {
        self.optional_blob()?
    }

    pub(super) fn optional_blob(&mut self) -> Option<Option<&'a [u8]>> {
        match u32::from_le_bytes(self.array()?) {
            ABSENT => Some(None),
            length => self.0.split_off(..length as usize).map(Some),
        }
    }
}

#[inline]
pub(super) fn put_blob(buffer: &mut Vec<u8>, bytes: &[u8]) {
    buffer.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
    buffer.extend_from_slice(bytes);
}

#[inline(always)]
pub(super) fn put_optional_blob(buffer: &mut Vec<u8>, bytes: Option<&[u8]>) {
    match bytes {
        Some(bytes) => put_blob(buffer, bytes),
        None => buffer.extend_from_slice(&ABSENT.to_le_bytes()),
    }
}

/// Writes headers as one blob, whose length is filled in afterwards.
#[inline(always)]
pub(super) fn put_headers<'h>(buffer: &mut Vec<u8>, headers: impl IntoIterator<Item = super::Header<'h>>) {
    buffer.extend_from_slice(&[0; 4]);
    let start = buffer.len();
    for header in headers {
        put_blob(buffer, header.name);
        put_optional_blob(buffer, header.value);
    }
    let length = (buffer.len() - start) as u32;
    buffer[start - 4..start].copy_from_slice(&length.to_le_bytes());
}
