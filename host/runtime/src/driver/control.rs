//! A handle on a running pipeline, for any thread.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::thread::ThreadId;
use std::time::Instant;

use anyhow::{Context, anyhow, bail, ensure};
use crossbeam_channel::{Receiver, Sender};
use spouthost_core::{Counts, PartitionId};

use super::known_log::KnownLog;
use super::{Driver, Message, Progress};
use crate::config::{OnNoMatch, Position};
use crate::kafka::Waker;
use crate::{Bound, Offsets, PartitionStatus, TopicPartition};

/// Steers a running pipeline. Clones steer the same one.
///
/// The methods that return a `Result` wait for the pipeline's thread, so they fail inside its callbacks.
#[derive(Clone)]
pub struct Control {
    inbox: Sender<Message>,
    driver_thread: Arc<OnceLock<ThreadId>>,
}

/// Where a pipeline stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The partitions that this member reads.
    pub partitions: BTreeMap<TopicPartition, PartitionStatus>,
    /// What counts against `max_in_flight`.
    pub in_flight: Bound,
    /// Totals since the start.
    pub counts: Counts,
    /// How often the log did not hold what was to be read next.
    pub data_losses: u64,
    /// How far a bounded run has come.
    pub progress: Option<Progress>,
}

impl Control {
    /// Stops fetching, drains, commits and ends the run. It returns at once.
    pub fn stop(&self) {
        self.send(Message::Call(Box::new(Driver::stop)));
    }

    /// Where the pipeline stands.
    pub fn status(&self) -> anyhow::Result<Status> {
        self.call(|driver| {
            let partitions = driver.owned.iter().filter_map(|(name, id)| Some((name.clone(), driver.core.status(id)?)));
            let (in_flight, counts) = (driver.core.in_flight(), driver.core.counts());
            Ok(Status {
                partitions: partitions.collect(),
                in_flight,
                counts,
                data_losses: driver.data_losses,
                progress: driver.progress(),
            })
        })
    }

    /// Goes on from `position`, and commits that. What is in flight on these partitions no longer counts.
    ///
    /// A time past the last record is the end of the log.
    pub fn seek(&self, partitions: &[TopicPartition], position: &Position) -> anyhow::Result<Offsets> {
        let reader = self.call(|driver| Ok(driver.reader.clone()))?;
        let offsets = reader.start(position, partitions, OnNoMatch::Latest)?;
        if matches!(position, Position::Offsets(_)) {
            let (earliest, latest) = (reader.earliest(partitions)?, reader.latest_since(partitions, &offsets)?);
            for (partition, offset) in &offsets {
                let log = earliest[partition]..=latest[partition];
                ensure!(
                    log.contains(offset),
                    "{partition} offset {offset} is outside the log, which runs from {} to {}",
                    log.start(),
                    log.end()
                );
            }
        }
        let targets = offsets.clone();
        self.change(partitions, move |driver, partition, id| {
            let (offset, topic_id) = (targets[partition], driver.owned.log(id).and_then(|log| log.topic_id));
            tracing::info!("sought to {partition} offset {offset}");
            driver.move_to(partition, id, offset, KnownLog::at(topic_id, offset));
            // A check from before the seek is of the old place, and the new one needs its leader's epoch.
            driver.lookups.cancel(partition);
            driver.check_log(partition, false).unwrap_or_else(|error| driver.fail(error));
        })?;
        Ok(offsets)
    }

    /// Starts no more records of these partitions, until they are resumed or assigned again.
    pub fn pause(&self, partitions: &[TopicPartition]) -> anyhow::Result<()> {
        self.set_paused(partitions, true)
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&self, partitions: &[TopicPartition]) -> anyhow::Result<()> {
        self.set_paused(partitions, false)
    }

    /// Pauses every partition, and those that are assigned later.
    pub fn pause_all(&self) -> anyhow::Result<()> {
        self.set_all_paused(true)
    }

    /// Undoes [`pause_all`](Self::pause_all), and every [`pause`](Self::pause).
    pub fn resume_all(&self) -> anyhow::Result<()> {
        self.set_all_paused(false)
    }

    /// Whether the pipeline is paused as a whole.
    pub fn is_paused(&self) -> anyhow::Result<bool> {
        self.call(|driver| Ok(driver.is_paused))
    }

    /// Commits what is settled now, without waiting for the interval or for the result.
    pub fn commit_async(&self) {
        self.send(Message::Call(Box::new(|driver| driver.core.request_commit())));
    }

    /// Commits what is settled now, trying for as long as `commit.drain`, and returns those offsets.
    pub fn commit_sync(&self) -> anyhow::Result<Offsets> {
        let (answer, outcome) = crossbeam_channel::bounded(1);
        let offsets = self.call(|driver| {
            ensure!(driver.pipeline.group.is_some(), "there is no group to commit to; set `group.id`");
            let points =
                driver.owned.iter().filter_map(|(name, id)| Some((name.clone(), driver.core.status(id)?.commit_point)));
            let (offsets, deadline) =
                (points.collect::<Offsets>(), Instant::now() + driver.pipeline.settings.commit.drain);
            driver.committer.wait_for(offsets.clone(), deadline, answer);
            driver.core.request_commit();
            Ok(offsets)
        })?;
        outcome.recv().context("the pipeline has ended")?.map(|()| offsets)
    }

    fn set_all_paused(&self, paused: bool) -> anyhow::Result<()> {
        self.call(move |driver| {
            driver.is_paused = paused;
            for (partition, id) in driver.owned.iter() {
                if driver.core.status(id).is_some_and(|status| !status.leaving) {
                    driver.core.set_paused(id, paused);
                    driver.sinks.set_wanted(partition, !paused);
                }
            }
            driver.step(Instant::now()).inspect_err(|error| driver.fail(anyhow!("{error:#}")))
        })
    }

    fn set_paused(&self, partitions: &[TopicPartition], paused: bool) -> anyhow::Result<()> {
        self.change(partitions, move |driver, partition, id| {
            driver.core.set_paused(id, paused);
            driver.sinks.set_wanted(partition, !paused);
        })
    }

    /// Changes all of `partitions` or none, and returns when the sinks have heard of it.
    fn change(
        &self,
        partitions: &[TopicPartition],
        change: impl Fn(&mut Driver, &TopicPartition, PartitionId) + Send + 'static,
    ) -> anyhow::Result<()> {
        let partitions = partitions.to_vec();
        self.call(move |driver| {
            let why_not = |partition| match driver.waiting_partitions().find(|(waiting, _)| *waiting == partition) {
                Some((_, reason)) => anyhow!("{partition} has not started yet: {reason}"),
                None => anyhow!("{partition} is not assigned to this member"),
            };
            let id = |partition| driver.owned.id(partition).ok_or_else(|| why_not(partition));
            let ids = partitions.iter().map(id).collect::<anyhow::Result<Vec<_>>>()?;
            partitions.iter().zip(ids).for_each(|(partition, id)| change(driver, partition, id));
            driver.step(Instant::now()).inspect_err(|error| driver.fail(anyhow!("{error:#}")))
        })
    }

    /// Commits what is settled and ends the run, without waiting for verdicts.
    pub(crate) fn abandon(&self) {
        self.send(Message::Call(Box::new(Driver::abandon)));
    }

    /// The group's commits for these partitions, from the broker.
    pub(crate) fn committed(&self, partitions: &[TopicPartition]) -> anyhow::Result<Offsets> {
        let group = self.call(|driver| Ok(driver.pipeline.group.as_ref().map(|_| driver.consumer.lookup())))?;
        let commits = group.map(|group| group.commits(partitions)).transpose()?;
        Ok(commits.into_iter().flatten().map(|(partition, commit)| (partition, commit.offset)).collect())
    }

    pub(super) fn new() -> (Self, Receiver<Message>) {
        let (inbox, receiver) = crossbeam_channel::unbounded();
        (Self { inbox, driver_thread: Arc::default() }, receiver)
    }

    pub(super) fn claim_thread(&self) {
        self.driver_thread.get_or_init(|| std::thread::current().id());
    }

    pub(crate) fn is_driver_thread(&self) -> bool {
        self.driver_thread.get() == Some(&std::thread::current().id())
    }

    /// After the run has ended, nobody listens and nothing is owed.
    pub(super) fn send(&self, message: Message) {
        let _ = self.inbox.send(message);
    }

    pub(super) fn wake(&self) {
        self.send(Message::Wake);
    }

    pub(super) fn waker(&self) -> Waker {
        let control = self.clone();
        Arc::new(move || control.wake())
    }

    /// Does `work`, which may block, on a new thread, and then `finish` on the driver's. An error of that ends the run.
    pub(super) fn errand<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
        finish: impl FnOnce(&mut Driver, T) -> anyhow::Result<()> + Send + 'static,
    ) {
        let (control, span) = (self.clone(), tracing::Span::current());
        std::thread::spawn(move || {
            let result = span.in_scope(work);
            control.send(Message::Call(Box::new(|driver| {
                finish(driver, result).unwrap_or_else(|error| driver.fail(error))
            })));
        });
    }

    pub(super) fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Driver) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        if self.is_driver_thread() {
            bail!("a callback cannot wait for the pipeline that is calling it");
        }
        let (answer, result) = crossbeam_channel::bounded(1);
        self.send(Message::Call(Box::new(move |driver| drop(answer.send(call(driver))))));
        result.recv().map_err(|_| anyhow!("the pipeline has ended"))?
    }
}
