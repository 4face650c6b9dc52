//! `spout tap`

use std::thread;
use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use spouthost_server::api::MAX_SAMPLES;
use spouthost_server::api::bodies::Samples;

use crate::client::ApiArgs;
use crate::output;

const SECOND: Duration = Duration::from_secs(1);

/// Print samples of a pipeline's live records, with their tuples, as JSON lines
#[derive(Args)]
#[command(after_help = "Examples:
  spout tap orders
  spout tap orders --rate 100 --count 500 > samples.jsonl")]
pub(crate) struct TapCommand {
    /// The pipeline
    name: String,

    /// The most records a second
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..=i64::from(MAX_SAMPLES)))]
    rate: u32,

    /// Stop after this many records [default: never]
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,

    #[command(flatten)]
    api: ApiArgs,
}

impl TapCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let client = self.api.one()?;
        let mut left = self.count.unwrap_or(u64::MAX);
        let mut due = Instant::now();
        while left > 0 {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            due = Instant::now() + SECOND;
            let request = client.get(&["pipelines", &self.name, "tap"]).query("for", "1s");
            let Samples { samples } = request.query("limit", left.min(self.rate.into())).send()?;
            if !samples.iter().all(|sample| output::offer(sample.get())) {
                break;
            }
            left = left.saturating_sub(samples.len() as u64);
        }
        Ok(())
    }
}
