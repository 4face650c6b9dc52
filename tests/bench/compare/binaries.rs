//! Redaction by two binaries of Spout in turn, which shows whether a change costs speed or latency.

use std::fmt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Args;
use spouthost_tests::{Pipeline, Spout, Topic, plugin};

use super::latency::{Flow, Latency};
use super::rate::{self, Backlog};
use crate::shared::figures::{cell, count};
use crate::shared::measure::Run;
use crate::shared::pipelines::{reading, redacting, run_command_of};
use crate::shared::report::ReportFlags;
use crate::shared::rounds::{Results, legend};
use crate::shared::targets::{self, Bound};
use crate::shared::workload::{Job, Workload};

#[derive(Args)]
pub(crate) struct Binaries {
    /// The other binary.
    #[arg(long, value_name = "PATH", value_parser = existing_file)]
    against: PathBuf,
    /// The build of the plugin `redact` that the other binary runs. [default: the same for both]
    #[arg(long, value_name = "PATH", value_parser = existing_file)]
    plugin: Option<PathBuf>,
    #[command(flatten)]
    workload: Workload,
    #[command(flatten)]
    flow: Flow,
    /// How many times each binary runs.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    #[command(flatten)]
    report: ReportFlags,
}

#[derive(Clone, Copy, PartialEq)]
enum Binary {
    This,
    Other,
}

/// A binary, and the guarantee that it redacts under.
type Entry = (Binary, &'static str);

const GUARANTEES: [&str; 2] = ["at-least-once", "exactly-once"];

impl Binaries {
    pub(crate) fn run(&self) -> ExitCode {
        let mut report = self.report.start("binaries");
        report.say(format!("Writing {} records", count(self.workload.records)));
        let backlog = Backlog::write(&self.workload);
        // The first run meets a cold broker, which would flatter the binary that runs second.
        report.record("warm-up", || self.time((Binary::This, GUARANTEES[0]), &backlog));

        let binaries = [Binary::This, Binary::Other];
        let mut rates = Results::new(GUARANTEES.map(|guarantee| binaries.map(|it| (it, guarantee))).as_flattened());
        let mut latencies = Results::new(&binaries);
        for entry in rates.turns(self.rounds) {
            rates.add(entry, report.record(format!("{}, {}", entry.0, entry.1), || self.time(entry, &backlog)));
            report.save(&self.tables(&rates, &latencies));
        }
        for binary in latencies.turns(self.rounds) {
            let run = || self.flow.run_with(|input, output| self.prepare((binary, GUARANTEES[0]), input, output));
            latencies.add(binary, report.record(format!("{binary}, latency"), run));
            report.save(&self.tables(&rates, &latencies));
        }
        report.finish()
    }

    fn time(&self, entry: Entry, backlog: &Backlog) -> Run {
        backlog.time(Job::Redact, entry.1 == GUARANTEES[1], |input, output| self.prepare(entry, input, output))
    }

    fn prepare(&self, (binary, guarantee): Entry, input: &Topic, output: &Topic) -> (Command, Pipeline) {
        let (path, redact) = match binary {
            Binary::This => (Spout::binary(), plugin("redact")),
            Binary::Other => (self.against.clone(), self.plugin.clone().unwrap_or_else(|| plugin("redact"))),
        };
        let pipeline = reading(&self.workload, input).writing(output).with(format!("guarantee = '{guarantee}'"));
        let pipeline = redacting(&redact, pipeline);
        (run_command_of(&path, &pipeline), pipeline)
    }

    fn tables(&self, rates: &Results<Entry, Run>, latencies: &Results<Binary, Latency>) -> String {
        let mut lines = vec![
            legend(self.rounds) + "\n",
            rate::caption(&self.workload),
            "| Redaction by | Guarantee | Records a second | CPU, µs a record | Peak MiB |".into(),
            "|---|---|--:|--:|--:|".into(),
        ];
        lines.extend(rates.entries().map(|entry @ (binary, guarantee)| {
            format!(
                "| {binary} | {guarantee} | {} | {} | {} |",
                cell(rates.spread(entry, |run| run.records_a_second)),
                cell(rates.spread(entry, |run| run.cpu_micros_a_record)),
                cell(rates.spread(entry, |run| run.peak_mib)),
            )
        }));
        [lines.join("\n"), self.flow.table(latencies, |it| it.to_string()), targets_table(rates, latencies)]
            .join("\n\n")
    }
}

impl fmt::Display for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::This => "this binary",
            Self::Other => "the other binary",
        })
    }
}

fn targets_table(rates: &Results<Entry, Run>, latencies: &Results<Binary, Latency>) -> String {
    let ratio = |guarantee, figure| rates.ratio((Binary::This, guarantee), &[(Binary::Other, guarantee)], figure);
    let ([usual, exactly_once], other) = (GUARANTEES, "the other binary");
    let p99 = latencies.ratio(Binary::This, &[Binary::Other], |run| run.p99_millis);
    targets::table([
        ("Records a second", other, Bound::AtLeast(1.0), ratio(usual, |run| run.records_a_second)),
        ("CPU a record", other, Bound::AtMost(1.0), ratio(usual, |run| run.cpu_micros_a_record)),
        ("Exactly once, records a second", other, Bound::AtLeast(1.0), ratio(exactly_once, |run| run.records_a_second)),
        ("99th percentile", other, Bound::AtMost(1.0), p99),
    ])
}

/// Makes the path absolute, as a pipeline file's paths are relative to its own folder.
fn existing_file(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}
