//! Writes given-up records to the dead-letter topic, in a form that it takes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use spouthost_core::Verdict;

use super::Reporter;
use super::outage::Outage;
use crate::batch::Header;
use crate::config;
use crate::model::letter::{Form, Letter};
use crate::produce::{self, Flaw, Found, Outcome, Outgoing};
use crate::tenant::Tenant;

pub(crate) struct DeadLetterSink {
    config: config::DeadLetter,
    tenant: Option<Arc<Tenant>>,
    /// Its number among the sinks.
    sink: usize,
    producer: produce::Shared,
    reporter: Reporter,
    outage: Outage,
    /// What the topic has been found to need. It holds for all later letters, which are then not refused in turn.
    form: Form,
    /// The smallest letter that was too large.
    refused_bytes: usize,
    in_flight: HashMap<u64, Sent>,
}

/// How a letter was written.
struct Sent {
    has_key: bool,
    has_timestamp: bool,
    /// Its size, if a brief form would have been smaller.
    reducible_from: Option<usize>,
}

impl DeadLetterSink {
    pub(crate) fn new(
        config: &config::DeadLetter,
        sink: usize,
        tenant: Option<Arc<Tenant>>,
        producer: produce::Shared,
        reporter: Reporter,
    ) -> Self {
        Self {
            config: config.clone(),
            tenant,
            sink,
            producer,
            reporter,
            outage: Outage::new("the dead-letter topic"),
            form: Form::default(),
            refused_bytes: usize::MAX,
            in_flight: HashMap::new(),
        }
    }

    /// How many letters it can take: any number, or none while the topic is not known to take them.
    pub(crate) fn room(&mut self) -> usize {
        let mut producer = self.producer.lock();
        let found = match self.tenant.as_ref().and_then(|tenant| tenant.forbids_writing(&self.config.topic)) {
            Some(reason) => Found::Refused(reason.into()),
            None => producer.find(&self.config.topic, None, None),
        };
        let room = if matches!(found, Found::Ready(_)) { usize::MAX } else { 0 };
        self.outage.update(producer.stall(self.sink).or(found.obstacle()));
        room
    }

    pub(crate) fn obstacle(&self) -> Option<Arc<str>> {
        self.outage.reason()
    }

    pub(crate) fn send(&mut self, id: u64, letter: Letter<'_>) {
        let letter = Letter { payload: letter.payload && self.config.payload, ..letter };
        let mut producer = self.producer.lock();
        let Found::Ready(destination) = producer.find(&self.config.topic, None, None) else {
            return self.reporter.verdict(id, Verdict::Withdrawn);
        };
        let (full, brief) = (letter.write(self.form), letter.write(Form { is_brief: true, ..self.form }));
        let reducible_from = Some(full.bytes()).filter(|&bytes| brief.bytes() < bytes && bytes < self.refused_bytes);
        let written = if reducible_from.is_some() { full } else { brief };
        let (key, value, timestamp) = (written.key.as_deref(), written.value, written.timestamp);
        let (has_key, has_timestamp) = (key.is_some(), timestamp.is_some());
        self.in_flight.insert(id, Sent { has_key, has_timestamp, reducible_from });
        let mut headers = written.headers.iter().map(|(name, value)| Header { name, value: value.as_deref() });
        producer.send(destination, &Outgoing { key, value, partition: None, timestamp }, &mut headers, self.sink, id);
    }

    /// Fails a letter that cannot be made.
    pub(crate) fn refuse(&self, id: u64, error: &anyhow::Error) {
        self.reporter.verdict(id, Verdict::Reject(format!("{error:#}").into()));
    }

    pub(crate) fn cancel(&mut self) {
        self.producer.lock().cancel(self.sink);
    }

    /// The core's verdict on letters. One that was refused is handed back, if there is another form to try.
    pub(crate) fn judge(&mut self, ids: Range<u64>, outcome: &Outcome) -> Verdict {
        // Only letters that were written are reported together.
        let sent = ids.fold(None, |_, id| self.in_flight.remove(&id));
        match sent.zip(outcome.flaw) {
            Some((sent, flaw)) if self.adapt(&sent, flaw) => Verdict::Withdrawn,
            _ => outcome.verdict.clone(),
        }
    }

    /// Changes how letters are written, and returns whether this one would now be different.
    fn adapt(&mut self, sent: &Sent, flaw: Flaw) -> bool {
        match (flaw, sent.reducible_from) {
            (Flaw::Size, Some(bytes)) => self.refused_bytes = self.refused_bytes.min(bytes),
            (Flaw::Size, None) => return false,
            (Flaw::Timestamp, _) if sent.has_timestamp => self.form.is_restamped = true,
            _ if !sent.has_key => self.form.has_stand_ins = true,
            _ if sent.has_timestamp => self.form.is_restamped = true,
            _ => return false,
        }
        true
    }
}
