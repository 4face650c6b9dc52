//! A pipeline's state outside the core: the changelog, which is the truth, and the local copy that jobs read.
//!
//! The core decides which writes are committed. One thread, the keeper, puts those in the local copy, and restores the
//! copy from the changelog when a partition is assigned. The driver and the workers never wait for it.

mod changelog;
mod copy;
mod keeper;
mod query;
mod reset;
mod restore;
mod tables;
mod topic;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Context;
use crossbeam_channel::Sender;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spouthost_core::PartitionId;
use spouthost_core::state::{Receipt, StateAtSeek, StateCommit, StatePosition, Write};

use self::changelog::{Changelog, writes_of};
pub(crate) use self::copy::LocalCopy;
use self::keeper::{Command, Keeper, Message};
pub use self::query::StateQuery;
pub use self::reset::StateReset;
use self::topic::ChangelogTopic;
use crate::TopicPartition;
use crate::config::{Pipeline, State, orphaned};
use crate::kafka::{ChangelogWrite, ClientSetup};
use crate::tenant::Tenant;
use crate::transform::context::{CLEAR, Entry, stage_key};

/// What becomes of a partition's state when the partition is moved to records that the state has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnSeek {
    /// The state stays, so those records are counted again, or taken for duplicates.
    Keep,
    /// The partition starts with no state.
    Clear,
}

/// What the keeper tells the driver.
pub(crate) enum StateEvent {
    /// The local copy of a partition is whole, and has keys of these stages.
    Restored {
        id: PartitionId,
        position: Option<StatePosition>,
        stages: Vec<String>,
    },
    Stored(PartitionId, Receipt),
    /// The local copy is gone, and no partition that was restored can go on.
    Lost,
}

pub(crate) struct StateSetup {
    pub(crate) pipeline: Arc<Pipeline>,
    pub(crate) config: State,
    pub(crate) folder: PathBuf,
    pub(crate) tenant: Option<Arc<Tenant>>,
    pub(crate) clients: ClientSetup,
    pub(crate) report: Box<dyn Fn(StateEvent) + Send + Sync>,
}

/// The driver's end of a pipeline's state.
pub(crate) struct StateKeeping {
    setup: Arc<StateSetup>,
    /// State that is not kept has none.
    changelog: Option<Changelog>,
    copy: Arc<LocalCopy>,
    owned: BTreeSet<PartitionId>,
    keeper: Sender<Message>,
    thread: Option<JoinHandle<()>>,
}

impl StateKeeping {
    /// Sees that there is a changelog of at least this many `partitions`, which blocks, and starts the keeper.
    pub(crate) fn start(setup: StateSetup, partitions: i32) -> anyhow::Result<Self> {
        let setup = Arc::new(setup);
        let changelog = Changelog::of(&setup.pipeline);
        let topic = changelog.clone().map(|changelog| ChangelogTopic::new(changelog, &setup));
        topic.as_ref().map(|topic| topic.prepare(partitions.max(1))).transpose()?;
        let (sender, inbox) = crossbeam_channel::unbounded();
        let copy = Arc::new(LocalCopy::new(setup.config.max_bytes, sender.clone()));
        let keeper = Keeper::new(setup.clone(), topic, copy.clone(), sender.clone())?;
        let span = tracing::Span::current();
        let thread = std::thread::Builder::new().name("spout-state".into());
        let thread = thread.spawn(move || span.in_scope(|| keeper.run(&inbox))).context("cannot start a thread")?;
        Ok(Self { setup, changelog, copy, owned: BTreeSet::new(), keeper: sender, thread: Some(thread) })
    }

    pub(crate) fn copy(&self) -> &Arc<LocalCopy> {
        &self.copy
    }

    pub(crate) fn restore(&mut self, partition: TopicPartition, id: PartitionId) {
        self.owned.insert(id);
        self.command(Command::Restore(partition, id));
    }

    /// `end` is where the commit's records end in the changelog.
    pub(crate) fn store(&self, commit: StateCommit, end: Option<i64>) {
        self.command(Command::Store(commit, end));
    }

    /// Lets go of the partitions that are not owned any more.
    pub(crate) fn retain(&mut self, is_owned: impl Fn(PartitionId) -> bool) {
        for id in Vec::from_iter(self.owned.extract_if(.., |&id| !is_owned(id))) {
            self.command(Command::Release(id));
        }
    }

    /// What a transaction with these commits must write.
    pub(crate) fn records(&self, commits: &[StateCommit]) -> Option<ChangelogWrite> {
        self.changelog
            .as_ref()
            .filter(|_| !commits.is_empty())
            .map(|it| it.records(commits.iter().map(|it| (&it.partition, writes_of(it)))))
    }

    /// The writes that erase the state of those of `stages` that the pipeline lacks. It must have said to forget them.
    pub(crate) fn clears(&self, stages: &[String], is_stage: impl Fn(&str) -> bool) -> anyhow::Result<Vec<Write>> {
        let clear_stage = |stage: &String| match self.setup.config.forget.contains(stage) {
            true => Ok(clear(&stage_key(stage, &[]))),
            false => Err(orphaned(stage).into()),
        };
        stages.iter().filter(|stage| !is_stage(stage)).map(clear_stage).collect()
    }

    fn command(&self, command: Command) {
        let _ = self.keeper.send(Message::Command(command));
    }
}

impl Drop for StateKeeping {
    /// This waits until the file is closed, so that the next run finds it free and whole.
    fn drop(&mut self) {
        let _ = self.keeper.send(Message::Stop);
        self.thread.take().map(JoinHandle::join);
    }
}

impl From<OnSeek> for StateAtSeek {
    fn from(choice: OnSeek) -> Self {
        match choice {
            OnSeek::Keep => Self::Keep,
            OnSeek::Clear => Self::Clear(clear(&[])),
        }
    }
}

/// The write that erases every earlier key which starts with `prefix`.
fn clear(prefix: &[u8]) -> Write {
    Write::new(0, &[CLEAR, prefix].concat(), Some(&Entry::lasting(&[]).to_bytes()))
}
