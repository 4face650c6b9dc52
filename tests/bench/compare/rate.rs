//! How fast each contender works through a backlog.

use std::process::Command;
use std::slice;
use std::time::Duration;

use spouthost_tests::{Kafka, Pipeline, Spout, Topic};

use super::contender::Contender;
use super::peer::Tuning;
use crate::shared::disk;
use crate::shared::figures::{cell, count, number};
use crate::shared::measure::{self, Run};
use crate::shared::rounds::Results;
use crate::shared::workload::{Expected, Job, Workload};

/// The one input of all runs.
pub(crate) struct Backlog {
    workload: Workload,
    input: Topic,
    copied: Expected,
    redacted: Expected,
}

impl Backlog {
    pub(crate) fn write(workload: &Workload) -> Backlog {
        let input = Kafka::shared().topic(workload.partitions);
        workload.write(slice::from_ref(&input));
        let (copied, redacted) = (workload.after(Job::Copy), workload.after(Job::Redact));
        Backlog { workload: workload.clone(), input, copied, redacted }
    }

    pub(crate) fn run(&self, contender: Contender) -> Run {
        let prepare = |input: &Topic, output: &Topic| contender.prepare(Tuning::Rate, &self.workload, input, output);
        if contender == Contender::SpoutRedactDrop {
            return self.time_by_commits(prepare(&self.input, &self.input));
        }
        self.time(contender.job(), contender == Contender::SpoutCopyExactlyOnce, prepare)
    }

    /// Times a pipeline that writes nothing.
    fn time_by_commits(&self, (mut command, pipeline): (Command, Pipeline)) -> Run {
        let commits = || pipeline.group().committed_of(&self.input, self.workload.partitions);
        let committed = || commits().iter().map(|&offset| offset.max(0) as u64).sum();
        measure::time(&Spout::spawn(&mut command), self.workload.records, Duration::MAX, committed)
    }

    /// Times the command that `prepare` makes for an input and an output, and checks that it did `job`.
    pub(crate) fn time(
        &self,
        job: Job,
        has_transactions: bool,
        prepare: impl FnOnce(&Topic, &Topic) -> (Command, Pipeline),
    ) -> Run {
        let output = self.input.kafka().topic(self.workload.partitions);
        let (mut command, pipeline) = prepare(&self.input, &output);
        let process = Spout::spawn(&mut command);
        let run = measure::time(&process, self.workload.records, Duration::MAX, measure::written(&[&output]));
        if has_transactions {
            // Transaction markers take offsets too, and the last transaction may still be open.
            pipeline.group().wait_until_caught_up(&self.input);
        }
        process.kill();
        let expected = if job == Job::Copy { &self.copied } else { &self.redacted };
        expected.check(&[&output]);
        disk::discard([output]);
        run
    }
}

/// The line above a table of rates.
pub(crate) fn caption(workload: &Workload) -> String {
    let Workload { records, size, partitions, compression, secure, .. } = workload;
    let (records, more) = (count(*records), if *secure { " both ways, and TLS" } else { "" });
    format!("{records} records of about {size} bytes, {partitions} partitions, compression: {compression}{more}.\n")
}

pub(crate) fn table(workload: &Workload, results: &Results<Contender, Run>) -> String {
    let job = |contender: Contender| if contender.job() == Job::Copy { "Copy" } else { "Redaction" };
    table_of(workload, results, |contender| (job(contender), contender.title()))
}

/// A table of rates, with the job and the contender that `titles` gives for each entry.
pub(crate) fn table_of<E: Copy + PartialEq>(
    workload: &Workload,
    results: &Results<E, Run>,
    titles: impl Fn(E) -> (&'static str, &'static str),
) -> String {
    let mut lines = vec![
        caption(workload),
        "| Job | Contender | Records a second | CPU, µs a record | Peak MiB | Last third over middle third |".into(),
        "|---|---|--:|--:|--:|--:|".into(),
    ];
    lines.extend(results.entries().map(|entry| {
        let (job, contender) = titles(entry);
        format!(
            "| {job} | {contender} | {} | {} | {} | {} |",
            cell(results.spread(entry, |run| run.records_a_second)),
            cell(results.spread(entry, |run| run.cpu_micros_a_record)),
            cell(results.spread(entry, |run| run.peak_mib)),
            results.median(entry, |run| run.speed_up).map_or(cell(None), number),
        )
    }));
    lines.join("\n")
}
