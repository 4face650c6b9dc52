//! `spout state`

use anyhow::ensure;
use clap::{Args, Subcommand, value_parser};
use spouthost::inspection::{StateEntries, StateEntry};
use spouthost::{StateQuery, escape_invisible};

use crate::client::{ApiArgs, Request};
use crate::table::Column::{Left, Right};
use crate::table::Table;

/// Show what a running pipeline remembers, as of its last commit
#[derive(Args)]
#[command(after_help = "Examples:\n  spout state list orders\n  spout state get orders order-17")]
pub(crate) struct StateCommand {
    #[command(subcommand)]
    verb: StateVerb,
}

#[derive(Subcommand)]
enum StateVerb {
    /// Show one key, in every stage and partition that has it
    #[command(after_help = "Example:\n  spout state get orders order-17 --stage dedupe")]
    Get {
        #[command(flatten)]
        scope: Scope,

        /// The key
        #[arg(allow_hyphen_values = true)]
        key: String,
    },
    /// Show keys in their order
    #[command(after_help = "Example:\n  spout state list orders --prefix order- --limit 20")]
    List {
        #[command(flatten)]
        scope: Scope,

        /// Only the keys that start with this
        #[arg(long, value_name = "TEXT")]
        prefix: Option<String>,

        /// The most keys to show
        #[arg(long, short = 'n', value_name = "N", default_value_t = 100)]
        #[arg(value_parser = value_parser!(u32).range(1..=StateQuery::MAX_LIMIT as i64))]
        limit: u32,
    },
}

#[derive(Args)]
struct Scope {
    /// The pipeline
    name: String,

    /// Only this stage
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,

    /// Only this source topic
    #[arg(short, long)]
    topic: Option<String>,

    /// Only the partitions with this number
    #[arg(short, long, value_name = "NUMBER")]
    partition: Option<u32>,

    #[command(flatten)]
    api: ApiArgs,
}

impl StateCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self.verb {
            StateVerb::Get { scope, key } => {
                let count = scope.show(|request| request.query("key", &key).query("limit", StateQuery::MAX_LIMIT))?;
                ensure!(count > 0, "the key is not in the state of the partitions that were asked");
            }
            StateVerb::List { scope, prefix, limit } => {
                scope.show(|request| request.queries("prefix", &prefix).query("limit", limit))?;
            }
        }
        Ok(())
    }
}

impl Scope {
    /// Prints what each server has, and returns how many entries that is.
    fn show(&self, narrow: impl Fn(Request<'_>) -> Request<'_>) -> anyhow::Result<usize> {
        let mut count = 0;
        self.api.each(|client| {
            let request = client.get(&["pipelines", &self.name, "state"]).queries("stage", &self.stage);
            let found: StateEntries =
                narrow(request.queries("topic", &self.topic).queries("partition", self.partition)).send()?;
            count += found.entries.len();
            self.api.show(client, &found, &report(&found));
            Ok(())
        })?;
        Ok(count)
    }
}

fn report(found: &StateEntries) -> String {
    let mut table =
        Table::new([Left("TOPIC"), Right("PARTITION"), Left("STAGE"), Left("KEY"), Left("EXPIRES"), Left("VALUE")]);
    let text =
        |value: &serde_json::Value| escape_invisible(&value.as_str().map_or_else(|| value.to_string(), Into::into));
    for StateEntry { topic, partition, stage, key, value, expires_ms, .. } in &found.entries {
        let expires = expires_ms.and_then(|millis| jiff::Timestamp::from_millisecond(millis).ok());
        let expires = expires.map_or("-".into(), |time| format!("{time:.0}"));
        table.push([topic.clone(), partition.to_string(), stage.clone(), text(key), expires, text(value)]);
    }
    let mut lines = vec![match found.entries.len() {
        0 => format!("Nothing is found in this member's {} partitions.", found.partitions),
        _ => table.render(),
    }];
    lines.extend(found.more.then(|| "There are more: raise --limit, or narrow the list with --prefix.".into()));
    lines.extend(
        (found.restoring > 0)
            .then(|| format!("{} partitions are left out, as they are being restored.", found.restoring)),
    );
    lines.join("\n")
}
