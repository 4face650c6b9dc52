//! `spout offsets`: look offsets up, and move a group's.

mod report;
mod reset;

use std::collections::BTreeSet;

use anyhow::bail;
use clap::{Args, Subcommand, ValueEnum};
use spouthost::config::{OnNoMatch, PartitionTable, Position, Properties, TopicFilter};
use spouthost::kafka::{GroupOffsets, OffsetReader};
use spouthost::transform::TopicPattern;
use spouthost::{Offsets, TopicPartition, invalid};

use self::report::OffsetsReport;
use self::reset::Reset;
use crate::connection::Connection;

const EXAMPLES: &str = "\
Examples:
  spout offsets latest -b localhost:9092 -t orders
  spout offsets at -2h -b localhost:9092 --pattern 'orders-.*' --json
  spout offsets lag -b localhost:9092 -g billing
  spout offsets reset -b localhost:9092 -g billing -t orders --to 2026-01-31 --execute";

/// Look up offsets and lag, or move a group's offsets
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct OffsetsCommand {
    #[command(subcommand)]
    action: OffsetsVerb,

    /// A topic; may be repeated, or a list with commas [default for a group: the topics that it has commits for]
    #[arg(short, long = "topic", value_name = "TOPIC", value_delimiter = ',', global = true)]
    topics: Vec<String>,

    /// The topics whose whole name matches this regular expression
    #[arg(long, conflicts_with = "topics", global = true)]
    pattern: Option<String>,

    /// The topics to leave out of --pattern
    #[arg(long, value_name = "PATTERN", requires = "pattern", global = true)]
    exclude: Option<String>,

    /// The consumer group, for committed, lag and reset
    #[arg(short, long, global = true)]
    group: Option<String>,

    /// Print {"topic":{"0":23}}, which is valid as a position
    #[arg(long, global = true)]
    json: bool,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum OffsetsVerb {
    /// Each partition's first offset
    #[command(after_help = "Example:\n  spout offsets earliest -b localhost:9092 -t orders")]
    Earliest,
    /// Each partition's end offset
    #[command(after_help = "Example:\n  spout offsets latest -b localhost:9092 -t orders --json")]
    Latest,
    /// Each partition's first offset at or after a time
    #[command(after_help = "Example:\n  spout offsets at 2026-01-31T09:00:00Z -b localhost:9092 -t orders")]
    At {
        /// Such as 2026-01-31T09:00:00Z, "2026-01-31 09:00" (UTC), -2h, or milliseconds since 1970
        #[arg(allow_hyphen_values = true)]
        time: Position,

        /// What a time past a partition's last record means
        #[arg(long, value_enum, ignore_case = true, default_value_t = NoMatch::Latest)]
        on_no_match: NoMatch,
    },
    /// A group's committed offsets
    #[command(after_help = "Example:\n  spout offsets committed -b localhost:9092 -g billing")]
    Committed,
    /// How many offsets a group has left to read
    #[command(after_help = "Example:\n  spout offsets lag -b localhost:9092 -g billing")]
    Lag,
    /// Move the offsets of a group that is not running
    #[command(after_help = "Example:\n  spout offsets reset --to earliest -b localhost:9092 -g billing -t orders")]
    Reset(Reset),
}

#[derive(Clone, Copy, ValueEnum)]
enum NoMatch {
    /// The end of the log
    Latest,
    /// An error
    Error,
}

impl OffsetsCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let properties = self.connection.properties()?;
        for warning in properties.warnings() {
            tracing::warn!("{warning}");
        }
        let reader = OffsetReader::new(&properties)?;
        let report = match &self.action {
            OffsetsVerb::Earliest => self.look_up(&reader, &Position::Earliest, OnNoMatch::Latest)?,
            OffsetsVerb::Latest => self.look_up(&reader, &Position::Latest, OnNoMatch::Latest)?,
            OffsetsVerb::At { time, on_no_match: NoMatch::Latest } => self.look_up(&reader, time, OnNoMatch::Latest)?,
            OffsetsVerb::At { time, on_no_match: NoMatch::Error } => self.look_up(&reader, time, OnNoMatch::Error)?,
            OffsetsVerb::Committed => self.group(&reader, &properties, None)?.committed(),
            OffsetsVerb::Lag => self.group(&reader, &properties, None)?.lag(&reader)?,
            OffsetsVerb::Reset(reset) => {
                reset.run(self.group(&reader, &properties, Some(&reset.to))?, &reader, &properties)?
            }
        };
        report.print(self.json)
    }

    fn look_up(
        &self,
        reader: &OffsetReader,
        position: &Position,
        on_no_match: OnNoMatch,
    ) -> anyhow::Result<OffsetsReport> {
        let partitions = self.partitions(reader, Some(position))?;
        let partitions = partitions.ok_or_else(|| invalid!("name the topics with -t or --pattern"))?;
        let offsets = reader.start(position, &partitions, on_no_match)?;
        Ok(OffsetsReport::new(offsets.clone()).column("OFFSET", offsets))
    }

    /// The partitions that the flags name, or else those that `position` names.
    fn partitions(
        &self,
        reader: &OffsetReader,
        position: Option<&Position>,
    ) -> anyhow::Result<Option<Vec<TopicPartition>>> {
        if let Some(include) = self.pattern.clone() {
            let filter = TopicFilter::new(&TopicPattern { include, exclude: self.exclude.clone() })?;
            let topics = reader.topics_matching(&filter)?;
            if topics.is_empty() {
                bail!("no topic matches the pattern, which has to match a whole name");
            }
            return Ok(Some(topics.into_values().flatten().collect()));
        }
        let names: Vec<&str> = match position {
            _ if !self.topics.is_empty() => self.topics.iter().map(|name| name.trim()).collect(),
            Some(Position::Offsets(table) | Position::Timestamps(table)) => table.topics().into_iter().collect(),
            _ => return Ok(None),
        };
        reader.partitions(&names).map(Some)
    }

    fn group(
        &self,
        reader: &OffsetReader,
        properties: &Properties,
        position: Option<&Position>,
    ) -> anyhow::Result<CommittedGroup> {
        let name = self.group.clone().ok_or_else(|| invalid!("name the consumer group with -g"))?;
        let offsets = GroupOffsets::new(properties, &name)?;
        if let Some(partitions) = self.partitions(reader, position)? {
            return Ok(CommittedGroup { committed: offsets.committed(&partitions)?, name, offsets, partitions });
        }
        let mut partitions: Vec<_> = reader.topics()?.into_values().flatten().collect();
        let committed = offsets.committed(&partitions)?;
        if committed.is_empty() {
            bail!("group {name} has no commits; check its name, or name the topics with -t or --pattern");
        }
        let topics: BTreeSet<_> = committed.keys().map(|partition| &partition.topic).collect();
        partitions.retain(|partition| topics.contains(&partition.topic));
        Ok(CommittedGroup { name, offsets, partitions, committed })
    }
}

/// A group, and its commits on the chosen partitions.
struct CommittedGroup {
    name: String,
    offsets: GroupOffsets,
    partitions: Vec<TopicPartition>,
    committed: Offsets,
}

impl CommittedGroup {
    /// As a position, a partition with no commit is at its beginning.
    fn committed(self) -> OffsetsReport {
        let position =
            self.each(|partition| self.committed.get(partition).copied().unwrap_or(PartitionTable::EARLIEST));
        OffsetsReport::new(position).column("COMMITTED", self.committed)
    }

    fn lag(self, reader: &OffsetReader) -> anyhow::Result<OffsetsReport> {
        let earliest = reader.earliest(&self.partitions)?;
        let latest = reader.latest(&self.partitions)?;
        let next =
            |partition: &TopicPartition| self.committed.get(partition).map_or(0, |at| *at).max(earliest[partition]);
        let lag = self.each(|partition| (latest[partition] - next(partition)).max(0));
        Ok(OffsetsReport::new(lag.clone()).column("COMMITTED", self.committed).column("END", latest).column("LAG", lag))
    }

    fn each(&self, number: impl Fn(&TopicPartition) -> i64) -> Offsets {
        self.partitions.iter().map(|partition| (partition.clone(), number(partition))).collect()
    }
}
