//! Spout beside the others: rates, then latency, and the targets that follow from both.

use std::fs;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::contender::Contender;
use crate::figures::count;
use crate::journal::Journal;
use crate::latency::{self, Flow, Latency};
use crate::measure::Run;
use crate::rate::{self, Backlog};
use crate::rounds::Results;
use crate::workload::Workload;
use crate::{chart, targets};

#[derive(Args)]
pub(crate) struct Comparison {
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
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Rate,
    Latency,
}

impl Comparison {
    pub(crate) fn run(&self, journal: &mut Journal) {
        let mut rates = Results::new(&self.entrants(Part::Rate, Contender::value_variants()));
        let mut latencies = Results::new(&self.entrants(Part::Latency, &latency::CONTENDERS));
        // A path that cannot be written is found now, and not after the first run.
        self.save(journal, &rates, &latencies);
        rates.contenders().chain(latencies.contenders()).for_each(Contender::build);

        if rates.contenders().next().is_some() {
            journal.say(format!("Writing {} records", count(self.workload.records)));
            let backlog = Backlog::write(&self.workload);
            for contender in rates.turns(self.rounds) {
                rates.add(contender, journal.record(contender, || backlog.run(contender)));
                self.save(journal, &rates, &latencies);
            }
        }
        for contender in latencies.turns(self.rounds) {
            latencies.add(contender, journal.record(format!("{contender} latency"), || self.flow.run(contender)));
            self.save(journal, &rates, &latencies);
        }
    }

    fn entrants(&self, part: Part, candidates: &[Contender]) -> Vec<Contender> {
        let is_wanted = |contender: &Contender| {
            self.only.is_none_or(|only| only == part)
                && (self.contenders.is_empty() || self.contenders.contains(contender))
        };
        candidates.iter().copied().filter(is_wanted).collect()
    }

    fn save(&self, journal: &Journal, rates: &Results<Run>, latencies: &Results<Latency>) {
        let mut tables = vec![format!("Medians, with the lowest and highest in brackets. Rounds: {}.", self.rounds)];
        tables.extend(rates.contenders().next().map(|_| rate::table(&self.workload, rates)));
        tables.extend(latencies.contenders().next().map(|_| self.flow.table(latencies)));
        tables.push(targets::table(rates, latencies, self.flow.flow));
        journal.save(&tables.join("\n\n"));
        if let Some(path) = &self.chart {
            fs::write(path, chart::svg(rates, latencies))
                .unwrap_or_else(|error| panic!("cannot write {path:?}: {error}"));
        }
    }
}
