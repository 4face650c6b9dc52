//! Makes samples what the stages of a pipeline that decodes are given, whether they are framed or JSON already.

use anyhow::anyhow;
use serde::de::IgnoredAny;
use serde_json::json;
use spouthost::batch::{Record, Records};
use spouthost::config::{Decode, SchemaRegistry};
use spouthost::invalid;
use spouthost::registry::Decoder;
use spouthost::transform::{DefaultTransformer, Deserializer, TransformError};

/// Has a decoder for each part, as one part of a sample may be framed while the other is not.
pub(super) struct SampleDecoder {
    key: Option<Decoder>,
    value: Option<Decoder>,
}

/// What a sample's key or value holds.
#[derive(PartialEq)]
enum Form {
    Framed,
    /// This includes null.
    Json,
    Other,
}

impl SampleDecoder {
    /// The registry is not called until a sample needs it.
    pub(super) fn new(registry: Option<&SchemaRegistry>, parts: Decode) -> anyhow::Result<Self> {
        let missing = || invalid!("decoding needs a schema registry: name it with --schema-registry URL");
        let decoder = |part| Decoder::new(registry.ok_or_else(missing)?, part);
        Ok(Self {
            key: parts.key.then(|| decoder(Decode::new(true, false))).transpose()?,
            value: parts.value.then(|| decoder(Decode::new(false, true))).transpose()?,
        })
    }

    pub(super) fn is_idle(&self) -> bool {
        self.key.is_none() && self.value.is_none()
    }

    /// Shows decoded parts as a pipeline with no stage does.
    pub(super) fn default_transformer(&self) -> DefaultTransformer {
        let form = |part: &Option<Decoder>| if part.is_some() { Deserializer::Json } else { Deserializer::ByteArray };
        DefaultTransformer::new(form(&self.key), form(&self.value))
    }

    /// Decodes a batch of one record in place, or returns why the record is invalid. It fails if the registry does.
    pub(super) fn decode(&self, sample: &mut Records) -> anyhow::Result<Option<TransformError>> {
        let record = sample.get(0);
        let mut key_form = Form::of(&record, record.key, self.key.as_ref());
        let value_form = Form::of(&record, record.value, self.value.as_ref());
        if self.key.is_some()
            && key_form == Form::Other
            && let Some(quoted) = with_quoted_key(sample)
        {
            (*sample, key_form) = (quoted, Form::Json);
        }
        for (decoder, form) in [(&self.key, key_form), (&self.value, value_form)] {
            match decoder.as_ref().filter(|_| form != Form::Json).map(|decoder| decoder.decode(sample)) {
                None => {}
                Some(Ok(decoded)) => *sample = decoded,
                Some(Err(error @ TransformError::Invalid(_))) => return Ok(Some(error)),
                Some(Err(error)) => return Err(anyhow!("cannot decode the samples: {error}")),
            }
        }
        Ok(None)
    }
}

impl Form {
    fn of(record: &Record<'_>, part: Option<&[u8]>, decoder: Option<&Decoder>) -> Self {
        match part {
            None => Self::Json,
            Some(_) if decoder.is_some_and(|decoder| decoder.is_framed(record)) => Self::Framed,
            Some(bytes) if serde_json::from_slice::<IgnoredAny>(bytes).is_ok() => Self::Json,
            Some(_) => Self::Other,
        }
    }
}

/// A decoded key that is a string has its quotes, which a sample's `"key":"ada"` leaves out.
fn with_quoted_key(sample: &Records) -> Option<Records> {
    let record = sample.get(0);
    let key = json!(str::from_utf8(record.key?).ok()?).to_string();
    let mut quoted = Records::with_capacity(sample.partition().clone(), 1, 0);
    quoted.push(record.offset, record.timestamp, Some(key.as_bytes()), record.value, record.headers);
    Some(quoted)
}
