//! Spout beside the others: rates, then latency, and the targets that follow from both.

pub(crate) mod bare;
mod binaries;
mod chart;
mod contender;
mod formats;
mod latency;
mod peer;
mod rate;
mod state;
mod targets;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};

pub(crate) use self::binaries::Binaries;
use self::contender::Contender;
pub(crate) use self::formats::Formats;
use self::latency::{Flow, Latency};
use self::rate::Backlog;
pub(crate) use self::state::State;
use crate::shared::figures::count;
use crate::shared::measure::Run;
use crate::shared::report::{Report, ReportFlags};
use crate::shared::rounds::{Results, legend};
use crate::shared::workload::Workload;

#[derive(Args)]
pub(crate) struct Compare {
    #[command(flatten)]
    workload: Workload,
    #[command(flatten)]
    flow: Flow,
    /// How many times each contender runs.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Who runs. [default: all]
    #[arg(long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// Time only this. Latency is timed for spout-redact and streams-redact.
    #[arg(long)]
    only: Option<Part>,
    /// Also draw the results in this SVG file.
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
    #[command(flatten)]
    report: ReportFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Rate,
    Latency,
}

impl Compare {
    pub(crate) fn run(&self) -> ExitCode {
        let mut report = self.report.start("comparison");
        let mut rates = Results::new(&self.contenders_in(Part::Rate, Contender::value_variants()));
        let mut latencies = Results::new(&self.contenders_in(Part::Latency, &latency::CONTENDERS));
        // Saving now finds a path that cannot be written before the first run.
        self.save(&report, &rates, &latencies);
        for contender in rates.entries().chain(latencies.entries()) {
            contender.build();
        }

        if !rates.is_empty() {
            report.say(format!("Writing {} records", count(self.workload.records)));
            let backlog = Backlog::write(&self.workload);
            for contender in rates.turns(self.rounds) {
                rates.add(contender, report.record(contender, || backlog.run(contender)));
                self.save(&report, &rates, &latencies);
            }
        }
        for contender in latencies.turns(self.rounds) {
            latencies.add(contender, report.record(format!("{contender} latency"), || self.flow.run(contender)));
            self.save(&report, &rates, &latencies);
        }
        report.finish()
    }

    fn contenders_in(&self, part: Part, candidates: &[Contender]) -> Vec<Contender> {
        let is_wanted = |contender: &Contender| {
            self.only.is_none_or(|only| only == part)
                && (self.contenders.is_empty() || self.contenders.contains(contender))
        };
        candidates.iter().copied().filter(is_wanted).collect()
    }

    fn save(&self, report: &Report, rates: &Results<Contender, Run>, latencies: &Results<Contender, Latency>) {
        let mut tables = vec![legend(self.rounds)];
        if !rates.is_empty() {
            tables.push(rate::table(&self.workload, rates));
        }
        if !latencies.is_empty() {
            tables.push(self.flow.table(latencies, |contender| contender.title().into()));
        }
        tables.push(targets::table(rates, latencies, self.flow.flow, self.workload.secure));
        report.save(&tables.join("\n\n"));
        if let Some(path) = &self.chart {
            fs::write(path, chart::svg(rates, latencies))
                .unwrap_or_else(|error| panic!("cannot write {path:?}: {error}"));
        }
    }
}
