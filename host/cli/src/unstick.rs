//! `spout unstick`

use clap::Args;
use spouthost::TopicPartition;
use spouthost_server::api::bodies::{Remedy, Unstick, Unstuck};

use crate::client::ApiArgs;

/// Retry, skip or dead-letter the record that blocks a partition
#[derive(Args)]
#[command(after_help = "Examples:
  spout unstick orders orders.eu 3 --retry
  spout unstick orders orders.eu 3 --skip --offset 1042")]
pub(crate) struct UnstickCommand {
    /// The pipeline
    name: String,
    /// The record's topic
    topic: String,
    /// The record's partition
    partition: i32,

    #[command(flatten)]
    choice: Choice,

    /// Do nothing unless the record is at this offset, as `spout status` showed
    #[arg(long)]
    offset: Option<i64>,

    #[command(flatten)]
    api: ApiArgs,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Choice {
    /// Try the record again at once
    #[arg(long)]
    retry: bool,
    /// Give the record up, with no dead letter. What a sink was already sent may still arrive
    #[arg(long)]
    skip: bool,
    /// Give the record up, and write it to the pipeline's dead-letter topic
    #[arg(long)]
    dead_letter: bool,
}

impl UnstickCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let (remedy, doing) = match self.choice {
            Choice { skip: true, .. } => (Remedy::Skip, "skipping"),
            Choice { dead_letter: true, .. } => (Remedy::DeadLetter, "dead-lettering"),
            _ => (Remedy::Retry, "retrying"),
        };
        let client = self.api.one()?;
        let partition = TopicPartition::new(self.topic.as_str(), self.partition);
        let request = Unstick { topic: self.topic, partition: self.partition, remedy, offset: self.offset };
        let unstuck: Unstuck = client.post(&["pipelines", &self.name, "unstick"]).json(&request).send()?;
        let outcome = match remedy {
            Remedy::Retry if unstuck.paused => ", once the pipeline is resumed",
            Remedy::Retry => "",
            _ if unstuck.committed => ": done, and committed",
            _ => ": not done yet, and a restart would bring the record back; `spout status` shows what it waits for",
        };
        self.api.show(&client, &unstuck, &format!("{doing} {partition} offset {}{outcome}", unstuck.blocker.offset));
        Ok(())
    }
}
