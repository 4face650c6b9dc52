//! One record of a batch, read in place.

use super::header::BatchHeader;
use super::varint;

/// A record, borrowed from its batch.
#[derive(Clone, Debug)]
pub struct Record<'a> {
    /// Its offset.
    pub offset: i64,
    /// Milliseconds since the Unix epoch.
    pub timestamp: Option<i64>,
    /// Its key.
    pub key: Option<&'a [u8]>,
    /// Its value. `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    /// Its headers.
    pub headers: Headers<'a>,
}

/// A header's name and value.
pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

/// Iterates over a record's headers.
#[derive(Clone, Debug)]
pub struct Headers<'a>(&'a [u8]);

impl<'a> Record<'a> {
    /// Reads what follows a record's length. It gives `None` unless `body` is exactly one record.
    #[inline(always)]
    pub(super) fn read(mut body: &'a [u8], batch: &BatchHeader) -> Option<Self> {
        let _attributes = body.split_off_first()?;
        let created = batch.base_timestamp.wrapping_add(varint::take(&mut body)?);
        let timestamp = if batch.has_log_append_time() { batch.max_timestamp } else { created };
        let offset_delta = varint::take(&mut body)?;
        let key = varint::take_bytes(&mut body)?;
        let value = varint::take_bytes(&mut body)?;
        let count = usize::try_from(varint::take(&mut body)?).ok()?;
        let headers = Headers(body);
        let mut unread = headers.clone();
        for _ in 0..count {
            unread.next()?;
        }
        let is_whole = unread.0.is_empty() && (0..=batch.last_offset_delta.into()).contains(&offset_delta);
        is_whole.then(|| Self {
            offset: batch.base_offset + offset_delta,
            timestamp: Some(timestamp).filter(|&time| time >= 0),
            key,
            value,
            headers,
        })
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    #[inline]
    fn next(&mut self) -> Option<Header<'a>> {
        if self.0.is_empty() {
            return None;
        }
        Some((varint::take_bytes(&mut self.0)??, varint::take_bytes(&mut self.0)?))
    }
}
