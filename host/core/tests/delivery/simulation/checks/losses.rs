//! What Kafka itself loses is reported in time, and nothing else is.

use std::collections::BTreeMap;

use spouthost_core::member::DataLoss;

use super::{Check, Context, Finding};
use crate::simulation::event::{Event, Lease, MemberId};
use crate::simulation::kafka::log::{Cut, Record};

/// Each loss that is reported has happened.
#[derive(Default)]
pub(super) struct TrueReports {
    /// How many times a member has said that a topic, known by its first partition, was created again.
    recreations: BTreeMap<(MemberId, usize), usize>,
}

impl Check for TrueReports {
    #[inline]
    fn judge(&mut self, event: &Event, Context { plan, logs, .. }: Context) -> Finding {
        let Event::LossReported { member, loss, .. } = event else { return Ok(()) };
        match loss {
            DataLoss::Truncated { partition, offsets, .. } => {
                let cuts = &logs[plan.number_of(partition)].cuts;
                ensure!(cuts.iter().any(|cut| cut.offsets.contains(&offsets.start)), "the cuts were {cuts:?}");
            }
            DataLoss::Deleted { partition, offsets } => {
                let log = &logs[plan.number_of(partition)];
                ensure!(!offsets.is_empty() && offsets.end <= log.highest_start(), "the log starts at {}", log.start);
            }
            DataLoss::Recreated { topic, .. } => {
                let first = plan.names.iter().position(|name| name.topic == *topic).unwrap();
                let deletions = logs[first].cuts.iter().filter(|cut| cut.is_deletion).count();
                let reports = self.recreations.entry((*member, first)).or_default();
                *reports += 1;
                ensure!(*reports <= deletions, "it was deleted {deletions} times");
            }
        }
        Ok(())
    }
}

/// A member that has read what a log then lost reports that, before it takes any record that was written since.
#[derive(Default)]
pub(super) struct TimelyReports {
    highest_read: BTreeMap<Lease, Record>,
    /// The members that have reported a loss.
    reporters: Vec<MemberId>,
    is_seeking: bool,
}

impl Check for TimelyReports {
    #[inline]
    fn judge(&mut self, event: &Event, Context { logs, .. }: Context) -> Finding {
        match *event {
            Event::LossReported { member, .. } => self.reporters.push(member),
            Event::Sought { .. } => self.is_seeking = true,
            Event::Moved { lease, .. } | Event::Truncated { lease, .. } => {
                self.highest_read.remove(&lease);
                let is_seek = std::mem::take(&mut self.is_seeking);
                let is_new_topic = matches!(event, Event::Moved { offset: 0, .. });
                ensure!(is_seek || is_new_topic || self.reporters.contains(&lease.member), "it was not reported");
            }
            Event::Fetched { lease, ref records } => {
                let Some(&last) = records.last() else { return Ok(()) };
                let (log, highest) = (&logs[lease.partition], self.highest_read.entry(lease).or_insert(last));
                let is_between = |cut: &&Cut| (highest.id + 1..=last.id).contains(&cut.next_record);
                // A leader cannot be asked about offsets that retention has deleted.
                let has_lost = |cut: &Cut| cut.offsets.contains(&highest.offset) && highest.offset >= log.start;
                ensure!(!log.cuts.iter().filter(is_between).any(has_lost), "{highest:?} is lost");
                if last.offset > highest.offset {
                    *highest = last;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
