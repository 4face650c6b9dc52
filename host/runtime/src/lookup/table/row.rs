//! A record of a table's topic, as the table holds it.

use std::borrow::Cow;

use crate::batch::{Record, Records};
use crate::registry::{CodingError, RecordDecoder};
use crate::transform::context::Found;

/// The first byte of a row says whether the rest is its value, or why it has none.
const VALUE: u8 = 0;
const UNDECODED: u8 = 1;

pub(super) struct Row {
    pub(super) key: Vec<u8>,
    /// A tombstone has none.
    pub(super) value: Option<Vec<u8>>,
}

/// The key and the value are decoded apart, so that a bad value still takes the place of the one before it.
pub(super) struct RowReader {
    pub(super) key: Option<RecordDecoder>,
    pub(super) value: Option<RecordDecoder>,
}

impl RowReader {
    /// The error is `Invalid` if the record has no usable key.
    pub(super) fn read(&mut self, record: &Record<'_>, records: &Records) -> Result<Row, CodingError> {
        let decode = |decoder: &mut RecordDecoder| {
            let mut decoded = Records::with_capacity(records.partition().clone(), 1, 0);
            decoder.decode(record, &mut decoded).map(|()| decoded)
        };
        let with_key = self.key.as_mut().map(decode).transpose()?;
        let key = with_key.as_ref().map_or(record.key, |decoded| decoded.get(0).key);
        let key = text_of(key.ok_or_else(|| CodingError::invalid("it has no key"))?).into();
        let row = |value: Option<&[u8]>| value.map(|value| [&[VALUE], value].concat());
        let value = match self.value.as_mut().map(decode) {
            None => row(record.value),
            Some(Ok(decoded)) => row(decoded.get(0).value),
            Some(Err(CodingError::Invalid(why))) => {
                let why = format!("its row, at {} offset {}, is unusable: {why}", records.partition(), record.offset);
                Some([&[UNDECODED], why.as_bytes()].concat())
            }
            Some(Err(outage)) => return Err(outage),
        };
        Ok(Row { key, value })
    }
}

pub(super) fn found(row: Option<Vec<u8>>) -> Found {
    match row.as_deref() {
        Some([VALUE, value @ ..]) => Found::Row(value.into()),
        Some([_, why @ ..]) => Found::Invalid(String::from_utf8_lossy(why).into()),
        _ => Found::Missing,
    }
}

/// A key that is a JSON string stands for its text, as a field does.
fn text_of(key: &[u8]) -> Cow<'_, [u8]> {
    let text = key.starts_with(b"\"").then(|| serde_json::from_slice::<String>(key).ok()).flatten();
    text.map_or(key.into(), |text| text.into_bytes().into())
}
