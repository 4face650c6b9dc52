//! Reads the changelog for the partitions that wait for their state, and says what to do to their tables.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use anyhow::ensure;
use crossbeam_channel::Sender;
use spouthost_core::PartitionId;
use spouthost_core::state::Write;

use super::StateSetup;
use super::changelog::VERSION;
use super::keeper::{Message, PAUSE};
use super::tables::{Summary, table_name};
use super::topic::{ChangelogSurvey, ChangelogTopic};
use crate::batch::Record;
use crate::kafka::{ClientSetup, Followed, Follower};
use crate::store::Store;
use crate::transform::context::Entry;
use crate::{Offsets, TopicPartition};

/// About the most memory that one round's writes take. Commits are stored between rounds.
const ROUND_BYTES: usize = 32 << 20;

/// For a tenant, that is this part of its memory at most.
const ROUND_PART: usize = 16;

pub(super) enum Step {
    /// The restore begins at the summary's offset. If `is_new`, the table must be emptied first.
    Begin {
        id: PartitionId,
        table: String,
        summary: Summary,
        is_new: bool,
    },
    Apply {
        id: PartitionId,
        writes: Vec<Write>,
        read_to: i64,
        complete_at: Option<i64>,
    },
    Finish(PartitionId),
}

pub(super) struct Restorer {
    setup: Arc<StateSetup>,
    topic: Arc<ChangelogTopic>,
    messages: Sender<Message>,
    restores: BTreeMap<PartitionId, Restore>,
    /// How many surveys have been begun, and those that have been answered since the last round.
    surveys: u64,
    answers: Vec<(u64, anyhow::Result<ChangelogSurvey>)>,
    follower: Option<Follower>,
    /// What last went wrong, and when the next survey may begin.
    trouble: Option<(String, Instant)>,
}

struct Restore {
    source: TopicPartition,
    changelog: TopicPartition,
    prefix: Vec<u8>,
    phase: Phase,
}

enum Phase {
    NeedsSurvey,
    /// Only a survey that was begun after the restore will do.
    Surveying(u64),
    Reading(Reading),
}

struct Reading {
    position: i64,
    end: i64,
    surveyed_at: i64,
    began: (Instant, i64),
    /// What this round has read, if it has got on.
    writes: Option<Vec<Write>>,
}

impl Restorer {
    pub(super) fn new(setup: Arc<StateSetup>, topic: Arc<ChangelogTopic>, messages: Sender<Message>) -> Self {
        let (restores, answers) = Default::default();
        Self { setup, topic, messages, restores, surveys: 0, answers, follower: None, trouble: None }
    }

    pub(super) fn add(&mut self, source: TopicPartition, id: PartitionId) {
        let (changelog, prefix) = (self.topic.changelog.partition(&source), self.topic.changelog.prefix(&source));
        self.restores.insert(id, Restore { source, changelog, prefix, phase: Phase::NeedsSurvey });
    }

    pub(super) fn remove(&mut self, id: PartitionId) {
        self.restores.remove(&id);
    }

    pub(super) fn note_survey(&mut self, number: u64, survey: anyhow::Result<ChangelogSurvey>) {
        self.answers.push((number, survey));
    }

    pub(super) fn trouble(&self) -> Option<String> {
        self.trouble.as_ref().map(|(why, _)| why.clone())
    }

    /// How many offsets each restore has left to read, if that is known.
    pub(super) fn progress(&self) -> impl Iterator<Item = (PartitionId, Option<u64>)> {
        self.restores.iter().map(|(&id, restore)| (id, restore.reading().map(|it| it.position.abs_diff(it.end))))
    }

    /// Makes one round, and returns its steps and the time for the next. Only the store's errors are returned.
    pub(super) fn advance(&mut self, store: &Store) -> anyhow::Result<(Vec<Step>, Option<Instant>)> {
        let mut steps = Vec::new();
        let mut begun = BTreeSet::new();
        for (number, answer) in std::mem::take(&mut self.answers) {
            let surveyed =
                self.restores.iter_mut().filter(|(_, it)| matches!(it.phase, Phase::Surveying(n) if n == number));
            match answer {
                Ok(survey) => {
                    for (&id, restore) in surveyed {
                        steps.push(restore.begin(id, store, &survey)?);
                        begun.insert(restore.changelog.clone());
                    }
                }
                Err(error) => {
                    surveyed.for_each(|(_, restore)| restore.phase = Phase::NeedsSurvey);
                    self.note_trouble(&error);
                }
            }
        }
        let read = self.seek(&begun).and_then(|()| self.read());
        self.collect(&mut steps);
        let has_more = read.unwrap_or_else(|error| {
            self.note_trouble(&error);
            self.restores.values_mut().filter(|it| it.reading().is_some()).for_each(|it| it.phase = Phase::NeedsSurvey);
            false
        });
        if self.restores.values().all(|restore| restore.reading().is_none()) {
            self.follower = None;
        }
        if self.restores.is_empty() {
            self.trouble = None;
        }
        let survey_at = self.survey();
        let look_at = self.follower.as_ref().map(|_| Instant::now() + PAUSE);
        Ok((steps, has_more.then(Instant::now).or(survey_at).or(look_at)))
    }

    /// Begins a survey for the restores that need one, or returns when it may begin.
    fn survey(&mut self) -> Option<Instant> {
        let mut waiting = self.restores.values_mut().filter(|it| matches!(it.phase, Phase::NeedsSurvey)).peekable();
        waiting.peek()?;
        if let Some(&(_, time)) = self.trouble.as_ref().filter(|(_, time)| Instant::now() < *time) {
            return Some(time);
        }
        self.surveys += 1;
        let (number, topic, messages) = (self.surveys, self.topic.clone(), self.messages.clone());
        let mut partitions = BTreeSet::new();
        for restore in waiting {
            restore.phase = Phase::Surveying(number);
            partitions.insert(restore.changelog.partition);
        }
        let span = tracing::Span::current();
        let survey =
            move || drop(messages.send(Message::Surveyed(number, span.in_scope(|| topic.survey(&partitions)))));
        let error = std::thread::Builder::new().name("spout-lookup".into()).spawn(survey).err()?;
        self.answers.push((number, Err(anyhow::Error::new(error).context("cannot start a thread"))));
        Some(Instant::now())
    }

    /// Reads each of these partitions of the changelog from where the restore that is furthest behind needs it.
    fn seek(&mut self, partitions: &BTreeSet<TopicPartition>) -> anyhow::Result<()> {
        let start = |partition: &TopicPartition| Some((partition.clone(), self.lowest_unread(partition)?));
        let starts = Offsets::from_iter(partitions.iter().filter_map(start));
        if starts.is_empty() {
            return Ok(());
        }
        let follower = match self.follower.take() {
            Some(follower) => follower,
            None => {
                let messages = self.messages.clone();
                let waker = Arc::new(move || drop(messages.send(Message::Fetched)));
                Follower::new(&self.setup.pipeline.kafka, ClientSetup { waker, ..self.setup.clients.clone() })?
            }
        };
        self.follower.insert(follower).read(&starts)
    }

    fn lowest_unread(&self, partition: &TopicPartition) -> Option<i64> {
        let readings = self.restores.values().filter(|it| it.changelog == *partition).filter_map(Restore::reading);
        readings.filter(|reading| reading.position < reading.end).map(|reading| reading.position).min()
    }

    /// Returns whether the round was cut short, with more to read.
    fn read(&mut self) -> anyhow::Result<bool> {
        let mut room = self.setup.clients.memory.map_or(ROUND_BYTES, |memory| ROUND_BYTES.min(memory / ROUND_PART));
        while room > 0 {
            let Some(followed) = self.follower.as_mut().map(Follower::next).transpose()?.flatten() else {
                return Ok(false);
            };
            self.trouble = None;
            for restore in self.restores.values_mut().filter(|restore| restore.changelog == followed.partition) {
                room = room.saturating_sub(restore.take(&followed)?);
            }
            if self.lowest_unread(&followed.partition).is_none() {
                self.follower.as_mut().map(|follower| follower.stop(&followed.partition)).transpose()?;
            }
        }
        Ok(true)
    }

    fn collect(&mut self, steps: &mut Vec<Step>) {
        self.restores.retain(|&id, Restore { source, phase, .. }| {
            let Phase::Reading(Reading { position, end, surveyed_at, began, writes }) = phase else { return true };
            let is_done = position >= end;
            if let Some(writes) = writes.take().or(is_done.then(Vec::new)) {
                steps.push(Step::Apply {
                    id,
                    writes,
                    read_to: *position,
                    complete_at: is_done.then_some(*surveyed_at),
                });
            }
            if is_done {
                let (time, offsets) = (began.0.elapsed(), *end - began.1);
                tracing::info!("restored the state of {source} from {offsets} offsets of the changelog, in {time:.1?}");
                steps.push(Step::Finish(id));
            }
            !is_done
        });
    }

    fn note_trouble(&mut self, error: &anyhow::Error) {
        let why = format!("the state cannot be restored yet: {error:#}");
        if self.trouble.as_ref().is_none_or(|(known, _)| *known != why) {
            tracing::warn!("{why}");
        }
        self.trouble = Some((why, Instant::now() + PAUSE));
    }
}

impl Restore {
    fn reading(&self) -> Option<&Reading> {
        if let Phase::Reading(reading) = &self.phase { Some(reading) } else { None }
    }

    /// Goes on from the table that the store has, if that can be trusted.
    fn begin(&mut self, id: PartitionId, store: &Store, found: &ChangelogSurvey) -> anyhow::Result<Step> {
        let (table, log) = (table_name(&self.source), found.survey.logs[&self.changelog].offsets.clone());
        let old = Summary::read(store, &table)?.filter(|old| {
            let flaw = if old.changelog_id != found.survey.id {
                "is of another changelog"
            } else if !(log.start..=log.end).contains(&old.read_to) {
                "is outside the changelog's offsets"
            } else if found.time - old.complete_at > found.tombstone_millis / 2 {
                "is so old that it may have missed deletions"
            } else {
                return true;
            };
            tracing::warn!("the local copy of the state of {} {flaw}, and is rebuilt", self.source);
            false
        });
        let is_new = old.is_none();
        let new = || Summary {
            changelog_id: found.survey.id,
            read_to: log.start,
            complete_at: found.time,
            ..Summary::default()
        };
        let summary = old.unwrap_or_else(new);
        let (position, began) = (summary.read_to, (Instant::now(), summary.read_to));
        self.phase = Phase::Reading(Reading { position, end: log.end, surveyed_at: found.time, began, writes: None });
        Ok(Step::Begin { id, table, summary, is_new })
    }

    /// Takes the records that are this partition's, and returns the memory that they take.
    fn take(&mut self, followed: &Followed) -> anyhow::Result<usize> {
        let Phase::Reading(reading) = &mut self.phase else { return Ok(0) };
        let (unread, mut writes) = (reading.position..reading.end, Vec::new());
        for record in
            followed.records.iter().flat_map(|records| records.iter()).filter(|it| unread.contains(&it.offset))
        {
            writes.extend(write_of(&record, &self.prefix)?);
        }
        let bytes = writes.iter().map(Write::bytes).sum();
        reading.position = followed.position.clamp(unread.start, unread.end);
        reading.writes.get_or_insert_default().append(&mut writes);
        Ok(bytes)
    }
}

/// To pass over what cannot be read would be to go on with a part of the state.
fn write_of(record: &Record<'_>, prefix: &[u8]) -> anyhow::Result<Option<Write>> {
    let key = record.key.unwrap_or_default();
    let own = key.strip_prefix(prefix);
    ensure!(
        key.first() == Some(&VERSION) && own.and(record.value).is_none_or(|value| Entry::parse(value).is_some()),
        "topic {} partition {} offset {} is not a changelog record that this version knows: upgrade Spout, or give \
         the state a `topic` of its own",
        record.topic,
        record.partition,
        record.offset
    );
    Ok(own.map(|key| Write::new(record.offset, key, record.value)))
}
