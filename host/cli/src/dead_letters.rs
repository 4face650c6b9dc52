//! `spout dead-letters`

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::ensure;
use clap::{Args, Subcommand};
use spouthost::config::{Overrides, Pipeline};
use spouthost::dead_letter::{self, DeadLetter, PassedOver, Redrive};

use crate::connection::Connection;
use crate::run::run_to_end;

/// Errors may quote their records, and so all differ. Past this many, they share one group.
const MAX_GROUPS: usize = 1000;

/// How many records of a group are named.
const EXAMPLES: usize = 3;

/// Look at the records that were given up, and run them again
#[derive(Args)]
#[command(after_help = "Example:\n  spout dead-letters list orders.toml")]
pub(crate) struct DeadLettersCommand {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Show what was given up and why, grouped by error
    #[command(after_help = "Example:\n  spout dead-letters list orders.toml --json")]
    List {
        /// Print each letter in full, as a line of JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        file: File,
    },
    /// Run the records that no earlier redrive took through the file's plugins, to its sinks
    #[command(after_help = "Example:\n  spout dead-letters redrive orders.toml")]
    Redrive(File),
}

#[derive(Args)]
struct File {
    /// The pipeline file
    file: PathBuf,

    /// The pipeline's consumer group, if it runs with another than its file's
    #[arg(short, long)]
    group: Option<String>,

    #[command(flatten)]
    connection: Connection,
}

impl DeadLettersCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self.verb {
            Verb::List { json, file } => match list(&file.load()?, json) {
                Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => Ok(()),
                listed => listed,
            },
            Verb::Redrive(file) => redrive(file.load()?),
        }
    }
}

impl File {
    fn load(self) -> anyhow::Result<Pipeline> {
        Pipeline::load(&self.file, &Overrides { kafka: self.connection.properties()?, group: self.group })
    }
}

fn list(pipeline: &Pipeline, json: bool) -> anyhow::Result<()> {
    let (mut out, mut groups) = (BufWriter::new(io::stdout()), Groups::default());
    let passed = dead_letter::list(pipeline, |letter| {
        if json {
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

fn redrive(pipeline: Pipeline) -> anyhow::Result<()> {
    let (runner, redrive) = Redrive::prepare(pipeline)?;
    run_to_end(runner)?;
    let passed = redrive.passed_over();
    mention_others(passed);
    ensure!(passed.gone == 0, "{} had left the source topic; all others were run", counted(passed.gone, "record"));
    Ok(())
}

fn mention_others(passed: PassedOver) {
    if passed.others > 0 {
        tracing::info!("left out {} of other pipelines", counted(passed.others, "dead letter"));
    }
}

/// Letters by stage and error.
#[derive(Default)]
struct Groups {
    by_heading: BTreeMap<String, Group>,
    awaiting: u64,
}

#[derive(Default)]
struct Group {
    count: u64,
    examples: Vec<String>,
}

impl Groups {
    fn add(&mut self, letter: &DeadLetter) {
        let mut heading = letter.summary();
        if self.by_heading.len() >= MAX_GROUPS && !self.by_heading.contains_key(&heading) {
            heading = "with other errors".into();
        }
        let (group, record) = (self.by_heading.entry(heading).or_default(), letter.record());
        group.count += 1;
        if group.examples.len() < EXAMPLES {
            group
                .examples
                .push(format!("topic {} partition {} offset {}", record.topic, record.partition, record.offset));
        }
        self.awaiting += u64::from(!letter.redriven);
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let mut groups = Vec::from_iter(&self.by_heading);
        groups.sort_by_key(|(_, group)| Reverse(group.count));
        for (heading, group) in &groups {
            writeln!(out, "{}, {heading}", counted(group.count, "record"))?;
            group.examples.iter().try_for_each(|example| writeln!(out, "    {example}"))?;
            if let more @ 1.. = group.count - group.examples.len() as u64 {
                writeln!(out, "    and {more} more")?;
            }
        }
        match groups.iter().map(|(_, group)| group.count).sum::<u64>() {
            0 => writeln!(out, "No dead letters"),
            total => writeln!(out, "{total} in all, {} not yet redriven", self.awaiting),
        }
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
