//! How fast each contender works through a backlog.

use std::slice;
use std::time::Duration;

use spouthost_tests::{Kafka, Spout, Topic};

use crate::contender::{Aim, Contender};
use crate::disk;
use crate::figures::{cell, count, number};
use crate::measure::{self, Run};
use crate::rounds::Results;
use crate::workload::{Expected, Job, Workload};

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
        let output = self.input.kafka().topic(self.workload.partitions);
        let (mut command, pipeline) = contender.prepare(Aim::Rate, &self.input, &output);
        let process = Spout::spawn(&mut command);
        let run = measure::time(&process, self.workload.records, Duration::MAX, measure::written(&[&output]));
        if contender == Contender::SpoutCopyExactlyOnce {
            // Transaction markers take offsets too, and the last transaction may still be open.
            pipeline.group().wait_until_caught_up(&self.input);
        }
        process.kill();
        if contender.job() == Job::Copy { &self.copied } else { &self.redacted }.check(&[&output]);
        disk::discard([output]);
        run
    }
}

pub(crate) fn table(workload: &Workload, results: &Results<Run>) -> String {
    let Workload { records, size, partitions, compression, .. } = workload;
    let mut lines = vec![
        format!(
            "{} records of about {size} bytes, {partitions} partitions, compression: {compression}.\n",
            count(*records)
        ),
        "| Job | Contender | Records a second | CPU, µs a record | Peak MiB | Last third over middle third |".into(),
        "|---|---|--:|--:|--:|--:|".into(),
    ];
    lines.extend(results.contenders().map(|contender| {
        format!(
            "| {} | {} | {} | {} | {} | {} |",
            if contender.job() == Job::Copy { "Copy" } else { "Redaction" },
            contender.title(),
            cell(results.spread(contender, |run| run.records_a_second)),
            cell(results.spread(contender, |run| run.cpu_micros_a_record)),
            cell(results.spread(contender, |run| run.peak_mib)),
            results.median(contender, |run| run.speed_up).map_or(cell(None), number),
        )
    }));
    lines.join("\n")
}
