//! State and lookups: a dedupe beside Kafka Streams, ten times the keys, and a slow service.

mod dedupe;
mod lookups;

use std::process::ExitCode;

use clap::{Args, ValueEnum};

use self::dedupe::{Contender, Events, Outcome};
use super::peer::Peer;
use crate::shared::figures::{cell, count};
use crate::shared::report::ReportFlags;
use crate::shared::rounds::{Results, legend};
use crate::shared::targets::{self, Bound};

#[derive(Args)]
pub(crate) struct State {
    /// The cases to run. [default: all]
    cases: Vec<Case>,
    /// The keys of the dedupe. The case `large` has ten times as many.
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1000..))]
    keys: u64,
    /// How many times each contender runs.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Who runs the dedupe. [default: all]
    #[arg(long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    #[command(flatten)]
    report: ReportFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    Dedupe,
    Large,
    Http,
}

impl State {
    pub(crate) fn run(&self) -> ExitCode {
        let mut report = self.report.start("state");
        let is_wanted = |case| self.cases.is_empty() || self.cases.contains(&case);
        let contenders = if self.contenders.is_empty() { Contender::value_variants() } else { &self.contenders };
        let mut results = Results::new(contenders);
        if is_wanted(Case::Dedupe) {
            Peer::Streams.build();
            // The first run meets a cold broker, which would flatter those that follow it.
            report.record("warm-up", || Events::write(self.keys, 3).time(Contender::Spout));
            for contender in results.turns(self.rounds) {
                results.add(contender, report.record(contender, || Events::write(self.keys, 3).time(contender)));
            }
        }
        let large = is_wanted(Case::Large)
            .then(|| report.record("large", || Events::write(10 * self.keys, 1).time(Contender::Spout)))
            .flatten();
        let lookups = is_wanted(Case::Http).then(|| report.record("http", lookups::a_second)).flatten();

        let ratio = |figure| results.ratio(Contender::Spout, &[Contender::Streams], figure);
        let targets = targets::table([
            ("Dedupe, records a second", "Kafka Streams", Bound::AtLeast(1.5), ratio(|it| it.run.records_a_second)),
            ("Time to restore", "Kafka Streams", Bound::Under(1.0), ratio(|it| it.restore_seconds)),
            (
                "Peak memory with ten times the keys",
                "512 MiB",
                Bound::Under(1.0),
                large.as_ref().map(|it| it.peak_mib() / 512.0),
            ),
            ("Lookups a second, at 20 ms each", "2,000", Bound::AtLeast(1.0), lookups.map(|rate| rate / 2000.0)),
        ]);
        let mut alone = Results::new(&[Contender::Spout]);
        alone.add(Contender::Spout, large);
        let header = "| Keys | Contender | Records a second | CPU, µs a record | Peak MiB | Restore, s |\n|--:|---|--:|--:|--:|--:|";
        let rows = [rows(self.keys, &results), rows(10 * self.keys, &alone)].concat().join("\n");
        report.save(&format!("{}\n\n{header}\n{rows}\n\n{targets}", legend(self.rounds)));
        report.finish()
    }
}

fn rows(keys: u64, results: &Results<Contender, Outcome>) -> Vec<String> {
    let figures: [fn(&Outcome) -> f64; 4] =
        [|it| it.run.records_a_second, |it| it.run.cpu_micros_a_record, Outcome::peak_mib, |it| it.restore_seconds];
    let row = |contender| {
        let cells = figures.map(|figure| cell(results.spread(contender, figure)));
        format!("| {} | {contender} | {} |", count(keys), cells.join(" | "))
    };
    results.entries().map(row).collect()
}
