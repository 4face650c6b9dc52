//! Lookups of where the logs end. They give the lag, and tell whether Kafka answers at all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::event::{Event, Mailbox};
use crate::config::Pipeline;
use crate::kafka::OffsetReader;
use crate::{Offsets, TopicPartition};

/// Ends that were looked up this recently are not asked for again.
const FRESH: Duration = Duration::from_millis(500);

/// After a lookup has taken this long, the ends that are known will do. A readiness probe often gets only a second.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

pub(super) struct LogEnds {
    reader: Arc<OffsetReader>,
    /// The topics that the pipeline names.
    topics: Arc<[String]>,
    mailbox: Mailbox,
    /// When the last lookup began.
    asked_at: Option<Instant>,
    /// The lookup under way, and the sender whose drop tells those who wait that it is over.
    under_way: Option<(EndsLookup, Sender<()>)>,
    unanswered: Option<Unanswered>,
}

/// A lookup that is under way.
#[derive(Clone)]
pub(super) struct EndsLookup {
    asked_at: Instant,
    over: Receiver<()>,
}

/// Kafka has not said where the logs end, though it was asked.
pub(super) struct Unanswered {
    pub(super) since: Instant,
    /// Why the last lookup failed, if one has.
    pub(super) reason: Option<String>,
}

impl LogEnds {
    pub(super) fn new(pipeline: &Pipeline, reader: Arc<OffsetReader>, mailbox: Mailbox) -> Self {
        let topics = pipeline.source.topics.named().into_iter().map(String::from).collect();
        Self { reader, topics, mailbox, asked_at: None, under_way: None, unanswered: None }
    }

    pub(super) fn is_fresh(&self, now: Instant) -> bool {
        self.asked_at.is_some_and(|time| now < time + FRESH)
    }

    pub(super) fn under_way(&self) -> Option<EndsLookup> {
        self.under_way.as_ref().map(|(lookup, _)| lookup.clone())
    }

    pub(super) fn unanswered(&self) -> Option<&Unanswered> {
        self.unanswered.as_ref()
    }

    /// Starts a lookup, unless one is under way. [`Event::LogEnds`] follows.
    pub(super) fn ask<'a>(&mut self, partitions: impl Iterator<Item = &'a TopicPartition>, now: Instant) {
        if self.under_way.is_some() {
            return;
        }
        let (sender, over) = crossbeam_channel::bounded(0);
        self.under_way = Some((EndsLookup { asked_at: now, over }, sender));
        self.asked_at = Some(now);
        self.unanswered.get_or_insert(Unanswered { since: now, reason: None });
        let reader = self.reader.clone();
        let topics = self.topics.clone();
        let partitions: Vec<_> = partitions.cloned().collect();
        self.mailbox.spawn_blocking(move || Event::LogEnds(ends_of(&reader, &partitions, &topics)));
    }

    /// Takes the lookup's result, and returns the ends that it found.
    pub(super) fn finish(&mut self, ends: anyhow::Result<Offsets>) -> Offsets {
        self.under_way = None;
        match (&ends, &mut self.unanswered) {
            (Err(error), Some(unanswered)) => unanswered.reason = Some(format!("{error:#}")),
            _ => self.unanswered = None,
        }
        ends.unwrap_or_default()
    }
}

impl EndsLookup {
    /// Waits until the lookup is over, but not for long.
    pub(super) fn wait(&self) {
        let _ = self.over.recv_deadline(self.asked_at + LONGEST_WAIT);
    }
}

/// Where the partitions end. Failing that, or with none to ask about, it finds out whether Kafka has the `topics`.
fn ends_of(reader: &OffsetReader, partitions: &[TopicPartition], topics: &[String]) -> anyhow::Result<Offsets> {
    let ends = reader.latest(partitions);
    // A client that is cut off calls partitions unknown, and a member that was expelled has none.
    if ends.is_err() || partitions.is_empty() {
        if topics.is_empty() {
            reader.topics()?;
        } else {
            reader.partitions(topics)?;
        }
    }
    ends
}
