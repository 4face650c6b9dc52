//! The work that a worker does for a sink, so that it counts against the tenant and stays off the driver's thread.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::encoded::{Encoded, Label, Parts, append};
use super::fields::hash_of_key;
use super::item::{Item, ItemEncoder};
use super::kafka::{Cut, RecordEncoder, Sources};
use super::{http, postgres};
use crate::batch::Tuples;
use crate::config::{self, SinkKind};
use crate::registry::Registry;
use crate::tenant::Tenant;

/// One worker's encoder for one sink.
pub(crate) struct SinkEncoder(Kind);

enum Kind {
    Records(Box<RecordEncoder>),
    Items(Box<config::Sink>, Box<dyn ItemEncoder>),
}

impl SinkEncoder {
    /// Gives `None` for a sink that takes its tuples as they are.
    pub(crate) fn new(
        sink: &config::Sink,
        registry: Option<&Arc<Registry>>,
        tenant: Option<&Arc<Tenant>>,
    ) -> Option<Self> {
        let items: Box<dyn ItemEncoder> = match &sink.kind {
            SinkKind::Http(config) if config.batch.is_some() => Box::new(http::Elements::new(config)),
            SinkKind::Postgres(config) => Box::new(postgres::Rows::new(config)),
            _ => return Some(Self(Kind::Records(RecordEncoder::new(sink, registry?, tenant)?.into()))),
        };
        Some(Self(Kind::Items(sink.clone().into(), items)))
    }

    pub(crate) fn encode(&mut self, tuples: &Tuples, sources: Sources<'_>) -> (Encoded, Option<Cut>) {
        match &mut self.0 {
            Kind::Records(encoder) => encoder.encode(tuples, sources),
            Kind::Items(sink, encoder) => (encode_items(sink, &mut **encoder, tuples), None),
        }
    }
}

/// An entry's key is its item's heading, which is stored once for a run of items that share it.
fn encode_items(sink: &config::Sink, encoder: &mut dyn ItemEncoder, tuples: &Tuples) -> Encoded {
    let taken = Vec::from_iter(tuples.streams().iter().map(|stream| sink.takes(stream.name())));
    let mut encoded = Encoded::with_capacity(tuples.bytes(), tuples.len());
    let (mut item, mut heading, mut destination) = (Item::default(), 0..0, 0);
    for (index, tuple) in tuples.iter().enumerate() {
        item.body.clear();
        let (entry, label) = match taken[tuples.stream_index(index)].then(|| encoder.encode(&tuple, &mut item)) {
            None => (Ok(Parts::NONE), Label::default()),
            // No batch has room for it, so it is rejected alone.
            Some(Err(reason)) => {
                (Err(reason.into()), Label { key: hash_of_key(&tuple), destination: 0, size: usize::MAX })
            }
            Some(Ok(())) => {
                if encoded.buffer[heading.clone()] != *item.heading.as_bytes() {
                    heading = append(&mut encoded.buffer, item.heading.as_bytes());
                    destination = hash(item.destination());
                }
                let parts = Parts { key: Some(heading.clone()), value: Some(append(&mut encoded.buffer, &item.body)) };
                (Ok(parts), Label { key: item.key, destination, size: item.body.len() + encoder.framing() })
            }
        };
        encoded.entries.push(entry);
        encoded.labels.push(label);
    }
    encoded.buffer.shrink_to_fit();
    encoded
}

fn hash(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}
