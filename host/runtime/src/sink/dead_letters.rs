//! Writes given-up records to the dead-letter topic.

use std::sync::Arc;

use spouthost_core::Verdict;

use super::Reporter;
use super::outage::Outage;
use crate::batch::Header;
use crate::config;
use crate::dead_letter::Letter;
use crate::produce::{self, Found, Outgoing, lock};
use crate::tenant::Tenant;

pub(crate) struct DeadLetterSink {
    config: config::DeadLetter,
    tenant: Option<Arc<Tenant>>,
    /// Its number among the sinks.
    sink: usize,
    producer: produce::Shared,
    reporter: Reporter,
    outage: Outage,
}

impl DeadLetterSink {
    pub(crate) fn new(
        config: &config::DeadLetter,
        sink: usize,
        tenant: Option<Arc<Tenant>>,
        producer: produce::Shared,
        reporter: Reporter,
    ) -> Self {
        Self { config: config.clone(), tenant, sink, producer, reporter, outage: Outage::new("the dead-letter topic") }
    }

    /// How many letters it can take: any number, or none while the topic is not known to exist.
    pub(crate) fn room(&mut self) -> usize {
        if let Some(reason) = self.tenant.as_ref().and_then(|tenant| tenant.forbids_writing(&self.config.topic)) {
            self.outage.note(&reason);
            return 0;
        }
        if self.outage.check(lock(&self.producer).find(&self.config.topic, None, None)).is_none() {
            return 0;
        }
        self.outage.end();
        usize::MAX
    }

    pub(crate) fn obstacle(&self) -> Option<Arc<str>> {
        self.outage.reason()
    }

    pub(crate) fn send(&mut self, id: u64, letter: Letter<'_>) {
        let letter = Letter { payload: letter.payload && self.config.payload, ..letter };
        let mut producer = lock(&self.producer);
        let Found::Ready(destination) = producer.find(&self.config.topic, None, None) else {
            return self.reporter.verdict(id, Verdict::Withdrawn);
        };
        let outgoing =
            Outgoing { key: letter.key(), value: letter.value(), partition: None, timestamp: letter.timestamp() };
        let headers = letter.headers();
        let mut headers = headers.iter().map(|(name, value)| Header { name, value: value.as_deref() });
        producer.send(destination, &outgoing, &mut headers, self.sink, id);
    }
}
