//! What the sinks report to the core, and what the core reports to the operator.

use std::time::Instant;

use anyhow::anyhow;
use spouthost_core::Notice;

use super::Driver;
use crate::sink::Report;

impl Driver {
    pub(super) fn take_report(&mut self, sink: usize, report: Report) {
        match report {
            Report::Taken(id) => self.core.handle_taken(sink, id, Instant::now()),
            Report::Verdict(ids, verdict) => self.core.handle_verdict(sink, ids, &verdict, Instant::now()),
            Report::Closed => self.abandon(),
            Report::Broken(error) => {
                self.fail(error.context(self.outlets.name(sink).to_owned()));
                self.abandon();
            }
        }
    }

    pub(super) fn notice(&mut self, notice: Notice) {
        if let Notice::Stopped { partition, offset, cause } = &notice {
            let place = self.owned.place(*partition, *offset);
            if self.holds_stopped {
                let (stage, message) = (&cause.stage, &cause.message);
                return tracing::error!("stopped at {place}: {stage}: {message} (`spout unstick` gets past it)");
            }
            let hint = "fix the cause and start again, or set `retry.give_up` or a `[dead_letter]` topic to go past it";
            return self.fail(anyhow!("stopped at {place}: {}: {} ({hint})", cause.stage, cause.message));
        }
        self.journal.write(&notice, &self.owned);
    }
}
