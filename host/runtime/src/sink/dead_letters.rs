//! Writes given-up records to the dead-letter topic, in a form that it takes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use spouthost_core::{Availability, DeadLetter, Verdict};

use super::Reporter;
use crate::batch::Record;
use crate::config::{self, Pipeline};
use crate::kafka::produce::{Copies, Envelope, Flaw, Found, Outcome, Outgoing, SharedProducer};
use crate::model::letter::{self, Form, Letter, Written};
use crate::tenant::Tenant;

pub(super) struct DeadLetterSink {
    config: config::DeadLetter,
    pipeline: String,
    /// Whether the records that are given up are dead letters themselves.
    is_redrive: bool,
    tenant: Option<Arc<Tenant>>,
    /// Its number among the sinks.
    sink: usize,
    producer: SharedProducer,
    reporter: Reporter,
    /// What the topic has been found to need. It holds for all later letters, which are then not refused in turn.
    form: Form,
    /// The smallest letter that was too large.
    refused_bytes: usize,
    in_flight: HashMap<u64, SentLetter>,
}

/// How a letter was written.
struct SentLetter {
    has_key: bool,
    has_timestamp: bool,
    /// Its size, if a brief form would have been smaller.
    reducible_from: Option<usize>,
}

impl DeadLetterSink {
    pub(super) fn new(
        pipeline: &Pipeline,
        config: &config::DeadLetter,
        tenant: Option<Arc<Tenant>>,
        is_redrive: bool,
        producer: SharedProducer,
        reporter: Reporter,
    ) -> Self {
        Self {
            config: config.clone(),
            pipeline: pipeline.name.clone(),
            is_redrive,
            tenant,
            sink: pipeline.sinks.len(),
            producer,
            reporter,
            form: Form::default(),
            refused_bytes: usize::MAX,
            in_flight: HashMap::new(),
        }
    }

    pub(super) fn availability(&self) -> Availability {
        let mut producer = self.producer.lock();
        let availability = match self.tenant.as_ref().and_then(|tenant| tenant.forbids_writing(&self.config.topic)) {
            Some(reason) => Availability::Closed(reason.into()),
            None => producer.find(&self.config.topic, None, None).availability(),
        };
        match producer.stall(self.sink) {
            None => availability,
            Some(stall) if availability == Availability::Open => Availability::Stalled(stall),
            Some(stall) => Availability::Closed(stall),
        }
    }

    /// `fetched` is the record that is given up. `plugin` is the version to name if the cause names none.
    pub(super) fn send<R>(&mut self, given_up: &DeadLetter<R>, fetched: Record<'_>, plugin: Option<&str>) {
        let id = given_up.id;
        // In a redrive the new letter is made from the old one, as reading the source again could block or fail.
        let earlier = match self.is_redrive.then(|| letter::DeadLetter::parse(fetched)).transpose() {
            Ok(earlier) => earlier,
            Err(error) => return self.reporter.verdict(id, Verdict::Reject(format!("{error:#}").into())),
        };
        let letter = Letter {
            record: earlier.as_ref().map_or(fetched, letter::DeadLetter::record),
            pipeline: &self.pipeline,
            tenant: self.tenant.as_deref().map(Tenant::name),
            stage: &given_up.cause.stage,
            plugin: given_up.cause.version.as_deref().or(plugin),
            attempts: given_up.attempts,
            error: &given_up.cause.message,
            explanation: given_up.explanation.as_deref(),
            payload: given_up.payload && self.config.payload && earlier.as_ref().is_none_or(|it| it.payload),
        };
        let mut producer = self.producer.lock();
        let Found::Ready(topic) = producer.find(&self.config.topic, None, None) else {
            return self.reporter.verdict(id, Verdict::Withdrawn);
        };
        let full = letter.write(self.form);
        let brief = letter.write(Form { is_brief: true, ..self.form });
        let reducible_from = Some(full.bytes()).filter(|&bytes| brief.bytes() < bytes && bytes < self.refused_bytes);
        let written = if reducible_from.is_some() { full } else { brief };
        let sent =
            SentLetter { has_key: written.key.is_some(), has_timestamp: written.timestamp.is_some(), reducible_from };
        self.in_flight.insert(id, sent);
        producer.send(self.sink, vec![Envelope { id, topic, partition: None }], Arc::new(batch_of(&written, id)));
    }

    pub(super) fn cancel(&self) {
        self.producer.lock().cancel(self.sink);
    }

    /// The core's verdict on letters. One that was refused is handed back, if there is another form to try.
    pub(super) fn judge(&mut self, ids: Range<u64>, outcome: &Outcome) -> Verdict {
        // Only letters that were written are reported together, so a flaw is about the one letter.
        let mut sent = None;
        for id in ids {
            sent = self.in_flight.remove(&id);
        }
        match sent.zip(outcome.flaw) {
            Some((sent, flaw)) if self.adapt(&sent, flaw) => Verdict::Withdrawn,
            _ => outcome.verdict.clone(),
        }
    }

    /// Changes how letters are written, and returns whether this one would now be different.
    fn adapt(&mut self, sent: &SentLetter, flaw: Flaw) -> bool {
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

/// A letter as a batch of one record.
fn batch_of(letter: &Written<'_>, id: u64) -> Copies {
    let headers = &mut letter.headers.iter().map(|(name, value)| (&**name, value.as_deref()));
    let mut batch = Copies::default();
    batch
        .insert(id, Outgoing { key: letter.key.as_deref(), value: letter.value, timestamp: letter.timestamp, headers });
    batch
}
