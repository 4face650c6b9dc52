//! What the sinks report to the core, and what the core reports to the operator.

use std::time::Instant;

use anyhow::anyhow;
use spouthost_core::{Cause, GiveUp, Notice, PartitionId, Verdict};

use super::Driver;
use crate::sink::Report;

impl Driver {
    pub(super) fn take_report(&mut self, sink: usize, report: Report) {
        match report {
            Report::Taken(id) => self.core.handle_taken(sink, id, Instant::now()),
            Report::Verdict(ids, verdict) => self.core.handle_verdict(sink, ids, &verdict, Instant::now()),
            Report::Explained(id, verdict, explanation) => {
                if let Verdict::Fail(reason) | Verdict::Reject(reason) | Verdict::Unavailable { reason, .. } = &verdict
                {
                    self.vitals.refusals.insert(sink, format!("{reason}: {explanation}"));
                }
                self.core.handle_explained(sink, id, &verdict, explanation, Instant::now());
            }
            Report::Closed => self.stop_at_once(),
            Report::Broken(error) => {
                self.fail(error.context(self.sinks.name(sink).to_owned()));
                self.stop_at_once();
            }
        }
    }

    pub(super) fn notice(&mut self, notice: Notice) {
        match &notice {
            Notice::Stopped { partition, offset, cause } => self.stopped(*partition, *offset, cause),
            Notice::GaveUp { cause, .. } => self.vitals.last_given_up = Some(cause.clone()),
            _ => {}
        }
        self.journal.write(&notice, &self.owned);
    }

    fn stopped(&mut self, partition: PartitionId, offset: i64, Cause { stage, message, .. }: &Cause) {
        let what = format!("stopped at {}: {stage}: {message}", self.owned.place(partition, offset));
        if self.holds_stopped {
            return tracing::error!("{what} (`spout unstick` gets past it)");
        }
        let is_explained = self.core.blocker(partition).is_some_and(|blocker| blocker.explanation.is_some());
        let hint = match (self.pipeline.settings.retry.give_up, &self.pipeline.dead_letter) {
            (GiveUp::Stop, None) => ", or set `retry.give_up` or a `[dead_letter]` topic to go past it",
            (GiveUp::Stop, Some(_)) => ", or set `retry.give_up` to go past it",
            _ => "",
        };
        let more =
            if is_explained { "; the endpoint's own reason may quote it, so only a dead letter has that" } else { "" };
        self.fail(anyhow!("{what} (fix the cause and start again{hint}{more})"));
    }
}
