//! A Kafka sink's `encode`. It runs on a worker, so the sink finds its keys and values ready.

use std::ops::Range;
use std::sync::Arc;

use super::router::{Router, TOPIC_FORBIDDEN};
use crate::batch::{Records, Tuple, Tuples};
use crate::config::{self, SinkKind};
use crate::registry::{CodingError, Destination, Encoder, Part, Registry};
use crate::sink::encoded::{Encoded, Parts};
use crate::sink::fields::{key_of, value_of};
use crate::sink::routed::Address;
use crate::tenant::Tenant;
use crate::transform::BATCH_BYTES;

/// A schema's defaults can make a value far longer than its JSON, so a batch and a record each need a bound.
const MAX_BATCH_BYTES: usize = 4 * BATCH_BYTES;
const MAX_RECORD_BYTES: usize = 64 << 20;

/// One worker's encoders for one Kafka sink.
pub(crate) struct RecordEncoder {
    config: config::Sink,
    tenant: Option<Arc<Tenant>>,
    router: Router,
    key: Option<Encoder>,
    value: Option<Encoder>,
    /// Holds a part that has to be written out as text first.
    text: Vec<u8>,
}

/// The first record that was not encoded, by its index in the tuples' batch. It and the later ones must run again.
pub(crate) struct Cut {
    pub(crate) record: usize,
    /// What the record waits for, unless the batch was simply full.
    pub(crate) outage: Option<CodingError>,
}

/// The records as they were fetched, which know their schemas.
#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
    pub(crate) records: &'a Records,
    /// The index in `records` of the first record in the tuples' batch.
    pub(crate) start: usize,
}

impl RecordEncoder {
    /// Gives `None` for a sink that encodes nothing.
    pub(crate) fn new(config: &config::Sink, registry: &Arc<Registry>, tenant: Option<&Arc<Tenant>>) -> Option<Self> {
        let SinkKind::Kafka(kafka) = &config.kind else { return None };
        let key = kafka.encode.key.as_ref().map(|encoding| Encoder::new(registry, Part::Key, encoding));
        let value = kafka.encode.value.as_ref().map(|encoding| Encoder::new(registry, Part::Value, encoding));
        (key.is_some() || value.is_some()).then(|| Self {
            config: config.clone(),
            tenant: tenant.cloned(),
            router: Router::new(kafka, None),
            key,
            value,
            text: Vec::new(),
        })
    }

    pub(crate) fn encode(&mut self, tuples: &Tuples, sources: Sources<'_>) -> (Encoded, Option<Cut>) {
        self.key.iter_mut().chain(&mut self.value).for_each(Encoder::begin);
        let taken: Vec<bool> = tuples.streams().iter().map(|stream| self.config.takes(stream.name())).collect();
        let mut encoded = Encoded::with_capacity(tuples.bytes() / 2, tuples.len());
        let mut last_address = None;
        let mut has_topic = Ok(());
        let mut record_start = 0;
        let mut cut = None;
        for (index, tuple) in tuples.iter().enumerate() {
            let record = tuples.source(index);
            if tuple.ordinal() == 0 {
                record_start = encoded.buffer.len();
                if record_start > MAX_BATCH_BYTES {
                    cut = Some(Cut { record, outage: None });
                    break;
                }
            }
            let parts = if !taken[tuples.stream_index(index)] {
                Ok(Parts::NONE)
            } else if encoded.buffer.len() - record_start > MAX_RECORD_BYTES {
                Err(CodingError::invalid(format_args!("its tuples encode to over {} MiB", MAX_RECORD_BYTES >> 20)))
            } else {
                let address = Address::of(&tuple);
                if last_address.replace(address) != Some(address) {
                    has_topic = self.choose_topic(&tuple);
                }
                let source = (sources.records, sources.start + record);
                let out = &mut encoded.buffer;
                has_topic.clone().and_then(|()| self.encode_one(&tuple, tuples.is_verbatim(), source, out))
            };
            match parts {
                Ok(parts) => encoded.entries.push(Ok(parts)),
                Err(CodingError::Invalid(reason)) => encoded.entries.push(Err(reason)),
                Err(outage) => {
                    cut = Some(Cut { record, outage: Some(outage) });
                    break;
                }
            }
        }
        encoded.buffer.shrink_to_fit();
        (encoded, cut)
    }

    /// Makes the tuple's topic the router's last. A tenant must not register the subjects of one that it may not write.
    fn choose_topic(&mut self, tuple: &Tuple<'_>) -> Result<(), CodingError> {
        let topic = self.router.topic_of(tuple).map_err(CodingError::invalid)?;
        match self.tenant.as_ref().and_then(|tenant| tenant.forbids_writing(topic)) {
            Some(reason) if self.router.is_fixed() => Err(CodingError::unavailable(reason)),
            Some(_) => Err(CodingError::invalid(TOPIC_FORBIDDEN)),
            None => Ok(()),
        }
    }

    /// Encodes for the topic that was chosen last.
    fn encode_one(
        &mut self,
        tuple: &Tuple<'_>,
        verbatim: bool,
        (batch, index): (&Records, usize),
        out: &mut Vec<u8>,
    ) -> Result<Parts<Range<usize>>, CodingError> {
        let (topic, is_routed) = (self.router.last_topic(), self.router.uses_route());
        let to = Destination { source: batch.get(index), batch, topic, is_routed };
        let mut encode = |encoder: &mut Encoder, json: &[u8]| {
            let start = out.len();
            encoder.encode(json, &to, out).map(|()| start..out.len())
        };
        let mut parts = Parts::NONE;
        if let Some(encoder) = &mut self.key {
            parts.key = key_of(tuple, verbatim, &mut self.text).map(|json| encode(encoder, json)).transpose()?;
        }
        if let Some(encoder) = &mut self.value {
            parts.value = value_of(tuple, verbatim, &mut self.text).map(|json| encode(encoder, json)).transpose()?;
        }
        Ok(parts)
    }
}
