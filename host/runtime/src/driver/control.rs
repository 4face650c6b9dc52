//! A handle on a running pipeline, for any thread.

use std::collections::BTreeMap;
use std::thread::ThreadId;

use anyhow::ensure;
use spouthost_core::Counts;

use super::Member;
use super::event::{Event, Mailbox, Request};
use crate::config::{OnNoMatch, Position};
use crate::inspection::{Blocker, Inspection, StateEntries};
use crate::kafka::OffsetReader;
use crate::model::Reply;
use crate::{Bound, Offsets, OnSeek, PartitionStatus, Progress, Remedy, StateQuery, TopicPartition};

/// Steers a running pipeline. Clones steer the same one.
///
/// The methods that return a `Result` wait for the pipeline's thread, so they fail inside its callbacks.
#[derive(Clone)]
pub struct Control {
    mailbox: Mailbox,
    driver_thread: ThreadId,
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

impl Status {
    pub(super) fn of(member: &Member) -> Self {
        Self {
            partitions: member.statuses().map(|(partition, status)| (partition.clone(), status)).collect(),
            in_flight: member.core().in_flight(),
            counts: member.core().counts(),
            data_losses: member.counts().data_losses,
            progress: member.progress(),
        }
    }
}

impl Control {
    /// Stops fetching, drains, commits and ends the run. It returns at once.
    pub fn stop(&self) {
        self.tell(Request::Stop);
    }

    /// Where the pipeline stands.
    pub fn status(&self) -> anyhow::Result<Status> {
        self.ask(Request::Status)
    }

    /// All that an operator can ask. Unlike [`status`](Self::status) it asks Kafka too, for up to half a second.
    pub fn inspect(&self) -> anyhow::Result<Inspection> {
        if let Some(lookup) = self.ask(Request::LookUpEnds)? {
            lookup.wait();
        }
        let (inspection, statistics) = self.ask(Request::Inspect)?;
        let clients = statistics.into_iter().filter_map(|(name, statistics)| statistics.parse(name)).collect();
        Ok(Inspection { clients, ..inspection })
    }

    /// Goes on from `position`, and commits that. What is in flight on these partitions no longer counts.
    ///
    /// A time past the last record is the end of the log. A pipeline with state refuses to go back.
    pub fn seek(&self, partitions: &[TopicPartition], position: &Position) -> anyhow::Result<Offsets> {
        self.seek_with(partitions, position, None)
    }

    /// Like [`seek`](Self::seek), and says what becomes of these partitions' state.
    pub fn seek_with(
        &self,
        partitions: &[TopicPartition],
        position: &Position,
        state: Option<OnSeek>,
    ) -> anyhow::Result<Offsets> {
        let (reader, _) = self.ask(Request::Lookups)?;
        let offsets = reader.start(position, partitions, OnNoMatch::Latest)?;
        if matches!(position, Position::Offsets(_)) {
            ensure_within_logs(&reader, partitions, &offsets)?;
        }
        self.ask(|reply| Request::Seek(offsets.clone(), state, reply))?;
        Ok(offsets)
    }

    /// What the stages remember in this member's partitions, as of the last commit. It needs `samples`.
    pub fn state(&self, query: &StateQuery) -> anyhow::Result<StateEntries> {
        self.ask(Request::State)?.query(query)
    }

    /// Applies `remedy` to the record that blocks a partition, and returns that record as it was.
    ///
    /// Only a record that has failed, is held, or waits for an unavailable sink is touched, and with an `offset` only
    /// the record there. Otherwise the error's cause is a [`NoRemedy`](crate::NoRemedy).
    pub fn unstick(&self, partition: &TopicPartition, remedy: Remedy, offset: Option<i64>) -> anyhow::Result<Blocker> {
        self.ask(|reply| Request::Unstick { partition: partition.clone(), remedy, offset, reply })
    }

    /// Starts no more records of these partitions, until they are resumed or assigned again.
    pub fn pause(&self, partitions: &[TopicPartition]) -> anyhow::Result<()> {
        self.ask(|reply| Request::SetPaused(partitions.to_vec(), true, reply))
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&self, partitions: &[TopicPartition]) -> anyhow::Result<()> {
        self.ask(|reply| Request::SetPaused(partitions.to_vec(), false, reply))
    }

    /// Pauses every partition, and those that are assigned later.
    pub fn pause_all(&self) -> anyhow::Result<()> {
        self.ask(|reply| Request::SetAllPaused(true, reply))
    }

    /// Undoes [`pause_all`](Self::pause_all), and every [`pause`](Self::pause).
    pub fn resume_all(&self) -> anyhow::Result<()> {
        self.ask(|reply| Request::SetAllPaused(false, reply))
    }

    /// Whether the pipeline is paused as a whole.
    pub fn is_paused(&self) -> anyhow::Result<bool> {
        self.ask(Request::IsPaused)
    }

    /// Commits what is settled now, without waiting for the interval or for the result.
    pub fn commit_async(&self) {
        self.tell(Request::Commit);
    }

    /// Commits what is settled now, trying for as long as `commit.drain`, and returns those offsets.
    pub fn commit_sync(&self) -> anyhow::Result<Offsets> {
        self.ask(Request::CommitAndWait)
    }

    /// Commits what is settled and ends the run, without waiting for verdicts.
    pub(crate) fn abandon(&self) {
        self.tell(Request::Close);
    }

    /// The group's commits for these partitions, from the broker.
    pub(crate) fn committed(&self, partitions: &[TopicPartition]) -> anyhow::Result<Offsets> {
        let (_, Some(group)) = self.ask(Request::Lookups)? else { return Ok(Offsets::new()) };
        Ok(group.commits(partitions)?.into_iter().map(|(partition, commit)| (partition, commit.offset)).collect())
    }

    /// A handle on the driver that runs on this thread.
    pub(super) fn of_this_thread(mailbox: Mailbox) -> Self {
        Self { mailbox, driver_thread: std::thread::current().id() }
    }

    pub(crate) fn is_driver_thread(&self) -> bool {
        self.driver_thread == std::thread::current().id()
    }

    /// The mailbox, for a caller that will wait for an answer.
    pub(super) fn mailbox(&self) -> anyhow::Result<&Mailbox> {
        ensure!(!self.is_driver_thread(), "a callback cannot wait for the pipeline that is calling it");
        Ok(&self.mailbox)
    }

    fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> anyhow::Result<T> {
        self.mailbox()?.ask(request)
    }

    fn tell(&self, request: Request) {
        self.mailbox.send(Event::Request(request));
    }
}

fn ensure_within_logs(reader: &OffsetReader, partitions: &[TopicPartition], offsets: &Offsets) -> anyhow::Result<()> {
    let earliest = reader.earliest(partitions)?;
    let latest = reader.latest_since(partitions, offsets)?;
    for (partition, offset) in offsets {
        let (first, end) = (earliest[partition], latest[partition]);
        ensure!(
            (first..=end).contains(offset),
            "{partition} offset {offset} is outside the log, which runs from {first} to {end}"
        );
    }
    Ok(())
}
