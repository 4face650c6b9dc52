//! Avro, walked straight between its bytes and JSON text.
//!
//! The apache-avro crate is heavy to build, and refuses schemas that registries accept, such as those with Debezium's
//! decimal defaults.

mod choose;
mod decimal;
mod decode;
mod defaults;
mod encode;
mod node;
mod parse;
mod record;
mod tags;
mod temporal;

use node::{Node, NodeId};

use crate::error::DataError;
use crate::format::Reference;

/// A schema as a flat list of types, which name each other by position so that they can recur.
pub(crate) struct Avro {
    nodes: Vec<Node>,
    root: NodeId,
}

impl Avro {
    pub(crate) fn parse(text: &str, references: &[Reference]) -> Result<Self, String> {
        let (mut nodes, root) = parse::parse(text, references)?;
        tags::assign(&mut nodes);
        Ok(Self { nodes, root })
    }

    pub(crate) fn decode(&self, payload: &[u8], json: &mut Vec<u8>) -> Result<(), DataError> {
        decode::decode(&self.nodes, self.root, payload, json)
    }

    pub(crate) fn encode(&self, json: &[u8], payload: &mut Vec<u8>) -> Result<(), DataError> {
        encode::encode(&self.nodes, self.root, json, payload)
    }
}
