//! Records whose keys or values are framed, as records of JSON.

use std::sync::Arc;

use super::frame::FrameReader;
use super::{CodingError, Part, Registry};
use crate::batch::{Record, Records};
use crate::config::{Decode, SchemaRegistry};
use crate::transform::TransformError;

/// Decodes records outside a running pipeline, as `[source] decode` does within one.
pub struct Decoder {
    registry: Arc<Registry>,
    parts: Decode,
}

/// One thread's decoder.
pub(crate) struct RecordDecoder {
    key: Option<PartDecoder>,
    value: Option<PartDecoder>,
}

struct PartDecoder {
    frames: FrameReader,
    json: Vec<u8>,
}

impl Decoder {
    /// Decodes these `parts` with the schemas of `registry`, which is not asked yet.
    pub fn new(registry: &SchemaRegistry, parts: Decode) -> anyhow::Result<Self> {
        Ok(Self { registry: Registry::with_patience(registry, 2 * registry.timeout)?, parts })
    }

    /// Whether a part of `record` that this decodes names a schema.
    pub fn is_framed(&self, record: &Record<'_>) -> bool {
        (self.parts.key && Part::Key.is_framed(record)) || (self.parts.value && Part::Value.is_framed(record))
    }

    /// All the records, or the first one's error. This blocks, and gives `Hold` if the registry is unavailable.
    pub fn decode(&self, records: &Records) -> Result<Records, TransformError> {
        let mut decoder = RecordDecoder::new(&self.registry, self.parts);
        let mut decoded = Records::with_capacity(records.partition().clone(), records.len(), 0);
        match records.iter().try_for_each(|record| decoder.decode(&record, &mut decoded)) {
            Ok(()) => Ok(decoded),
            Err(CodingError::Invalid(reason)) => Err(TransformError::Invalid(reason.to_string())),
            Err(outage) => Err(TransformError::Hold(format!("the schema registry is unavailable: {outage}"))),
        }
    }
}

impl RecordDecoder {
    pub(crate) fn new(registry: &Arc<Registry>, parts: Decode) -> Self {
        let decoder = |part| PartDecoder { frames: FrameReader::new(registry.clone(), part), json: Vec::new() };
        Self { key: parts.key.then(|| decoder(Part::Key)), value: parts.value.then(|| decoder(Part::Value)) }
    }

    /// Adds the record to `decoded`, without the headers that name the schemas of the parts that are now JSON.
    pub(crate) fn decode(&mut self, record: &Record<'_>, decoded: &mut Records) -> Result<(), CodingError> {
        let (decodes_key, decodes_value) = (self.key.is_some(), self.value.is_some());
        let key = self.key.as_mut().map_or(Ok(record.key), |key| key.decode(record))?;
        let value = self.value.as_mut().map_or(Ok(record.value), |value| value.decode(record))?;
        let headers = record.headers.iter().filter(|header| match Part::of_header(header.name) {
            Some(Part::Key) => !decodes_key,
            Some(Part::Value) => !decodes_value,
            None => true,
        });
        decoded.push(record.offset, record.timestamp, key, value, headers);
        Ok(())
    }
}

impl PartDecoder {
    fn decode(&mut self, record: &Record<'_>) -> Result<Option<&[u8]>, CodingError> {
        let part = self.frames.part;
        let framed = self.frames.read(record).map_err(|error| error.doing(format_args!("cannot decode the {part}")))?;
        let Some((schema, payload)) = framed else { return Ok(None) };
        self.json.clear();
        schema.codec.decode(payload, &mut self.json).map_err(|error| {
            CodingError::invalid(format_args!("cannot decode the {part} with schema {}: {error}", schema.id))
        })?;
        Ok(Some(&self.json))
    }
}
