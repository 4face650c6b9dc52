//! Redaction by two binaries of Spout in turn, which shows whether a change costs speed.

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use spouthost_tests::{Pipeline, Spout, plugin};

use super::rate::{self, Backlog};
use crate::shared::figures::{cell, count};
use crate::shared::measure::Run;
use crate::shared::pipelines::{redacting, run_command_of};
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

impl Binaries {
    pub(crate) fn run(&self) -> ExitCode {
        let mut report = self.report.start("binaries");
        report.say(format!("Writing {} records", count(self.workload.records)));
        let backlog = Backlog::write(&self.workload);
        // The first run meets a cold broker, which would flatter the binary that runs second.
        report.record("warm-up", || self.time(Binary::This, &backlog));

        let mut results = Results::new(&[Binary::This, Binary::Other]);
        for binary in results.turns(self.rounds) {
            results.add(binary, report.record(binary, || self.time(binary, &backlog)));
            report.save(&[legend(self.rounds), self.table(&results), targets_table(&results)].join("\n\n"));
        }
        report.finish()
    }

    fn time(&self, binary: Binary, backlog: &Backlog) -> Run {
        let (path, redact) = match binary {
            Binary::This => (Spout::binary(), plugin("redact")),
            Binary::Other => (self.against.clone(), self.plugin.clone().unwrap_or_else(|| plugin("redact"))),
        };
        backlog.time(Job::Redact, false, |input, output| {
            let pipeline = redacting(&redact, Pipeline::reading(input).writing(output));
            (run_command_of(&path, &pipeline), pipeline)
        })
    }

    fn table(&self, results: &Results<Binary, Run>) -> String {
        let mut lines = vec![
            rate::caption(&self.workload),
            "| Redaction by | Records a second | CPU, µs a record | Peak MiB |".into(),
            "|---|--:|--:|--:|".into(),
        ];
        lines.extend(results.entries().map(|binary| {
            format!(
                "| {binary} | {} | {} | {} |",
                cell(results.spread(binary, |run| run.records_a_second)),
                cell(results.spread(binary, |run| run.cpu_micros_a_record)),
                cell(results.spread(binary, |run| run.peak_mib)),
            )
        }));
        lines.join("\n")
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

fn targets_table(results: &Results<Binary, Run>) -> String {
    let ratio = |figure| results.ratio(Binary::This, &[Binary::Other], figure);
    targets::table([
        ("Redaction, records a second", "the other binary", Bound::AtLeast(1.0), ratio(|run| run.records_a_second)),
        ("Redaction, CPU a record", "the other binary", Bound::AtMost(1.0), ratio(|run| run.cpu_micros_a_record)),
    ])
}

/// Makes the path absolute, as a pipeline file's paths are relative to its own folder.
fn existing_file(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}
