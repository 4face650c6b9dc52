//! What it costs when 1% of records fail: at a plugin, at an HTTP endpoint, or at the broker.

mod case;
mod refusals;

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueEnum};

use self::case::{Case, Sizes};
use crate::shared::figures::{cell, count};
use crate::shared::measure::Run;
use crate::shared::report::ReportFlags;
use crate::shared::rounds::{Results, legend};
use crate::shared::targets::{self, Bound};

/// The time that exactly-once may take for its records, in seconds.
const REFUSALS_TARGET: f64 = 20.0;

#[derive(Args)]
pub(crate) struct Failures {
    /// Which cases run, each with the case that it is compared with. [default: all]
    #[arg(value_name = "CASE", value_delimiter = ',')]
    cases: Vec<Case>,
    #[command(flatten)]
    sizes: Sizes,
    /// How many times each case runs.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// After how many seconds a run is cut short. It is then measured and checked as far as it got.
    #[arg(long, value_name = "SECONDS", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    deadline: u64,
    #[command(flatten)]
    report: ReportFlags,
}

impl Failures {
    pub(crate) fn run(&self) -> ExitCode {
        let mut report = self.report.start("failures");
        let deadline = Duration::from_secs(self.deadline);
        let cases: Vec<Case> = Case::value_variants().iter().copied().filter(|case| self.wants(*case)).collect();
        report.say("Writing the inputs");
        let inputs: HashMap<_, _> = cases.iter().map(|case| (*case, case.write_input(&self.sizes))).collect();
        // The first run meets a cold broker, which would flatter the cases that are compared with it.
        report.record("warm-up", || inputs[&cases[0]].time(deadline));

        let mut results = Results::new(&cases);
        for case in results.turns(self.rounds) {
            results.add(case, report.record(case, || inputs[&case].time(deadline)));
            report.save(&[legend(self.rounds), self.table(&results), self.targets_table(&results)].join("\n\n"));
        }
        report.finish()
    }

    fn wants(&self, case: Case) -> bool {
        self.cases.is_empty() || self.cases.iter().any(|wanted| *wanted == case || wanted.against() == Some(case))
    }

    /// How long all the records of a case take at the rate of this run.
    fn seconds_for_all(&self, case: Case, run: &Run) -> f64 {
        case.records(&self.sizes) as f64 / run.records_a_second
    }

    fn table(&self, results: &Results<Case, Run>) -> String {
        let mut lines = vec![
            "| Case | | Records done | Records a second | Seconds for all | CPU, µs a record |".to_owned(),
            "|---|---|--:|--:|--:|--:|".into(),
        ];
        lines.extend(results.entries().map(|case| {
            let done = results.median(case, |run| run.records as f64).unwrap_or_default() as u64;
            let records = case.records(&self.sizes);
            format!(
                "| `{case}` | {} | {} | {} | {} | {} |",
                case.about(),
                if done < records { format!("{} of {}", count(done), count(records)) } else { count(records) },
                cell(results.spread(case, |run| run.records_a_second)),
                cell(results.spread(case, |run| self.seconds_for_all(case, run))),
                cell(results.spread(case, |run| run.cpu_micros_a_record)),
            )
        }));
        lines.join("\n")
    }

    fn targets_table(&self, results: &Results<Case, Run>) -> String {
        let share = |case: Case| results.ratio(case, case.against().as_slice(), |run| run.records_a_second);
        let refusals = format!("Exactly once with 1% refused, time for {} records", count(self.sizes.refusal_records));
        let rate = results.median(Case::Refusals, |run| run.records_a_second);
        let seconds = rate.map(|rate| self.sizes.refusal_records as f64 / rate);
        let allowed = format!("{REFUSALS_TARGET} s");
        targets::table([
            ("Rate with 1% retried, `rewind` mode", "no retries", Bound::AtLeast(0.25), share(Case::RetryRewind)),
            ("Rate with 1% retried, `record` mode", "no retries", Bound::AtLeast(0.25), share(Case::RetryRecord)),
            ("Rate with 1% of 503s", "no 503s", Bound::AtLeast(0.5), share(Case::Http503)),
            (&refusals, &allowed, Bound::Under(1.0), seconds.map(|seconds| seconds / REFUSALS_TARGET)),
        ])
    }
}
