//! Redaction of Avro records, and redaction by jq, beside Kafka Streams.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::process::{Command, ExitCode};

use clap::{Args, ValueEnum};
use spouthost_tests::{Pipeline, Registry, Topic, unique};

use super::peer::{Peer, Tuning};
use super::rate::{self, Backlog};
use crate::shared::avro;
use crate::shared::figures::{cell, count, number};
use crate::shared::measure::Run;
use crate::shared::pipelines::{redacting, run_command};
use crate::shared::process::ThreadShares;
use crate::shared::report::ReportFlags;
use crate::shared::rounds::{Results, legend};
use crate::shared::targets::{self, Bound};
use crate::shared::workload::{Format, Job, Workload};

#[derive(Args)]
pub(crate) struct Formats {
    #[command(flatten)]
    workload: Workload,
    /// How many times each contender runs.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Who runs. [default: all]
    #[arg(long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    #[command(flatten)]
    report: ReportFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Contender {
    /// Spout with decode, builtin:redact and encode.
    AvroRedact,
    /// The same with jq.
    AvroJq,
    /// Kafka Streams with Avro's generic records.
    AvroStreams,
    /// Spout copying the bytes with no stage, which is what the Kafka client allows.
    AvroCopy,
    /// Spout with builtin:redact.
    JsonRedact,
    /// Spout with jq.
    JsonJq,
    /// Kafka Streams with Jackson.
    JsonStreams,
}

impl Formats {
    pub(crate) fn run(&self) -> ExitCode {
        let mut report = self.report.start("formats");
        let is_wanted = |contender: &Contender| self.contenders.is_empty() || self.contenders.contains(contender);
        let contenders: Vec<_> = Contender::value_variants().iter().copied().filter(is_wanted).collect();
        if contenders.iter().any(|contender| contender.is_streams()) {
            Peer::Streams.build();
        }

        let schema_id = Registry::shared().register(&unique("orders"), &avro::schema());
        let mut backlogs = HashMap::new();
        for format in contenders.iter().map(|contender| contender.format(schema_id)) {
            backlogs.entry(format).or_insert_with(|| {
                report.say(format!("Writing {} records", count(self.workload.records)));
                Backlog::write(&Workload { format, ..self.workload.clone() })
            });
        }
        let time = |contender: Contender| {
            let backlog = &backlogs[&contender.format(schema_id)];
            backlog.time(contender.job(), false, |input, output| contender.prepare(input, output))
        };
        // The first run meets a cold broker, which would flatter those that follow it.
        report.record("warm-up", || time(contenders[0]));

        let mut results = Results::new(&contenders);
        for contender in results.turns(self.rounds) {
            results.add(contender, report.record(contender, || time(contender)));
            let rates = rate::table_of(&self.workload, &results, Contender::titles);
            report.save(&[legend(self.rounds), rates, targets_table(&results), threads_table(&results)].join("\n\n"));
        }
        report.finish()
    }
}

impl Contender {
    fn is_avro(self) -> bool {
        matches!(self, Self::AvroRedact | Self::AvroJq | Self::AvroStreams | Self::AvroCopy)
    }

    fn is_streams(self) -> bool {
        matches!(self, Self::AvroStreams | Self::JsonStreams)
    }

    fn format(self, schema_id: u32) -> Format {
        if self.is_avro() { Format::Avro { schema_id } } else { Format::Json }
    }

    fn job(self) -> Job {
        if self == Self::AvroCopy { Job::Copy } else { Job::Redact }
    }

    /// How tables name the job, and who does it.
    fn titles(self) -> (&'static str, &'static str) {
        match self {
            Self::AvroRedact => ("Avro redaction", "Spout, `builtin:redact`"),
            Self::AvroJq => ("Avro redaction", "Spout, jq"),
            Self::AvroStreams => ("Avro redaction", "Kafka Streams"),
            Self::AvroCopy => ("Avro copy", "Spout, no stage"),
            Self::JsonRedact => ("JSON redaction", "Spout, `builtin:redact`"),
            Self::JsonJq => ("JSON redaction", "Spout, jq"),
            Self::JsonStreams => ("JSON redaction", "Kafka Streams"),
        }
    }

    /// Returns the command that does the job as a new group until it is killed, and the pipeline that holds its files.
    fn prepare(self, input: &Topic, output: &Topic) -> (Command, Pipeline) {
        let registry = (self.is_avro() && self.job() == Job::Redact).then(|| Registry::shared().url().to_owned());
        let pipeline = match &registry {
            Some(url) => Pipeline::reading(input)
                .with(format!("schema_registry.url = '{url}'\nsource.decode = ['value']"))
                .with(format!("[[sink]]\ntype = 'kafka'\ntopic = '{output}'\nencode.value = 'source'")),
            None => Pipeline::reading(input).writing(output),
        };
        let pipeline = match self {
            Self::AvroRedact | Self::JsonRedact => redacting(Path::new("builtin:redact"), pipeline),
            Self::AvroJq | Self::JsonJq => pipeline.with("[[transform]]\njq = '.email = \"***\"'"),
            Self::AvroCopy => pipeline,
            Self::AvroStreams | Self::JsonStreams => {
                let mut command = Peer::Streams.command(Job::Redact, Tuning::Rate, &pipeline, input, output);
                command.args(registry);
                return (command, pipeline);
            }
        };
        (run_command(&pipeline), pipeline)
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}

fn targets_table(results: &Results<Contender, Run>) -> String {
    let avro = |figure| results.ratio(Contender::AvroRedact, &[Contender::AvroStreams], figure);
    let jq = results.ratio(Contender::JsonJq, &[Contender::JsonStreams], |run| run.cpu_micros_a_record);
    targets::table([
        ("Avro redaction, records a second", "Kafka Streams", Bound::AtLeast(1.3), avro(|run| run.records_a_second)),
        ("Avro redaction, peak memory", "Kafka Streams", Bound::Under(0.5), avro(|run| run.peak_mib)),
        ("JSON redaction by jq, CPU a record", "Kafka Streams", Bound::AtMost(2.0), jq),
    ])
}

/// Splits Spout's CPU time by kind of thread, which tells whether the Kafka client or the job holds it back.
fn threads_table(results: &Results<Contender, Run>) -> String {
    let mut lines = vec![
        "Spout's CPU by kind of thread, in µs a record.\n".to_owned(),
        "| Job | Contender | The Kafka clients' threads | The driver | The workers | The workers' share |".into(),
        "|---|---|--:|--:|--:|--:|".into(),
    ];
    lines.extend(results.entries().filter(|contender| !contender.is_streams()).map(|contender| {
        let share = |run: &Run, kind: fn(ThreadShares) -> f64| run.thread_shares.map_or(f64::NAN, kind);
        let micros = |kind| {
            results.median(contender, |run| share(run, kind) * run.cpu_micros_a_record).map_or(cell(None), number)
        };
        let percent = results.median(contender, |run| share(run, |shares| shares.workers) * 100.0);
        let (job, title) = contender.titles();
        format!(
            "| {job} | {title} | {} | {} | {} | {} |",
            micros(|shares| shares.client),
            micros(|shares| shares.driver),
            micros(|shares| shares.workers),
            percent.map_or(cell(None), |percent| format!("{percent:.0}%")),
        )
    }));
    lines.join("\n")
}
