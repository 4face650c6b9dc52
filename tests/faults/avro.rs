//! The input as registry-framed Avro, and the registry that the members reach through a proxy.
//!
//! A value is one Avro string, so the plugin and the endpoint see the usual text in JSON's quotes.

use spouthost_tests::{Registry, RegistryProxy, Schema, framed, unique};

/// Every string is this long. Encoding drops the plugin's padding, so the input must bring its own.
const WIDTH: usize = 63;

/// The bytes before the text: a zero, the schema's id and the text's length.
const PREFIX: usize = 6;

pub(crate) struct Avro {
    schema_id: u32,
    pub(crate) proxy: RegistryProxy,
}

impl Avro {
    pub(crate) fn register() -> Avro {
        let schema_id = Registry::shared().register(&unique("faults"), &Schema::avro(r#""string""#));
        Avro { schema_id, proxy: RegistryProxy::start() }
    }

    /// The settings that make a pipeline decode its input.
    pub(crate) fn settings(&self) -> String {
        format!("schema_registry.url = '{}'\nsource.decode = ['value']", self.proxy.url())
    }

    pub(crate) fn frame(&self, text: &str) -> Vec<u8> {
        // The length is a zigzag varint, which for up to 63 is one byte that holds twice the number.
        framed(self.schema_id, [&[WIDTH as u8 * 2], format!("{text:WIDTH$}").as_bytes()].concat())
    }

    /// The text of a value from Kafka, which must be framed as the input was.
    pub(crate) fn text<'a>(&self, value: &'a [u8]) -> &'a str {
        let text = value.strip_prefix(&self.frame("")[..PREFIX]).expect("a value with the input's schema id");
        str::from_utf8(text).expect("text")
    }
}
