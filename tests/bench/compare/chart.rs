//! The comparison as bars, in SVG. It has no background, and its colours are mid-tones that show on light and dark.

use super::contender::Contender;
use super::latency::Latency;
use crate::shared::figures::{Spread, number};
use crate::shared::measure::Run;
use crate::shared::rounds::Results;
use crate::shared::workload::Job;

const INK: &str = "#747c86";
const SPOUT: &str = "#2f81f7";
const OTHERS: &str = "#9aa1aa";

const PANEL_WIDTH: usize = 430;
const LABEL_WIDTH: f64 = 140.0;
const LONGEST_BAR: f64 = 200.0;
const ROW_HEIGHT: usize = 24;

struct Panel {
    title: &'static str,
    bars: Vec<(Contender, Spread)>,
}

pub(crate) fn svg(rates: &Results<Contender, Run>, latencies: &Results<Contender, Latency>) -> String {
    let mut panels = vec![
        Panel::new("Redaction, records a second (more is better)", rates, Job::Redact, |run| run.records_a_second),
        Panel::new("Copy, records a second (more is better)", rates, Job::Copy, |run| run.records_a_second),
        Panel::new("Redaction, µs of CPU a record (less is better)", rates, Job::Redact, |run| {
            run.cpu_micros_a_record
        }),
        Panel::new("Redaction, peak MiB (less is better)", rates, Job::Redact, |run| run.peak_mib),
        Panel::new("Latency at the 99th percentile, ms (less is better)", latencies, Job::Redact, |run| run.p99_millis),
        Panel::new("Launch to first output, s (less is better)", latencies, Job::Redact, |run| run.launch_seconds),
    ];
    panels.retain(|panel| !panel.bars.is_empty());

    let mut body = String::new();
    let mut top = 0;
    for pair in panels.chunks(2) {
        body.extend(pair.iter().enumerate().map(|(column, panel)| panel.draw(column * PANEL_WIDTH, top)));
        top += (pair.iter().map(|panel| panel.bars.len()).max().unwrap_or(0) + 2) * ROW_HEIGHT;
    }
    let (width, height) = (2 * PANEL_WIDTH, top + ROW_HEIGHT);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" font-family="system-ui, sans-serif" font-size="13" fill="{INK}">
<title>Spout beside Flink and Kafka Streams</title>
{body}<text x="4" y="{top}" dy="12">Bars are medians. Lines reach from the lowest run to the highest.</text>
</svg>
"#
    )
}

impl Panel {
    fn new<T>(title: &'static str, results: &Results<Contender, T>, job: Job, figure: fn(&T) -> f64) -> Panel {
        let contenders = results.entries().filter(|contender| contender.job() == job);
        Panel { title, bars: contenders.filter_map(|each| Some((each, results.spread(each, figure)?))).collect() }
    }

    fn draw(&self, left: usize, top: usize) -> String {
        let scale = LONGEST_BAR / self.bars.iter().map(|(_, spread)| spread.most).fold(f64::MIN_POSITIVE, f64::max);
        let bar = |(row, (contender, spread)): (usize, &(Contender, Spread))| {
            let [least, median, most] = [spread.least, spread.median, spread.most].map(|figure| figure * scale);
            let colour = if contender.is_spout() { SPOUT } else { OTHERS };
            let y = ROW_HEIGHT * (row + 1) + 16;
            let name = contender.title();
            let figure = number(spread.median);
            format!(
                r#"<g transform="translate({LABEL_WIDTH} {y})"><text x="-8" y="4" text-anchor="end">{name}</text><rect y="-8" width="{median:.1}" height="16" rx="2" fill="{colour}"/><path d="M{least:.1} 0H{most:.1}" stroke="{INK}" stroke-width="2"/><text x="{most:.1}" dx="6" y="4">{figure}</text></g>
"#
            )
        };
        let title = self.title;
        let bars: String = self.bars.iter().enumerate().map(bar).collect();
        format!(
            r#"<g transform="translate({left} {top})"><text x="4" y="18" font-size="14" font-weight="600">{title}</text>
{bars}</g>
"#
        )
    }
}
