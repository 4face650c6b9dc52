//! Batches against single requests at an HTTP endpoint, and upserts into PostgreSQL against `psql`.

mod upserts;

use std::fmt;
use std::process::ExitCode;

use clap::{Args, value_parser};
use serde::Serialize;
use spouthost_tests::PATIENCE;

use self::upserts::Upserts;
use crate::shared::figures::{cell, number};
use crate::shared::measure::Input;
use crate::shared::posts::Posts;
use crate::shared::report::ReportFlags;
use crate::shared::rounds::{Results, legend};
use crate::shared::targets::{self, Bound};

#[derive(Args)]
pub(crate) struct Sinks {
    /// How many records go in batches, and into the table. A tenth as many go in single requests.
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = value_parser!(u64).range(100_000..))]
    records: u64,
    /// How many times each case runs.
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,
    #[command(flatten)]
    report: ReportFlags,
}

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Single,
    Batches,
    Psql,
    Upserts,
}

#[derive(Serialize)]
struct Rate {
    records_a_second: f64,
}

impl Sinks {
    pub(crate) fn run(&self) -> ExitCode {
        let mut report = self.report.start("sinks");
        report.say("Writing the inputs");
        let (single, batches) = (Posts::write(self.records / 10), Posts::write(self.records).in_batches());
        let upserts = Upserts::write(self.records);
        let mut results = Results::new(&[Case::Single, Case::Batches, Case::Psql, Case::Upserts]);
        for case in results.turns(self.rounds) {
            let time = || match case {
                Case::Single => single.time(PATIENCE).records_a_second,
                Case::Batches => batches.time(PATIENCE).records_a_second,
                Case::Psql => upserts.by_psql(),
                Case::Upserts => upserts.by_spout(),
            };
            results.add(case, report.record(case, || Rate { records_a_second: time() }));
            report.save(&[legend(self.rounds), tables(&results)].join("\n\n"));
        }
        report.finish()
    }
}

fn tables(results: &Results<Case, Rate>) -> String {
    let rate = |rate: &Rate| rate.records_a_second;
    let rows = results.entries().map(|case| format!("| {case} | {} |\n", cell(results.spread(case, rate))));
    let targets = targets::table([
        (
            "Batches, records a second",
            "Single requests",
            Bound::AtLeast(5.0),
            results.ratio(Case::Batches, &[Case::Single], rate),
        ),
        ("Upserts, records a second", "`psql`", Bound::AtLeast(0.5), results.ratio(Case::Upserts, &[Case::Psql], rate)),
    ]);
    format!("| Case | Records a second |\n|---|--:|\n{}\n{targets}", String::from_iter(rows))
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Single => "HTTP, a request for each record",
            Self::Batches => "HTTP, batches of 100",
            Self::Psql => "`psql`, `\\copy` and one upsert",
            Self::Upserts => "The postgres sink",
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} records/s", number(self.records_a_second))
    }
}
