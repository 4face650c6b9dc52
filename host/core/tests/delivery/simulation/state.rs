//! State: a changelog that transactions write, each process's local copy, and a plugin that remembers its records.
//!
//! The plugin adds each record to a list under the record's key. A list's length is the key's count, and its first
//! record is the one that a dedupe lets through.

use std::collections::{BTreeMap, VecDeque};

use spouthost_core::PartitionId;
use spouthost_core::state::{StateCommit, StatePosition, Write, Writes};

use super::event::{Event, Lease, MemberId};
use super::kafka::log::{Record, RecordId};
use super::situations::Situation;
use super::world::{Task, World};

/// The key of the write that erases a partition's state.
pub(super) const CLEAR: &[u8] = b"clear";

/// One partition's state.
#[derive(Clone, Default)]
pub(super) struct Table {
    values: BTreeMap<Vec<u8>, Vec<u8>>,
    position: Option<StatePosition>,
}

/// One process's local copy, which does one thing at a time, in order.
#[derive(Default)]
pub(super) struct LocalCopy {
    tables: BTreeMap<usize, Table>,
    work: VecDeque<Work>,
}

pub(super) enum Work {
    Restore(usize, PartitionId),
    Store(StateCommit),
}

impl Table {
    fn apply(&mut self, commit: &StateCommit) {
        for write in &commit.writes {
            match write.value() {
                Some(value) => _ = self.values.insert(write.key().into(), value.into()),
                None => self.values.clear(),
            }
        }
        self.position = Some(commit.position);
    }

    fn records(&self) -> Vec<RecordId> {
        let ids = self.values.values().flat_map(|list| list.as_chunks().0);
        ids.map(|id| u16::from_be_bytes(*id).into()).collect()
    }
}

impl World {
    /// The plugin writes for each of these records, even for one that it then refuses.
    pub(super) fn remember_records(&self, lease: Lease, records: &[Record], staged: &Writes) -> Vec<Write> {
        let table = self.processes.get(&lease.member).and_then(|process| process.copy.tables.get(&lease.partition));
        let mut writes = Writes::default();
        for record in records {
            let key = [self.plan.key(lease.partition, record.offset).map_or(u8::MAX, |key| key as u8)];
            let list = match writes.get(&key).or(staged.get(&key)) {
                Some(write) => write.value(),
                None => table.and_then(|table| table.values.get(&key[..])).map(Vec::as_slice),
            };
            let list = [list.unwrap_or_default(), &(record.id as u16).to_be_bytes()].concat();
            writes.push(Write::new(record.offset, &key, Some(&list)));
        }
        writes.into_vec()
    }

    pub(super) fn write_changelog(&mut self, state: &[StateCommit], commits: &[Lease]) {
        for commit in state {
            let partition = self.plan.number_of(&commit.partition);
            let lease = *commits.iter().find(|lease| lease.partition == partition).expect("state goes with an offset");
            let table = self.changelog.entry(partition).or_default();
            table.apply(commit);
            let records = table.records();
            self.emit(Event::StateLanded { lease, offset: commit.position.offset, records });
        }
    }

    pub(super) fn ask_local_copy(&mut self, member: MemberId, work: Work) {
        let queue = &mut self.process(member).copy.work;
        queue.push_back(work);
        if queue.len() == 1 {
            self.plan_local_work(member);
        }
    }

    pub(super) fn do_local_work(&mut self, member: MemberId) {
        let Some(process) = self.processes.get(&member) else { return };
        if matches!(process.copy.work[0], Work::Restore(partition, _) if self.is_writing_changelog(partition)) {
            self.reach(Situation::RestoreAwaitsTransaction);
            return self.schedule(self.now + self.plan.tick(), Task::LocalWork(member));
        }
        match self.process(member).copy.work.pop_front().unwrap() {
            Work::Restore(partition, id) => {
                let table = self.changelog.get(&partition).cloned().unwrap_or_default();
                let process = self.tell(member).unwrap();
                process.member.handle_restored(id, table.position, Vec::new());
                process.copy.tables.insert(partition, table);
            }
            Work::Store(commit) => {
                let partition = self.plan.number_of(&commit.partition);
                let process = self.tell(member).unwrap();
                process.copy.tables.entry(partition).or_default().apply(&commit);
                process.core().handle_stored(commit.id, commit.receipt);
            }
        }
        if !self.process(member).copy.work.is_empty() {
            self.plan_local_work(member);
        }
        self.take_actions(member);
    }

    fn plan_local_work(&mut self, member: MemberId) {
        let time = self.after_latency();
        self.schedule(time, Task::LocalWork(member));
    }
}
