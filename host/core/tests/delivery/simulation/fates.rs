//! What has become of each record, kept from the events alone. Known limits excuse a record only here.

use std::collections::{BTreeMap, BTreeSet};

use spouthost_core::member::DataLoss;
use spouthost_core::{GiveUp, Notice, Remedy};

use super::event::{Event, Item, Kind, Lease, MemberId};
use super::kafka::log::{Log, Record, RecordId};
use super::ledger::{all_tuples, bit};
use super::plan::{Metadata, Plan};

#[derive(Default)]
pub(super) struct Fates {
    fates: Vec<Fate>,
    /// For each lease, the record that it last fetched at each offset. Notices name only offsets.
    fetched: Vec<BTreeMap<i64, RecordId>>,
    /// The seeks after which the member has not yet read. Until then the offset stands for no record in particular.
    seeks: BTreeMap<Lease, i64>,
    /// What each member's last transaction held, from when it landed until the member has concluded how it ended.
    unconfirmed: BTreeMap<MemberId, Vec<Item>>,
    /// What each partition's last commit cannot show.
    blind_spots: BTreeMap<usize, BlindSpots>,
}

struct Fate {
    /// The set of its tuples that have not arrived.
    missing: u16,
    /// Whether it need not arrive: it is given up, skipped on purpose, or named as lost.
    is_excused: bool,
    /// How often it was to be read again, although it was committed.
    replays: usize,
}

#[derive(Clone, Copy, Default)]
struct BlindSpots {
    /// A commit with no metadata has no topic id.
    recreation: bool,
    /// A commit with no leader epoch shows a truncation only while it is past the log's end.
    truncation: bool,
}

impl Fates {
    /// Whether a record has arrived whole, or else is not lost in silence.
    pub(super) fn is_accounted_for(&self, record: Record, log: &Log) -> bool {
        let Fate { missing, is_excused, .. } = self.fates[record.id];
        // Nothing tells of a record that retention deleted from below where a reader of the old log stood.
        missing == 0 || is_excused || record.offset < log.start && log.is_replacement(record)
    }

    /// Whether a partition's commit may pass this record, for lack of the metadata that would tell it from an old one.
    pub(super) fn is_hidden(&self, partition: usize, record: Record, log: &Log) -> bool {
        let blind = self.blind_spots.get(&partition).copied().unwrap_or_default();
        let follows_deletion = || log.cuts.iter().any(|cut| cut.is_deletion && cut.next_record <= record.id);
        log.cuts_before(record)
            .any(|cut| blind.truncation && !cut.is_deletion || blind.recreation && follows_deletion())
    }

    pub(super) fn replays(&self, record: RecordId) -> usize {
        self.fates[record].replays
    }

    pub(super) fn count(&self) -> RecordId {
        self.fates.len()
    }

    pub(super) fn fetched_at(&self, lease: Lease, offset: i64) -> Option<RecordId> {
        self.fetched[lease.number].get(&offset).copied()
    }

    pub(super) fn record(&mut self, event: &Event, plan: &Plan, logs: &[Log]) {
        match *event {
            Event::Produced { partition, record } => {
                let is_skipped = self.seeks.iter().any(|(it, &to)| it.partition == partition && record.offset < to);
                let missing = all_tuples(plan, partition, record.offset);
                self.fates.push(Fate { missing, is_excused: is_skipped, replays: 0 });
            }
            Event::Fetched { lease, ref records } => {
                self.fetched[lease.number].extend(records.iter().map(|record| (record.offset, record.id)));
            }
            Event::Arrived(Item { record, sink, kind, .. }) => match kind {
                Kind::Tuple(nth) => self.fates[record].missing &= !bit(sink, nth),
                Kind::Letter { .. } => self.fates[record].is_excused = true,
            },
            Event::Noticed { lease: Some(lease), ref notice, .. } => match *notice {
                Notice::GaveUp { offset, .. } if plan.settings.retry.give_up != GiveUp::DeadLetter => {
                    self.excuse_fetched(lease, offset);
                }
                Notice::Abandoned { ref offsets, .. } => {
                    offsets.iter().cloned().flatten().for_each(|offset| self.excuse_fetched(lease, offset));
                }
                _ => {}
            },
            Event::Remedied { lease, offset, remedy: Remedy::Skip } => self.excuse_fetched(lease, offset),
            Event::LossReported { loss: DataLoss::Deleted { ref partition, ref offsets }, ends_run: false, .. } => {
                let log = &logs[plan.number_of(partition)];
                self.excuse(log.within(offsets.start..offsets.end.min(log.start)));
            }

            Event::Assigned { lease, start, .. } => self.start(lease.partition, start, &logs[lease.partition]),
            Event::Sought { lease, offset } => {
                self.seeks.insert(lease, offset);
                self.go_to(offset, &logs[lease.partition]);
            }
            Event::Read { lease, .. } | Event::Lost(lease) | Event::Released { lease, .. } => {
                self.seeks.remove(&lease);
            }
            Event::Reset { partition, offset } => {
                self.blind_spots.insert(partition, BlindSpots { recreation: true, truncation: true });
                self.go_to(offset, &logs[partition]);
            }
            Event::Expired { partition } => self.go_to(0, &logs[partition]),
            // Only its commits tell that a transaction has landed, and Kafka deletes them with their topic.
            Event::Deleted { partition } if plan.deletes_commits => {
                let items = self.unconfirmed.values().flatten().filter(|item| item.lease.partition == partition);
                for record in BTreeSet::from_iter(items.map(|item| item.record)) {
                    self.fates[record].replays += 1;
                }
            }
            Event::CommitAnswered { member, .. } => _ = self.unconfirmed.remove(&member),
            Event::Landed { ref commits, ref items } => {
                self.unconfirmed.extend(items.first().map(|first| (first.lease.member, items.clone())));
                for (lease, commit) in commits {
                    let recreation = plan.metadata == Metadata::Nothing;
                    self.blind_spots
                        .insert(lease.partition, BlindSpots { recreation, truncation: commit.extent.is_none() });
                }
            }
            _ => {}
        }
    }

    fn start(&mut self, partition: usize, start: i64, log: &Log) {
        self.fetched.push(BTreeMap::new());
        // A partition with no commit starts at the first offset that is left.
        if log.commit.is_none() {
            self.excuse(log.within(0..start.min(log.start)));
        }
        for &record in log.within(0..start) {
            self.fates[record.id].is_excused |= self.is_hidden(partition, record, log);
        }
        // A member that remembers the old topic cannot tell that such a commit is of the new one, and starts over.
        let is_recreated = log.cuts.iter().any(|cut| cut.is_deletion);
        if start == 0 && is_recreated && self.blind_spots.get(&partition).is_some_and(|blind| blind.recreation) {
            self.go_to(0, log);
        }
    }

    /// The group is to go on from `offset`, whatever was done before.
    fn go_to(&mut self, offset: i64, log: &Log) {
        self.excuse(log.within(0..offset));
        log.within(offset..log.end).iter().for_each(|record| self.fates[record.id].replays += 1);
    }

    fn excuse(&mut self, records: &[Record]) {
        records.iter().for_each(|record| self.fates[record.id].is_excused = true);
    }

    fn excuse_fetched(&mut self, lease: Lease, offset: i64) {
        if let Some(record) = self.fetched_at(lease, offset) {
            self.fates[record].is_excused = true;
        }
    }
}
