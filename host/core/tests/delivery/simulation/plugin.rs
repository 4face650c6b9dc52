//! The plugin, which may answer for only a part of its job.

use std::sync::Arc;

use spouthost_core::state::Writes;
use spouthost_core::{Cause, Job, Refusal, Transformed};

use super::event::{Event, Lease};
use super::plan::Flaw;
use super::world::World;
use crate::fakes::{Batch, Output};

impl World {
    pub(super) fn transform(&mut self, lease: Lease, job: Job<Batch>, staged: Option<Arc<Writes>>) {
        let Job { partition, epoch, records, range, attempt } = job;
        let most = if self.random.u8(..4) == 0 { self.random.usize(1..=range.len()) } else { range.len() };
        let offsets = &records.offsets[range.start..range.start + most];
        let refusal = offsets.iter().enumerate().find_map(|(done, &offset)| {
            Some((done, self.plugin_refusal(lease.partition, offset, if done == 0 { attempt } else { 1 })?))
        });
        let (done, plan) = (refusal.map_or(most, |(done, _)| done), &self.plan);
        let count = |sink, offset| plan.tuples(lease.partition, offset, sink);
        let key = |offset| plan.key(lease.partition, offset);
        let tuples = Output::new(&records, range.start..range.start + done, plan.sinks.len(), count, key);
        let tuples = self.preview(lease, tuples);
        let refused = refusal.map(|(_, refusal)| (offsets[done], refusal));
        let refusal =
            refusal.map(|(_, it)| (it, Cause { stage: "plugin".into(), version: None, message: "refused".into() }));
        let mut writes = Vec::new();
        if let Some(staged) = staged {
            let seen = &self.batches[records.partition].1[range.start..][..done + usize::from(refusal.is_some())];
            writes = self.remember_records(lease, seen, &staged);
            self.emit(Event::Remembered { records: seen[..done].iter().map(|record| record.id).collect() });
        }
        if let Some(process) = self.tell(lease.member) {
            process.core().handle_transformed_with(Transformed { partition, epoch, done, tuples, refusal }, writes);
            self.emit(Event::Transformed { lease, epoch, done: offsets[..done].into(), refused });
        }
    }

    fn plugin_refusal(&self, partition: usize, offset: i64, attempt: u32) -> Option<Refusal> {
        match self.plan.flaw(partition, offset)? {
            Flaw::Invalid => Some(Refusal::Invalid),
            Flaw::RetriedUntil(good) => (attempt < good).then_some(Refusal::Retry),
            Flaw::Held if offset % 2 == 1 => (!self.is_calm()).then_some(Refusal::Unavailable),
            Flaw::Held => (!self.is_calm()).then_some(Refusal::Hold),
            Flaw::FailedBy(_) | Flaw::RejectedBy(_) | Flaw::Upsets(_) => None,
        }
    }
}
