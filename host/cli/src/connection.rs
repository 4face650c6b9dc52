//! The flags that say how to reach Kafka.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use spouthost::config::Properties;

#[derive(Args, Clone, Debug, Default)]
pub(crate) struct Connection {
    /// Brokers, as host:port with commas between them
    #[arg(short, long, visible_alias = "bootstrap-server", global = true, help_heading = "Connection")]
    brokers: Option<String>,

    /// A .properties file of client properties, in librdkafka's or the Java client's spelling
    #[arg(long, value_name = "FILE", global = true, help_heading = "Connection")]
    kafka_config: Option<PathBuf>,

    /// One client property, which overrides any file; may be repeated
    #[arg(short = 'X', long = "property", value_name = "NAME=VALUE", global = true, help_heading = "Connection")]
    properties: Vec<String>,
}

impl Connection {
    pub(crate) fn is_given(&self) -> bool {
        self.brokers.is_some() || self.kafka_config.is_some() || !self.properties.is_empty()
    }

    /// The properties of `--kafka-config`, then `-X`, then `-b`.
    pub(crate) fn properties(&self) -> anyhow::Result<Properties> {
        let mut properties = self.kafka_config.as_deref().map(Properties::load).transpose()?.unwrap_or_default();
        for pair in &self.properties {
            properties.set_pair(pair).context("-X")?;
        }
        if let Some(brokers) = &self.brokers {
            properties.set("bootstrap.servers", brokers).context("-b")?;
        }
        Ok(properties)
    }
}
