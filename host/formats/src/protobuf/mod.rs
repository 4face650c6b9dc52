//! Protobuf, walked straight between its bytes and JSON text.
//!
//! protox parses a schema and prost-reflect links it. Their dynamic messages are not used, as they drop unknown fields
//! from JSON, and have errors that quote values and name no field.

mod bundled;
mod decode;
mod encode;
mod files;
mod outline;
mod scalars;
mod scan;
mod types;
mod well_known;

use std::sync::Arc;

use outline::Outline;
use types::{MessageId, Types};

use crate::error::DataError;
use crate::format::{Message, Reference};
use crate::framing::write_indexes;

/// A file with all that it imports.
pub(crate) struct Protobuf {
    types: Types,
    outline: Outline,
}

/// One message of a file.
#[derive(Clone)]
pub(crate) struct Chosen {
    id: MessageId,
    indexes: Arc<[u32]>,
}

impl Protobuf {
    pub(crate) fn parse(text: &str, references: &[Reference]) -> Result<Self, String> {
        let (pool, outline) = files::link(text, references)?;
        Ok(Self { types: Types::of(&pool)?, outline })
    }

    pub(crate) fn message_names(&self) -> Vec<String> {
        self.outline.top_level().map(String::from).collect()
    }

    pub(crate) fn choose(&self, message: Message<'_>) -> Result<Chosen, String> {
        let (name, indexes) = self.outline.find(message)?;
        let id = self.types.by_name.get(name).ok_or_else(|| format!("the message {name} has no valid name"))?;
        Ok(Chosen { id: *id, indexes: indexes.into() })
    }

    pub(crate) fn decode(&self, message: &Chosen, payload: &[u8], json: &mut Vec<u8>) -> Result<(), DataError> {
        decode::decode(&self.types, message.id, payload, json)
    }

    pub(crate) fn encode(&self, message: &Chosen, json: &[u8], payload: &mut Vec<u8>) -> Result<(), DataError> {
        write_indexes(&message.indexes, payload);
        encode::encode(&self.types, message.id, json, payload)
    }
}
