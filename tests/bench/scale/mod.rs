//! Spout alone: whether cost grows faster than the work, in any direction.

mod case;
mod languages;
mod stuck;

use std::process::ExitCode;

use clap::{Args, ValueEnum};

use self::case::Case;
use crate::shared::figures::{Spread, count, number};
use crate::shared::measure::Run;
use crate::shared::report::ReportFlags;
use crate::shared::targets::{self, Bound};

#[derive(Args)]
pub(crate) struct Scale {
    /// Which cases run, each with the case that it is compared with. [default: all]
    #[arg(value_name = "CASE", value_delimiter = ',')]
    cases: Vec<Case>,
    /// How many records the usual case has. The others are sized from it.
    #[arg(long, default_value_t = 1_500_000, value_parser = clap::value_parser!(u64).range(1000..))]
    records: u64,
    /// How many times each case runs.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    #[command(flatten)]
    report: ReportFlags,
}

/// The medians of a case's runs.
struct Row {
    case: Case,
    records: f64,
    /// Records a second, µs of CPU a record, ns of CPU a byte and peak MiB.
    figures: [f64; 4],
}

impl Scale {
    pub(crate) fn run(&self) -> ExitCode {
        let mut report = self.report.start("scale");
        // The first run meets a cold broker, which would flatter the cases that are compared with it.
        report.say("Warming the broker");
        report.record("warm-up", || Case::Usual.write_input(self.records).time(Case::Usual.deadline(self.records)));

        let mut rows = Vec::new();
        for &case in Case::value_variants().iter().filter(|case| self.wants(**case)) {
            // The first run writes the input, so that a failure to write it costs only this case.
            let mut input = None;
            let deadline = case.deadline(self.records);
            let mut run = || input.get_or_insert_with(|| case.write_input(self.records)).time(deadline);
            let runs: Vec<Run> = (0..self.rounds).filter_map(|_| report.record(case, &mut run)).collect();
            rows.extend(Row::new(case, &runs));
            report.save(&table(&rows));
        }
        report.finish()
    }

    fn wants(&self, case: Case) -> bool {
        self.cases.is_empty() || self.cases.iter().any(|wanted| *wanted == case || wanted.against() == Some(case))
    }
}

impl Row {
    fn new(case: Case, runs: &[Run]) -> Option<Row> {
        let median = |figure: fn(&Run) -> f64| Some(Spread::of(runs, figure)?.median);
        let rate = median(|run| run.records_a_second)?;
        let cpu = median(|run| run.cpu_micros_a_record)?;
        let figures = [rate, cpu, cpu * 1000.0 / case.size() as f64, median(|run| run.peak_mib)?];
        Some(Row { case, records: median(|run| run.records as f64)?, figures })
    }
}

fn table(rows: &[Row]) -> String {
    let mut lines = vec![
        "In brackets is the ratio to the case that the row is against.\n".to_owned(),
        "| Case | | Against | Records | Records a second | CPU, µs a record | CPU, ns a byte | Peak MiB |".into(),
        "|---|---|---|--:|--:|--:|--:|--:|".into(),
    ];
    lines.extend(rows.iter().map(|Row { case, records, figures }| {
        let base = rows.iter().find(|row| Some(row.case) == case.against());
        let cells = [0, 1, 2, 3].map(|column| match base {
            Some(base) => format!("{} ({})", number(figures[column]), number(figures[column] / base.figures[column])),
            None => number(figures[column]),
        });
        let against = base.map(|base| format!("`{}`", base.case)).unwrap_or_default();
        format!("| `{case}` | {} | {against} | {} | {} |", case.about(), count(*records as u64), cells.join(" | "))
    }));
    let cpu_a_byte = |case| rows.iter().find(|row| row.case == case).map(|row| row.figures[2]);
    let growth = |measure, case| {
        let ratio = cpu_a_byte(case).zip(cpu_a_byte(Case::Usual)).map(|(more, usual)| more / usual);
        (measure, "`usual`", Bound::AtMost(1.25), ratio)
    };
    let gain = |measure, case: Case, least| {
        let ratio = case.against().and_then(cpu_a_byte).zip(cpu_a_byte(case)).map(|(released, now)| released / now);
        (measure, "The first release's SDK", Bound::AtLeast(least), ratio)
    };
    let targets = targets::table([
        growth("CPU a byte at ten times the records", Case::Backlog),
        growth("CPU a byte at ten times the partitions", Case::MorePartitions),
        growth("CPU a byte at ten times the size", Case::Size),
        gain("Records for the same CPU, in Python", Case::Python, 2.0),
        gain("Records for the same CPU, in JavaScript", Case::Javascript, 6.0),
    ]);
    lines.join("\n") + "\n\n" + &targets
}
