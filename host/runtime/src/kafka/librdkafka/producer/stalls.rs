//! Writes that librdkafka would try for ever: noticing them, and getting past them where that is safe.

use std::time::{Duration, Instant};

use rdkafka::ClientConfig;

use super::backlog::Backlog;
use super::open_topics::OpenTopic;
use super::resolver::TopicAnswer;
use super::retries::Try;
use super::{ClientPhase, KafkaProducer, Mode};

/// How often the backlogs are looked at.
const PERIOD: Duration = Duration::from_millis(200);

pub(super) struct Stalls {
    linger: Duration,
    due: Instant,
    /// The numbers of the topics whose records were overdue or stalled at the last look.
    overdue: Vec<usize>,
    /// The bytes of the largest batch that was written.
    pub(super) largest_written: usize,
    /// The record that the client is being purged for.
    pub(super) oversized: Option<Oversized>,
}

/// A record on which the broker closes the connection. Only its topic and size are known.
pub(super) struct Oversized {
    pub(super) topic: usize,
    pub(super) bytes: usize,
    /// Whether the topic had no other record, so that it is certain which it is.
    pub(super) is_alone: bool,
    pub(super) reason: String,
}

impl Stalls {
    pub(super) fn new(config: &ClientConfig) -> Self {
        let linger = config.get("linger.ms").and_then(|millis| millis.parse::<f64>().ok()).unwrap_or(0.0);
        let linger = Duration::try_from_secs_f64(linger / 1000.0).unwrap_or_default();
        Self { linger, due: Instant::now(), overdue: Vec::new(), largest_written: 0, oversized: None }
    }

    pub(super) fn next_check(&self) -> Instant {
        self.due
    }

    pub(super) fn has_overdue(&self) -> bool {
        !self.overdue.is_empty()
    }

    pub(super) fn forget_client(&mut self) {
        self.oversized = None;
    }
}

impl KafkaProducer {
    pub(super) fn stalled(&self) -> impl Iterator<Item = &Backlog> {
        let overdue = self.stalls.overdue.iter().map(|&number| &self.topics.all[number].backlog);
        overdue.filter(|backlog| backlog.stall().is_some())
    }

    pub(super) fn check_backlogs(&mut self, now: Instant) {
        if now < self.stalls.due {
            return;
        }
        self.stalls.due = now + PERIOD;
        for Try { topic, batch, step } in self.clients.retry_log.take() {
            if let Some(number) = self.topics.number(&topic) {
                self.topics.all[number].backlog.note_try(batch, step);
            }
        }
        self.stalls.overdue.clear();
        for number in 0..self.topics.all.len() {
            let backlog = &mut self.topics.all[number].backlog;
            let is_overdue = backlog.check(now, self.stalls.linger);
            if is_overdue || backlog.stall().is_some() {
                self.stalls.overdue.push(number);
            }
            if is_overdue {
                self.handle_overdue(number, now);
            }
        }
        self.live.reports.set_debugging(self.stalls.has_overdue() || self.clients.retry_log.is_always_on());
    }

    fn handle_overdue(&mut self, number: usize, now: Instant) {
        let OpenTopic { name, backlog, .. } = &mut self.topics.all[number];
        let answer = if backlog.is_worth_asking(now) { self.topic_cache.follow(name, now) } else { None };
        backlog.diagnose(name, answer, &self.clients.client_log, now);
        let is_worth_taking_back = match answer {
            // Nothing else can be written either, while the whole cluster is away.
            Some(TopicAnswer::Unknown(_)) => false,
            // The sink knows whether to create the topic, to wait for it, or to fail the records.
            Some(TopicAnswer::Missing | TopicAnswer::Refused(_)) => true,
            // They keep all others waiting if they were cancelled, or if the client is to be replaced.
            _ => backlog.has_cancelled() || self.live.phase == ClientPhase::Draining,
        };
        if backlog.stall().is_some() && is_worth_taking_back {
            self.advance(ClientPhase::Purging);
        } else if self.live.phase < ClientPhase::Purging {
            self.get_past_oversized(number, now);
        }
    }

    /// Takes back a batch on which the broker closes the connection, to cut it up or to charge its one record.
    fn get_past_oversized(&mut self, number: usize, now: Instant) {
        let backlog = &self.topics.all[number].backlog;
        // The batch may have been written before the connection closed, so at-most-once could not send it again.
        let Some(batch) = backlog.oversized().filter(|_| self.mode != Mode::NeverRepeating) else { return };
        if batch.records > 1 {
            self.batch_size.refused(batch.bytes, now);
        } else if batch.bytes > self.stalls.largest_written {
            let bytes = batch.bytes;
            let is_alone = backlog.records() == 1;
            let reason = batch.too_large();
            self.stalls.oversized = Some(Oversized { topic: number, bytes, is_alone, reason });
        } else {
            return;
        }
        self.advance(ClientPhase::Purging);
    }
}
