//! The results, for people and for programs.

use serde_json::{Map, json};

use crate::contender::Contender;
use crate::measure::Run;

/// A Markdown table of medians.
pub(crate) fn table(results: &[(Contender, Vec<Run>)]) -> String {
    let (yardstick, its_runs) = &results[0];
    let its_rate = median(its_runs, |run| run.records_a_second);
    let mut lines = vec![
        format!(
            "| Contender | Records/s | Slowest to fastest | Against {yardstick} | CPU, µs a record | Peak MiB | First output, s |"
        ),
        "|---|--:|--:|--:|--:|--:|--:|".into(),
    ];
    for (contender, runs) in results {
        let rates = sorted(runs, |run| run.records_a_second);
        let rate = median(runs, |run| run.records_a_second);
        lines.push(format!(
            "| {contender} | {} | {} to {} | {:.2} | {:.2} | {:.0} | {:.2} |",
            thousands(rate),
            thousands(rates[0]),
            thousands(rates[rates.len() - 1]),
            rate / its_rate,
            median(runs, |run| run.cpu_micros_a_record),
            median(runs, |run| run.peak_mib),
            median(runs, |run| run.seconds_to_first_output),
        ));
    }
    lines.join("\n")
}

/// Every run, by contender.
pub(crate) fn json(results: &[(Contender, Vec<Run>)]) -> String {
    let runs: Map<_, _> = results.iter().map(|(contender, runs)| (contender.to_string(), json!(runs))).collect();
    format!("{:#}", json!(runs))
}

fn median(runs: &[Run], figure: fn(&Run) -> f64) -> f64 {
    let figures = sorted(runs, figure);
    figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
}

fn sorted(runs: &[Run], figure: fn(&Run) -> f64) -> Vec<f64> {
    let mut figures: Vec<f64> = runs.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures
}

/// Rounded to the nearest thousand, as no run is more exact than that.
fn thousands(rate: f64) -> String {
    match (rate / 1000.0).round() as u64 {
        0 => format!("{rate:.0}"),
        thousands @ ..1000 => format!("{thousands},000"),
        thousands => format!("{},{:03},000", thousands / 1000, thousands % 1000),
    }
}
