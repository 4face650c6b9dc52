//! The transformer of a pipeline that has no plugin.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::{Stage, TransformError, Transformed, Transformer, transform_each};
use crate::batch::{Emitter, Record, Records, Value};

/// Emits each record's `key` and `value` on the stream `default`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DefaultTransformer {
    /// How keys are read.
    pub key: Deserializer,
    /// How values are read.
    pub value: Deserializer,
}

/// Reads a key or value as the Java client's deserializer of the same name does. Null stays null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deserializer {
    /// The bytes as they are.
    #[default]
    ByteArray,
    /// UTF-8, with replacement characters for what is not.
    String,
    /// A big-endian integer of 8 bytes.
    Long,
    /// A big-endian integer of 4 bytes.
    Integer,
    /// A big-endian float of 8 bytes.
    Double,
    /// One JSON document, which is what `decode` makes.
    Json,
}

impl DefaultTransformer {
    /// Reads keys and values with these deserializers.
    pub fn new(key: Deserializer, value: Deserializer) -> Self {
        Self { key, value }
    }
}

impl Transformer for DefaultTransformer {
    fn transform(&mut self, record: Record<'_>, out: &mut Emitter<'_>) -> Result<(), TransformError> {
        let mut key_text = Cow::default();
        let mut value_text = Cow::default();
        let key = self.key.read("key", record.key, &mut key_text)?;
        let value = self.value.read("value", record.value, &mut value_text)?;
        out.emit("default", [key, value]);
        Ok(())
    }

    fn fresh(&self) -> anyhow::Result<Box<dyn Transformer>> {
        Ok(Box::new(*self))
    }

    fn stage(&self) -> Arc<Stage> {
        Arc::new(Stage::new("default", None))
    }

    fn transform_batch(
        &mut self,
        records: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
    ) -> anyhow::Result<Transformed> {
        let mut transformed = transform_each(self, records, range, attempt);
        transformed.tuples.mark_verbatim();
        Ok(transformed)
    }
}

impl Deserializer {
    /// `text` keeps a string alive, for the rare one that had to be repaired.
    fn read<'r: 't, 't>(
        self,
        part: &str,
        bytes: Option<&'r [u8]>,
        text: &'t mut Cow<'r, str>,
    ) -> Result<Value<'t>, TransformError> {
        let Some(bytes) = bytes else { return Ok(Value::Null) };
        Ok(match self {
            Self::ByteArray => Value::Bytes(bytes),
            Self::String => {
                *text = String::from_utf8_lossy(bytes);
                Value::Text(text)
            }
            Self::Json => {
                let not_text = |_| TransformError::Invalid(format!("the {part} is not JSON, as it is not UTF-8"));
                Value::Json(str::from_utf8(bytes).map_err(not_text)?)
            }
            Self::Long => Value::Integer(i64::from_be_bytes(self.exactly(part, bytes)?)),
            Self::Integer => Value::Integer(i32::from_be_bytes(self.exactly(part, bytes)?).into()),
            Self::Double => Value::Float(f64::from_be_bytes(self.exactly(part, bytes)?)),
        })
    }

    fn exactly<const N: usize>(self, part: &str, bytes: &[u8]) -> Result<[u8; N], TransformError> {
        bytes.try_into().map_err(|_| {
            let length = bytes.len();
            let cause = likely_cause(bytes);
            TransformError::Invalid(format!("the {part} has {length} bytes, but {self:?}Deserializer needs {N}{cause}"))
        })
    }
}

/// Why `bytes` are not a number, where their shape shows it. Eight bytes are a long, which often starts with zeros too.
fn likely_cause(bytes: &[u8]) -> &'static str {
    match bytes {
        [0, _, _, _, _, _, ..] if bytes.len() != 8 => {
            ": it starts as a schema registry's prefix does; set `decode`, or use ByteArray"
        }
        [b'{' | b'[' | b'"', ..] | [0xef, 0xbb, 0xbf, ..] => ": it looks like text; use String",
        _ => "",
    }
}
