//! The changelog has each committed record once, and no other. So counts are exact, and a dedupe loses nothing.

use std::collections::{BTreeMap, BTreeSet};

use spouthost_core::Notice;

use super::{Check, Context, Finding};
use crate::simulation::event::{Event, Item, Kind, Lease};
use crate::simulation::kafka::log::RecordId;

#[derive(Default)]
pub(super) struct ExactState {
    /// For each lease, the records whose writes must be committed with them, as a sink was sent their tuples.
    owed: BTreeMap<Lease, BTreeMap<i64, RecordId>>,
    /// The records that the plugin has done at some time. No other has left a write.
    done: BTreeSet<RecordId>,
    /// The records that may be counted again, as an operator kept the state and went back over them.
    repeated: BTreeSet<RecordId>,
    /// The leases that have moved since their last commit was begun, so that its offset means other records.
    moved: BTreeSet<Lease>,
}

impl Check for ExactState {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, logs, fates, .. }: Context) -> Finding {
        match *event {
            _ if !plan.has_state => {}
            Event::Remembered { ref records } => self.done.extend(records),
            Event::Sent { item: Item { lease, offset, record, kind: Kind::Tuple(_), .. }, .. } => {
                self.owed.entry(lease).or_default().insert(offset, record);
            }
            Event::Transformed { lease, refused: Some((offset, _)), .. } => {
                self.owed.entry(lease).or_default().remove(&offset);
            }
            Event::Noticed { lease: Some(lease), notice: Notice::Abandoned { ref offsets, .. }, .. } => {
                self.owed.entry(lease).or_default().retain(|it, _| !offsets.iter().any(|range| range.contains(it)));
            }
            Event::Moved { lease, .. } | Event::Truncated { lease, .. } => {
                self.owed.remove(&lease);
                self.moved.insert(lease);
            }
            Event::Commit { ref offsets, .. } => self.moved.retain(|lease| offsets.iter().all(|(it, _)| it != lease)),
            Event::StateLanded { lease, offset, ref records } => {
                let log = &logs[lease.partition];
                self.repeated.extend(records.iter().filter(|&&record| fates.replays(record) > 0));
                let mut counted = BTreeSet::new();
                for record in records {
                    ensure!(self.done.contains(record), "record {record} was refused, and its write stands");
                    ensure!(counted.insert(*record) || self.repeated.contains(record), "record {record} counts twice");
                }
                for record in log.within(offset..log.end).iter().filter(|it| !self.repeated.contains(&it.id)) {
                    ensure!(!counted.contains(&record.id), "the state is ahead of the commit, by {record:?}");
                }
                let owed = self.owed.entry(lease).or_default();
                for (at, record) in owed.extract_if(..offset, |_, _| !self.moved.contains(&lease)) {
                    // A record that has left the log may have been rewound, and never read again.
                    let is_in_log = at >= log.start && log.within(at..at + 1).iter().any(|it| it.id == record);
                    ensure!(counted.contains(&record) || !is_in_log, "record {record} at {at} is missing");
                }
            }
            _ => {}
        }
        Ok(())
    }
}
