//! A naive account of every lease, kept from the events alone, which the checks compare the cores with.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use spouthost_core::member::DataLoss;
use spouthost_core::{GiveUp, Guarantee, Notice, Remedy, Verdict};

use super::event::{Event, Item, Kind, Lease, MemberId};
use super::plan::{MOST_TUPLES, Plan};

#[derive(Default)]
pub(super) struct Ledger {
    /// The leases that members believe they hold.
    pub(super) accounts: BTreeMap<Lease, Account>,
    /// What awaits a verdict, and the reading of its record that it was sent for.
    pub(super) in_flight: BTreeMap<(MemberId, u64), (Item, Option<u64>)>,
    readings: u64,
}

#[derive(Default)]
pub(super) struct Account {
    /// Records that were fetched, and not discarded or committed since.
    pub(super) records: BTreeMap<i64, Record>,
    pub(super) given_up: BTreeSet<i64>,
    /// Their letters are confirmed, or the operator has skipped them.
    needing_no_letter: BTreeSet<i64>,
    /// The ranges that came with the assignment. Their records need not be sent.
    pub(super) kept: Vec<Range<i64>>,
}

/// One reading of a record.
pub(super) struct Record {
    reading: u64,
    /// The epoch of its last job.
    epoch: Option<u64>,
    pub(super) is_transformed: bool,
    /// Sets of tuples, as in [`bit`].
    pub(super) unsent: u16,
    pub(super) unacked: u16,
}

/// A tuple's place in a set of its record's tuples.
pub(super) fn bit(sink: usize, nth: usize) -> u16 {
    1 << (sink * MOST_TUPLES + nth)
}

/// The set of all a record's tuples.
pub(super) fn all_tuples(plan: &Plan, partition: usize, offset: i64) -> u16 {
    let of_sink = |sink| (0..plan.tuples(partition, offset, sink)).map(move |nth| bit(sink, nth));
    (0..plan.sinks.len()).flat_map(of_sink).sum()
}

impl Account {
    pub(super) fn is_kept(&self, offset: i64) -> bool {
        self.kept.iter().any(|range| range.contains(&offset))
    }

    fn forget_from(&mut self, offset: i64) {
        self.records.split_off(&offset);
        self.given_up.split_off(&offset);
        self.needing_no_letter.split_off(&offset);
        self.kept.retain(|range| range.start < offset);
    }

    /// Rule 1, word for word.
    pub(super) fn unsettled<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = i64> + 'a {
        let needs_letter = plan.settings.retry.give_up == GiveUp::DeadLetter;
        let is_laid_to_rest =
            move |offset| self.given_up.contains(offset) && (!needs_letter || self.needing_no_letter.contains(offset));
        let undelivered = self.records.iter().filter(|(_, record)| !record.is_transformed || record.unacked != 0);
        undelivered.map(|(offset, _)| offset).filter(move |&it| !is_laid_to_rest(it) && !self.is_kept(*it)).copied()
    }
}

impl Ledger {
    /// Whether this id awaits a verdict, and its record was not discarded since it was sent.
    pub(super) fn is_current(&self, member: MemberId, id: u64) -> bool {
        let sending = self.in_flight.get(&(member, id));
        sending.is_some_and(|&(item, reading)| reading.is_some() && reading == self.reading_of(item))
    }

    pub(super) fn record(&mut self, event: &Event, plan: &Plan) {
        match *event {
            Event::Assigned { lease, ref kept, .. } => {
                self.accounts.insert(lease, Account { kept: kept.clone(), ..Account::default() });
            }
            Event::Moved { lease, .. } => _ = self.accounts.insert(lease, Account::default()),
            Event::Truncated { lease, offset } => self.accounts.get_mut(&lease).unwrap().forget_from(offset),
            Event::Lost(lease) | Event::Released { lease, .. } => _ = self.accounts.remove(&lease),
            Event::Fetched { lease, ref records } => records.iter().for_each(|it| self.fetch(lease, it.offset, plan)),
            Event::Job { lease, epoch, ref offsets } => self.update(lease, offsets, |it| it.epoch = Some(epoch)),
            Event::Transformed { lease, epoch, ref done, .. } => {
                self.update(lease, done, |it| it.is_transformed |= it.epoch == Some(epoch));
            }
            Event::Sent { id, item, .. } => {
                self.in_flight.insert((item.lease.member, id), (item, self.reading_of(item)));
                if let Kind::Tuple(nth) = item.kind {
                    self.update(item.lease, &[item.offset], |it| it.unsent &= !bit(item.sink, nth));
                }
            }
            Event::Judged { member, id, item: Some(item), ref verdict, .. } => {
                if *verdict == Verdict::Ack {
                    self.ack(item, self.is_current(member, id));
                }
                self.in_flight.remove(&(member, id));
            }
            Event::Noticed { lease: Some(lease), notice: Notice::GaveUp { offset, .. }, .. } => {
                self.accounts.get_mut(&lease).into_iter().for_each(|account| _ = account.given_up.insert(offset));
            }
            Event::Remedied { lease, offset, remedy: Remedy::Skip } => {
                self.accounts.get_mut(&lease).unwrap().needing_no_letter.insert(offset);
            }
            // The member had dropped these records, to fetch them again.
            Event::LossReported { member, loss: DataLoss::Deleted { ref partition, ref offsets }, .. } => {
                let is_meant = |lease: &Lease| lease.member == member && plan.names[lease.partition] == *partition;
                for (_, account) in self.accounts.iter_mut().filter(|(lease, _)| is_meant(lease)) {
                    account.records.split_off(&offsets.start);
                }
            }
            Event::Status { lease, ref status } => {
                // At-most-once commits records before it is done with them.
                let done = if plan.is(Guarantee::AtMostOnce) { Some(status.commit_point) } else { status.committed };
                let records = &mut self.accounts.get_mut(&lease).unwrap().records;
                while let Some(first) = records.first_entry().filter(|first| Some(*first.key()) < done) {
                    first.remove();
                }
                while let Some(last) = records.last_entry().filter(|last| *last.key() >= status.position) {
                    last.remove();
                }
                // A rewind from memory is a new reading too.
                for (&offset, record) in
                    records.range_mut(status.next_to_transform..).filter(|(_, it)| it.is_transformed)
                {
                    self.readings += 1;
                    let tuples = all_tuples(plan, lease.partition, offset);
                    (record.reading, record.is_transformed) = (self.readings, false);
                    (record.unsent, record.unacked) = (tuples, tuples);
                }
            }
            _ => {}
        }
    }

    fn fetch(&mut self, lease: Lease, offset: i64, plan: &Plan) {
        self.readings += 1;
        let (reading, tuples) = (self.readings, all_tuples(plan, lease.partition, offset));
        let record = Record { reading, epoch: None, is_transformed: false, unsent: tuples, unacked: tuples };
        self.accounts.get_mut(&lease).unwrap().records.insert(offset, record);
    }

    fn ack(&mut self, item: Item, is_current: bool) {
        match (item.kind, self.accounts.get_mut(&item.lease)) {
            (Kind::Letter { .. }, Some(account)) => _ = account.needing_no_letter.insert(item.offset),
            (Kind::Tuple(nth), _) if is_current => {
                self.update(item.lease, &[item.offset], |it| it.unacked &= !bit(item.sink, nth));
            }
            _ => {}
        }
    }

    fn reading_of(&self, item: Item) -> Option<u64> {
        Some(self.accounts.get(&item.lease)?.records.get(&item.offset)?.reading)
    }

    fn update(&mut self, lease: Lease, offsets: &[i64], change: impl Fn(&mut Record)) {
        let Some(account) = self.accounts.get_mut(&lease) else { return };
        offsets.iter().for_each(|offset| account.records.get_mut(offset).into_iter().for_each(&change));
    }
}
