//! The benchmarks that need a broker. Run them with `tests/run bench`.
//!
//! Only ratios within one run mean anything.

mod bare;
mod chart;
mod comparison;
mod contender;
mod disk;
mod figures;
mod journal;
mod latency;
mod measure;
mod order;
mod rate;
mod rounds;
mod scale;
mod targets;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use crate::comparison::Comparison;
use crate::journal::Journal;
use crate::scale::Scale;

/// Times Spout, topic to topic, beside Flink, Kafka Streams and a bare rdkafka loop.
#[derive(Parser)]
#[command(name = "tests/run bench", bin_name = "tests/run bench", args_conflicts_with_subcommands = true)]
struct Options {
    #[command(flatten)]
    comparison: Comparison,
    #[command(flatten)]
    report: Report,
    #[command(subcommand)]
    other: Option<Other>,
}

#[derive(Args)]
struct Report {
    /// The folder where the tables and every run's figures are saved.
    #[arg(long, global = true, value_name = "FOLDER", default_value = "target/bench")]
    out: PathBuf,
    /// Print every run's figures as a line of JSON, in place of the tables.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Other {
    /// Times Spout alone, at ten times the usual in each direction.
    Scale(Scale),
    /// A contender is a process of its own, so this program is also the bare loop.
    #[command(hide = true)]
    BareLoop { servers: String, group: String, from: String, to: String },
}

fn main() -> ExitCode {
    let Options { comparison, report, other } = Options::parse();
    match other {
        None => report.keep("comparison", |journal| comparison.run(journal)),
        Some(Other::Scale(scale)) => report.keep("scale", |journal| scale.run(journal)),
        Some(Other::BareLoop { servers, group, from, to }) => bare::copy(&servers, &group, &from, &to),
    }
}

impl Report {
    fn keep(&self, name: &str, benchmark: impl FnOnce(&mut Journal)) -> ExitCode {
        let mut journal = Journal::create(&self.out, name, self.json);
        benchmark(&mut journal);
        journal.finish()
    }
}
