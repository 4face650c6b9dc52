//! The flags that say which parts of a record are decoded, and through which schema registry.

use anyhow::Context;
use clap::Args;
use spouthost::config::{Decode, Properties};

use crate::connection::Connection;

#[derive(Args)]
pub(crate) struct DecodeArgs {
    /// Read Avro, Protobuf or JSON Schema as JSON: value, key or key,value. This beats a file's `decode`
    #[arg(long, value_name = "PARTS", help_heading = "Schemas")]
    decode: Option<Decode>,

    /// The schema registry. Its login goes in -X or --kafka-config, as for the Java client
    #[arg(long, value_name = "URL", help_heading = "Schemas")]
    schema_registry: Option<String>,
}

impl DecodeArgs {
    pub(crate) fn is_given(&self) -> bool {
        self.decode.is_some() || self.schema_registry.is_some()
    }

    /// The properties of `connection`, with what these flags say over them.
    pub(crate) fn properties(&self, connection: &Connection) -> anyhow::Result<Properties> {
        let mut properties = connection.properties()?;
        if let Some(url) = &self.schema_registry {
            properties.set("schema.registry.url", url).context("--schema-registry")?;
        }
        if let Some(decode) = self.decode {
            properties.set_decode(decode);
        }
        Ok(properties)
    }
}
