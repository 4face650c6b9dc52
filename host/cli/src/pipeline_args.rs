//! The flags that say which pipeline is meant: a file, or a few words in place of one.

use std::path::PathBuf;

use clap::Args;
use spouthost::config::{Flags, Overrides, Pipeline};
use spouthost::invalid;
use spouthost::transform::TopicPattern;

use crate::connection::Connection;

#[derive(Args)]
pub(crate) struct PipelineArgs {
    /// The pipeline file
    #[arg(required_unless_present_any = ["topics", "pattern"])]
    file: Option<PathBuf>,

    /// Without a file: a topic to read; may be repeated
    #[arg(short, long = "topic", value_name = "TOPIC", value_delimiter = ',', conflicts_with_all = ["file", "pattern"])]
    topics: Vec<String>,

    /// Without a file: read the topics whose whole name matches
    #[arg(long, value_name = "REGEX", conflicts_with = "file")]
    pattern: Option<String>,

    /// Leave out the topics whose whole name matches
    #[arg(long, value_name = "REGEX", requires = "pattern")]
    exclude: Option<String>,

    /// Without a file: the plugin that transforms each record
    #[arg(long, value_name = "X.wasm", conflicts_with = "file")]
    plugin: Option<PathBuf>,

    /// One of that plugin's settings; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", requires = "plugin")]
    settings: Vec<String>,

    /// The consumer group. Without a file or a group, nothing is committed
    #[arg(short, long)]
    group: Option<String>,

    #[command(flatten)]
    connection: Connection,
}

impl PipelineArgs {
    pub(crate) fn load(&self) -> anyhow::Result<Pipeline> {
        let overrides = Overrides { kafka: self.connection.properties()?, group: self.group.clone() };
        if let Some(file) = &self.file {
            return Pipeline::load(file, &overrides);
        }
        let setting = |pair: &String| {
            let (name, value) = pair.split_once('=').ok_or_else(|| invalid!("--set takes NAME=VALUE"))?;
            Ok((name.trim().to_owned(), value.to_owned()))
        };
        let settings = self.settings.iter().map(setting).collect::<anyhow::Result<_>>()?;
        let pattern = self.pattern.clone().map(|include| TopicPattern { include, exclude: self.exclude.clone() });
        Pipeline::from_flags(
            &Flags { topics: self.topics.clone(), pattern, plugin: self.plugin.clone(), settings },
            &overrides,
        )
    }
}
