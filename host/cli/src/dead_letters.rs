//! `spout dead-letters`

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::ensure;
use clap::{Args, Subcommand};
use spouthost::TopicPartition;
use spouthost::config::{Overrides, Pipeline};
use spouthost::dead_letter::{self, DeadLetter, PassedOver, Redrive};
use spouthost::registry::Decoder;
use spouthost::transform::TransformError;

use crate::connection::Connection;
use crate::decode_args::DecodeArgs;
use crate::run::run_to_end;
use crate::state_args::EmptyStateArgs;

/// Errors may quote their records, and so all differ. Past this many, they share one group.
const MAX_GROUPS: usize = 1000;

/// How many records are remembered, to know a second letter for the same one.
const MAX_REMEMBERED: usize = 500_000;

/// How many records of a group are named.
const EXAMPLES: usize = 3;

/// Look at the records that were given up, and run them again
#[derive(Args)]
#[command(after_help = "Example:\n  spout dead-letters list orders.toml")]
pub(crate) struct DeadLettersCommand {
    #[command(subcommand)]
    verb: DeadLettersVerb,
}

#[derive(Subcommand)]
enum DeadLettersVerb {
    /// Show what was given up and why, grouped by error
    #[command(after_help = "Example:\n  spout dead-letters list orders.toml --json")]
    List {
        /// Print each letter in full, as a line of JSON, and decoded if the pipeline decodes
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        file: File,
    },
    /// Send the records that are not yet redriven through the file's plugins to its sinks
    #[command(after_help = "Example:\n  spout dead-letters redrive orders.toml")]
    Redrive {
        /// Pass over the letters whose key has a later record in the source, so that no old row replaces a newer one
        #[arg(long)]
        skip_superseded: bool,
        #[command(flatten)]
        state: EmptyStateArgs,
        #[command(flatten)]
        file: File,
    },
}

#[derive(Args)]
struct File {
    /// The pipeline file
    file: PathBuf,

    /// The pipeline's consumer group, if that is not the one in its file
    #[arg(short, long)]
    group: Option<String>,

    #[command(flatten)]
    decoding: DecodeArgs,

    #[command(flatten)]
    connection: Connection,
}

impl DeadLettersCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self.verb {
            DeadLettersVerb::List { json, file } => match list(&file.load()?, json) {
                Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => Ok(()),
                listed => listed,
            },
            DeadLettersVerb::Redrive { skip_superseded, state, file } => {
                redrive(state.apply(file.load()?), skip_superseded)
            }
        }
    }
}

impl File {
    fn load(self) -> anyhow::Result<Pipeline> {
        let overrides = Overrides { kafka: self.decoding.properties(&self.connection)?, group: self.group };
        Pipeline::load(&self.file, &overrides)
    }
}

fn list(pipeline: &Pipeline, json: bool) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout());
    let mut groups = Groups::default();
    let registry = pipeline.schema_registry.as_ref().filter(|_| json && pipeline.source.decode.any());
    let mut decoder = registry.map(|registry| Decoder::new(registry, pipeline.source.decode)).transpose()?;
    let passed = dead_letter::list(pipeline, |mut letter| {
        if json {
            decode(&mut letter, &mut decoder);
            writeln!(out, "{}", letter.to_json())?;
        } else {
            groups.add(&letter);
        }
        Ok(())
    })?;
    if !json {
        groups.print(&mut out)?;
    }
    out.flush()?;
    mention_others(passed);
    Ok(())
}

/// A letter that cannot be decoded keeps its bytes. Once the registry has failed, so do all the later ones.
fn decode(letter: &mut DeadLetter, decoder: &mut Option<Decoder>) {
    match decoder.as_ref().map(|decoder| letter.decode(decoder)) {
        None | Some(Ok(()) | Err(TransformError::Invalid(_))) => {}
        Some(Err(error)) => {
            tracing::warn!("from here on, the letters are shown as bytes: {error}");
            *decoder = None;
        }
    }
}

fn redrive(pipeline: Pipeline, skip_superseded: bool) -> anyhow::Result<()> {
    let (runner, redrive) =
        if skip_superseded { Redrive::skipping_superseded(pipeline) } else { Redrive::prepare(pipeline) }?;
    let failed = run_to_end(runner)?.counts.given_up;
    let passed = redrive.passed_over();
    mention_others(passed);
    if skip_superseded {
        tracing::info!("passed over {} whose key has a later record", counted(passed.superseded, "dead letter"));
    }
    let shortfalls = [
        (failed, "failed again, and can be redriven again (`spout dead-letters list` says why)"),
        (passed.gone, "had left the source topic"),
    ];
    let shortfalls = shortfalls.into_iter().filter(|&(count, _)| count > 0);
    let shortfalls: Vec<_> = shortfalls.map(|(count, what)| format!("{} {what}", counted(count, "record"))).collect();
    ensure!(shortfalls.is_empty(), "{}", shortfalls.join("; "));
    Ok(())
}

fn mention_others(passed: PassedOver) {
    if passed.others > 0 {
        tracing::info!("left out {} of other pipelines", counted(passed.others, "dead letter"));
    }
}

/// Records by stage and error. One that has several letters counts once, under the last.
#[derive(Default)]
struct Groups {
    headings: HashMap<String, usize>,
    /// Each record's last letter.
    latest: BTreeMap<Source, Entry>,
    /// How many letters of each group there was no room to remember, and how many of them await a redrive.
    overflow: BTreeMap<usize, (u64, u64)>,
}

/// A record's topic, partition, offset and timestamp, as a redrive tells records apart.
type Source = (TopicPartition, i64, Option<i64>);

struct Entry {
    group: usize,
    redriven: bool,
}

#[derive(Clone, Default)]
struct Group<'a> {
    heading: &'a str,
    count: u64,
    examples: Vec<&'a Source>,
}

impl Groups {
    fn add(&mut self, letter: &DeadLetter) {
        let mut heading = letter.summary();
        if self.headings.len() >= MAX_GROUPS && !self.headings.contains_key(&heading) {
            heading = "with other errors".into();
        }
        let record = letter.record();
        let next = self.headings.len();
        let entry = Entry { group: *self.headings.entry(heading).or_insert(next), redriven: letter.redriven };
        let source = (TopicPartition::new(record.topic, record.partition), record.offset, record.timestamp);
        match self.latest.get(&source) {
            // Letters in different partitions come in any order, but one that awaits a redrive is the later.
            Some(known) if entry.redriven && !known.redriven => {}
            None if self.latest.len() >= MAX_REMEMBERED => {
                let (count, awaiting) = self.overflow.entry(entry.group).or_default();
                *count += 1;
                *awaiting += u64::from(!entry.redriven);
            }
            _ => drop(self.latest.insert(source, entry)),
        }
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let groups = self.largest_first();
        for group in &groups {
            writeln!(out, "{}, {}", counted(group.count, "record"), group.heading)?;
            for (partition, offset, _) in &group.examples {
                writeln!(out, "    {partition} offset {offset}")?;
            }
            if let more @ 1.. = group.count - group.examples.len() as u64 {
                writeln!(out, "    and {more} more")?;
            }
        }
        let awaiting = self.latest.values().filter(|entry| !entry.redriven).count() as u64
            + self.overflow.values().map(|(_, awaiting)| awaiting).sum::<u64>();
        match groups.iter().map(|group| group.count).sum::<u64>() {
            0 => writeln!(out, "No dead letters"),
            total => writeln!(out, "{total} in all, {awaiting} not yet redriven"),
        }
    }

    fn largest_first(&self) -> Vec<Group<'_>> {
        let mut groups = vec![Group::default(); self.headings.len()];
        for (heading, &group) in &self.headings {
            groups[group].heading = heading;
        }
        for (&group, &(count, _)) in &self.overflow {
            groups[group].count = count;
        }
        for (source, entry) in &self.latest {
            let group = &mut groups[entry.group];
            group.count += 1;
            if group.examples.len() < EXAMPLES {
                group.examples.push(source);
            }
        }
        groups.retain(|group| group.count > 0);
        groups.sort_by_key(|group| (Reverse(group.count), group.heading));
        groups
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
