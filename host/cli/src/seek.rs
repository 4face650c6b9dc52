//! `spout seek`

use clap::Args;
use spouthost::config::Position;
use spouthost::{escape_invisible, invalid};
use spouthost_server::api::bodies::{Seek, Sought};

use crate::client::ApiArgs;
use crate::state_args::SeekStateArgs;

/// Move a running pipeline to another place in the log, and commit that
#[derive(Args)]
#[command(after_help = "Examples:
  spout seek orders -2h
  spout seek orders earliest --state clear
  spout seek orders latest --topic orders --partition 3
  spout seek orders '{\"orders\":{\"0\":23}}'")]
pub(crate) struct SeekCommand {
    /// The pipeline
    name: String,

    /// earliest, latest, a time, -2h, or offsets as JSON
    #[arg(allow_hyphen_values = true)]
    position: String,

    /// Only this topic
    #[arg(short, long)]
    topic: Option<String>,

    /// Only the partitions with this number
    #[arg(short, long, value_name = "NUMBER")]
    partition: Option<i32>,

    #[command(flatten)]
    state: SeekStateArgs,

    #[command(flatten)]
    api: ApiArgs,
}

impl SeekCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.position.parse::<Position>().map_err(|why| invalid!("{why}"))?;
        let seek =
            Seek { position: self.position, topic: self.topic, partition: self.partition, state: self.state.choice() };
        self.api.each(|client| {
            let sought: Sought = client.post(&["pipelines", &self.name, "seek"]).json(&seek).send()?;
            sought.warnings.iter().for_each(|warning| eprintln!("warning: {}", escape_invisible(warning)));
            let mut lines = Vec::new();
            for (topic, offsets) in &sought.offsets {
                let line = |(number, offset)| {
                    format!("{} partition {number} goes on from offset {offset}", escape_invisible(topic))
                };
                lines.extend(offsets.iter().map(line));
            }
            self.api.show(client, &sought, &lines.join("\n"));
            Ok(())
        })
    }
}
