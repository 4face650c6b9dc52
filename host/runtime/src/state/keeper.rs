//! The thread that writes the local copy. It takes its commands in order, and restores partitions between them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Context;
use crossbeam_channel::{Receiver, Sender};
use spouthost_core::PartitionId;
use spouthost_core::state::{StateCommit, Write};

use super::changelog::{position, writes_of};
use super::copy::{Phase, ShownPartition};
use super::restore::{Restorer, Step};
use super::tables::{self, SUMMARIES, Summary, table_name};
use super::topic::{ChangelogSurvey, ChangelogTopic};
use super::{LocalCopy, StateEvent, StateSetup};
use crate::TopicPartition;
use crate::store::{Slot, Store};
use crate::tenant::ThreadCpu;
use crate::transform::context::POSITION;

/// How long the keeper waits after trouble before it tries again.
pub(super) const PAUSE: Duration = Duration::from_millis(500);

/// A partition that has left may soon be back, so its table is kept for this long.
const TIME_TO_RETURN: Duration = Duration::from_secs(600);

pub(super) enum Message {
    Command(Command),
    /// The answer to the survey with this number.
    Surveyed(u64, anyhow::Result<ChangelogSurvey>),
    /// The changelog may have more records to read.
    Fetched,
    /// A job could not read this store.
    Unreadable(Weak<Store>, String),
    Stop,
}

pub(super) enum Command {
    Restore(TopicPartition, PartitionId),
    /// A commit, and where its records end in the changelog.
    Store(StateCommit, Option<i64>),
    Release(PartitionId),
}

pub(super) struct Keeper {
    setup: Arc<StateSetup>,
    copy: Arc<LocalCopy>,
    /// State that is not kept has neither a slot nor a restorer.
    slot: Option<Slot>,
    restorer: Option<Restorer>,
    store: Option<Arc<Store>>,
    commands: VecDeque<Command>,
    /// The owned partitions whose tables are whole, or are being restored.
    summaries: BTreeMap<PartitionId, (String, Summary)>,
    /// When the tables of partitions that are not owned are deleted.
    tidy_at: Option<Instant>,
}

impl Keeper {
    /// Fails if the folder cannot be written, which is better said at the start.
    pub(super) fn new(
        setup: Arc<StateSetup>,
        topic: Option<Arc<ChangelogTopic>>,
        copy: Arc<LocalCopy>,
        messages: Sender<Message>,
    ) -> anyhow::Result<Self> {
        let slot = topic.as_ref().map(|topic| Slot::take(&setup.folder, &topic.changelog.file_name())).transpose();
        Ok(Self {
            slot: slot.context("the state needs a folder for its local copy: see `folder` under [state]")?,
            restorer: topic.map(|topic| Restorer::new(setup.clone(), topic, messages)),
            setup,
            copy,
            store: None,
            commands: VecDeque::new(),
            summaries: BTreeMap::new(),
            tidy_at: Some(Instant::now() + TIME_TO_RETURN),
        })
    }

    pub(super) fn run(mut self, inbox: &Receiver<Message>) {
        let cpu = self.setup.tenant.clone().map(ThreadCpu::start);
        let (mut deadline, mut paused_until) = (Some(Instant::now()), Instant::now());
        loop {
            let first = deadline.map_or_else(|| inbox.recv().ok(), |deadline| inbox.recv_deadline(deadline).ok());
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Command(command) => self.commands.push_back(command),
                    Message::Surveyed(number, survey) => self.note_survey(number, survey),
                    Message::Fetched => {}
                    Message::Unreadable(store, why) => self.note_unreadable(&store, &why),
                    Message::Stop => return self.close(),
                }
            }
            if Instant::now() >= paused_until {
                let pause = match self.work() {
                    Ok(next) => {
                        deadline = next.into_iter().chain(self.tidy_at).min();
                        cpu.as_ref().map_or(Duration::ZERO, ThreadCpu::pay)
                    }
                    Err(()) => PAUSE,
                };
                if pause.is_zero() {
                    continue;
                }
                paused_until = Instant::now() + pause;
            }
            deadline = Some(paused_until);
        }
    }

    fn note_survey(&mut self, number: u64, survey: anyhow::Result<ChangelogSurvey>) {
        if let Some(restorer) = &mut self.restorer {
            restorer.note_survey(number, survey);
        }
    }

    /// Several jobs may report the same store, which only the first report throws away.
    fn note_unreadable(&mut self, store: &Weak<Store>, why: &str) {
        if self.store.as_ref().is_some_and(|current| Arc::as_ptr(current) == store.as_ptr()) {
            self.discard(why);
        }
    }

    /// Does what can be done now, and returns when there is more. An error has been reported.
    fn work(&mut self) -> Result<Option<Instant>, ()> {
        let store = self.writable_store();
        self.note_write_trouble(store.as_ref().err());
        let store = store.map_err(drop)?;
        let worked = self.obey(&store).and_then(|()| self.tidy(&store)).and_then(|()| self.restore(&store));
        worked.map_err(|error| self.discard(&format!("the local copy of the state cannot be written: {error:#}")))
    }

    fn writable_store(&mut self) -> anyhow::Result<Arc<Store>> {
        let tenant = self.setup.tenant.as_ref();
        let store = match (&self.store, &self.slot) {
            (Some(store), _) => store.clone(),
            (None, Some(slot)) => Arc::new(Store::open(slot, tenant)?),
            (None, None) => Arc::new(Store::temporary(&self.setup.folder, tenant)?),
        };
        self.copy.shown.lock().store = Some(self.store.insert(store.clone()).clone());
        store.check_room().map(|()| store)
    }

    fn note_write_trouble(&self, error: Option<&anyhow::Error>) {
        let trouble = error.map(|error| format!("the local copy of the state cannot be written: {error:#}"));
        match (&std::mem::replace(&mut self.copy.shown.lock().write_trouble, trouble.clone()), &trouble) {
            (old, Some(new)) if old.as_ref() != Some(new) => tracing::warn!("{new}; the pipeline waits"),
            (Some(_), None) => tracing::info!("the local copy of the state can be written again"),
            _ => {}
        }
    }

    fn obey(&mut self, store: &Store) -> anyhow::Result<()> {
        loop {
            // Commits that have piled up share one transaction, in which a page is copied only once.
            let count = self.commands.iter().take_while(|command| matches!(command, Command::Store(..))).count();
            let commits = Vec::from_iter(self.commands.drain(..count));
            self.store_commits(store, commits)?;
            match self.commands.pop_front() {
                Some(Command::Restore(name, id)) => self.begin_restore(store, name, id)?,
                Some(Command::Release(id)) => self.release(id),
                Some(Command::Store(..)) | None => return Ok(()),
            }
        }
    }

    fn store_commits(&mut self, store: &Store, commits: Vec<Command>) -> anyhow::Result<()> {
        let (mut writes, mut receipts) = (BTreeMap::<PartitionId, Vec<Write>>::new(), BTreeMap::new());
        for command in commits {
            let Command::Store(commit, end) = command else { continue };
            // A partition whose table was lost is on its way out.
            let Some((_, summary)) = self.summaries.get_mut(&commit.id) else { continue };
            summary.read_to = end.unwrap_or(0).max(summary.read_to);
            summary.complete_at = jiff::Timestamp::now().as_millisecond();
            writes.entry(commit.id).or_default().extend(writes_of(&commit));
            receipts.insert(commit.id, commit.receipt);
        }
        self.apply(store, writes)?;
        receipts.into_iter().for_each(|(id, receipt)| (self.setup.report)(StateEvent::Stored(id, receipt)));
        Ok(())
    }

    fn apply(&mut self, store: &Store, mut writes: BTreeMap<PartitionId, Vec<Write>>) -> anyhow::Result<()> {
        if writes.is_empty() {
            return Ok(());
        }
        store.change(|changes| {
            let mut changed = self
                .summaries
                .iter_mut()
                .filter_map(|(id, summary)| Some((summary, writes.get_mut(id).map(std::mem::take)?)));
            changed.try_for_each(|((table, summary), mut writes)| summary.apply(changes, table, &mut writes))
        })?;
        let mut shown = self.copy.shown.lock();
        for id in writes.keys() {
            if let Some((partition, (_, summary))) = shown.partitions.get_mut(id).zip(self.summaries.get(id)) {
                partition.stages = Arc::new(summary.stages.clone());
            }
        }
        Ok(())
    }

    fn begin_restore(&mut self, store: &Store, name: TopicPartition, id: PartitionId) -> anyhow::Result<()> {
        let shown = ShownPartition {
            name: name.clone(),
            phase: Phase::Restoring(None),
            stages: Arc::default(),
            sweep_from: Arc::default(),
        };
        self.copy.shown.lock().partitions.insert(id, shown);
        if let Some(restorer) = &mut self.restorer {
            restorer.add(name, id);
            return Ok(());
        }
        self.take_step(store, Step::Begin { id, table: table_name(&name), summary: Summary::default(), is_new: true })?;
        self.take_step(store, Step::Finish(id))
    }

    fn release(&mut self, id: PartitionId) {
        self.copy.shown.lock().partitions.remove(&id);
        self.summaries.remove(&id);
        self.restorer.iter_mut().for_each(|restorer| restorer.remove(id));
        self.tidy_at = Some(Instant::now() + TIME_TO_RETURN);
    }

    fn restore(&mut self, store: &Store) -> anyhow::Result<Option<Instant>> {
        let Some(restorer) = &mut self.restorer else { return Ok(None) };
        let (steps, next) = restorer.advance(store)?;
        let mut shown = self.copy.shown.lock();
        shown.restore_trouble = restorer.trouble();
        for (id, left) in restorer.progress() {
            shown.partitions.entry(id).and_modify(|partition| partition.phase = Phase::Restoring(left));
        }
        drop(shown);
        steps.into_iter().try_for_each(|step| self.take_step(store, step)).map(|()| next)
    }

    fn take_step(&mut self, store: &Store, step: Step) -> anyhow::Result<()> {
        match step {
            Step::Begin { id, table, summary, is_new } => {
                if is_new {
                    store.change(|changes| tables::delete(changes, &table))?;
                }
                self.summaries.insert(id, (table, summary));
                self.apply(store, BTreeMap::from([(id, Vec::new())]))
            }
            Step::Apply { id, writes, read_to, complete_at } => {
                if let Some((_, summary)) = self.summaries.get_mut(&id) {
                    (summary.read_to, summary.complete_at) = (read_to, complete_at.unwrap_or(summary.complete_at));
                }
                self.apply(store, BTreeMap::from([(id, writes)]))
            }
            Step::Finish(id) => {
                let Some((table, summary)) = self.summaries.get(&id) else { return Ok(()) };
                let position = store.snapshot(table)?.get(POSITION)?.and_then(|entry| position(&entry));
                self.copy.shown.lock().partitions.entry(id).and_modify(|partition| partition.phase = Phase::Ready);
                (self.setup.report)(StateEvent::Restored {
                    id,
                    position,
                    stages: summary.stages.keys().cloned().collect(),
                });
                Ok(())
            }
        }
    }

    fn tidy(&mut self, store: &Store) -> anyhow::Result<()> {
        if self.tidy_at.take_if(|time| *time <= Instant::now()).is_none() {
            return Ok(());
        }
        let owned = Vec::from_iter(self.copy.shown.lock().partitions.values().map(|it| table_name(&it.name)));
        let mut departed = store.tables()?.into_iter().filter(|table| table != SUMMARIES && !owned.contains(table));
        store.change(|changes| departed.try_for_each(|table| tables::delete(changes, &table)))
    }

    /// Throws the copy away. Partitions that were restored are handed back, and the others begin again.
    fn discard(&mut self, why: &str) {
        tracing::warn!("{why}; it is thrown away, and rebuilt");
        self.slot.iter().for_each(Slot::delete);
        self.store = None;
        self.summaries.clear();
        let mut shown = self.copy.shown.lock();
        shown.store = None;
        shown.partitions.retain(|_, partition| partition.phase != Phase::Ready);
        for (&id, partition) in &shown.partitions {
            self.commands.push_front(Command::Restore(partition.name.clone(), id));
            self.restorer.iter_mut().for_each(|restorer| restorer.remove(id));
        }
        (self.setup.report)(StateEvent::Lost);
    }

    /// Stores the last commits, so that the next run has nothing to replay.
    fn close(mut self) {
        if let Some(store) = self.store.clone().filter(|store| store.check_room().is_ok()) {
            let _ = self.obey(&store);
        }
        self.copy.shown.lock().store = None;
        // The file is closed before its slot is let go.
        self.store = None;
    }
}
