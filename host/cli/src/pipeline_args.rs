//! The flags that say which pipeline is meant: a file, or a few words in place of one.

use std::path::PathBuf;

use clap::Args;
use spouthost::config::{Flags, Overrides, Pipeline};
use spouthost::sandbox::PluginSpec;
use spouthost::transform::TopicPattern;

use crate::connection::Connection;
use crate::decode_args::DecodeArgs;
use crate::stage_args::StageArgs;
use crate::state_args::EmptyStateArgs;

#[derive(Args)]
pub(crate) struct PipelineArgs {
    /// The pipeline file
    #[arg(value_name = "FILE", required_unless_present_any = ["topics", "pattern"])]
    #[arg(conflicts_with_all = ["plugin", "jq", "set", "file"])]
    path: Option<PathBuf>,

    /// Without a file: a topic to read; may be repeated
    #[arg(short, long = "topic", value_name = "TOPIC", value_delimiter = ',', conflicts_with_all = ["path", "pattern"])]
    topics: Vec<String>,

    /// Without a file: read the topics whose whole name matches
    #[arg(long, value_name = "REGEX", conflicts_with = "path")]
    pattern: Option<String>,

    /// Leave out the topics whose whole name matches
    #[arg(long, value_name = "REGEX", requires = "pattern")]
    exclude: Option<String>,

    /// The consumer group. Without a file or a group, nothing is committed
    #[arg(short, long)]
    group: Option<String>,

    #[command(flatten)]
    stages: StageArgs,

    #[command(flatten)]
    state: EmptyStateArgs,

    #[command(flatten)]
    decoding: DecodeArgs,

    #[command(flatten)]
    connection: Connection,
}

impl PipelineArgs {
    pub(crate) fn load(&self) -> anyhow::Result<Pipeline> {
        let overrides = Overrides { kafka: self.decoding.properties(&self.connection)?, group: self.group.clone() };
        Ok(self.state.apply(match &self.path {
            Some(file) => Pipeline::load(file, &overrides)?,
            None => self.without_file(&overrides)?,
        }))
    }

    /// Like [`load`](Self::load), with each plugin's tag pinned to the digest that it has now.
    pub(crate) fn load_pinned(&self) -> anyhow::Result<Pipeline> {
        let mut pipeline = self.load()?;
        pipeline.plugins_mut().try_for_each(PluginSpec::pin)?;
        Ok(pipeline)
    }

    fn without_file(&self, overrides: &Overrides) -> anyhow::Result<Pipeline> {
        let pattern = self.pattern.clone().map(|include| TopicPattern { include, exclude: self.exclude.clone() });
        let flags = Flags { topics: self.topics.clone(), pattern, ..Flags::default() };
        let mut pipeline = Pipeline::from_flags(&flags, overrides)?;
        pipeline.transforms = self.stages.specs(None)?;
        Ok(pipeline)
    }
}
