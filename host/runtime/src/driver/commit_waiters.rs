//! The callers that wait for a commit.

use std::time::Instant;

use anyhow::anyhow;

use super::Member;
use crate::Offsets;
use crate::config::Pipeline;
use crate::model::Reply;

#[derive(Default)]
pub(super) struct CommitWaiters(Vec<Waiter>);

struct Waiter {
    offsets: Offsets,
    deadline: Instant,
    reply: Reply<Offsets>,
}

impl CommitWaiters {
    /// The caller waits for all that is settled now, for as long as `commit.drain`.
    pub(super) fn add(&mut self, member: &Member, pipeline: &Pipeline, reply: Reply<Offsets>, now: Instant) {
        if pipeline.group.is_none() {
            return reply.send(Err(anyhow!("there is no group to commit to; set `group.id`")));
        }
        let offsets = member.statuses().map(|(partition, status)| (partition.clone(), status.commit_point)).collect();
        self.0.push(Waiter { offsets, deadline: now + pipeline.settings.commit.drain, reply });
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.0.iter().map(|waiter| waiter.deadline).min()
    }

    /// Answers the callers whose offsets are committed, or whose time is up.
    pub(super) fn answer(&mut self, member: &Member, now: Instant) {
        let is_met = |waiter: &Waiter| {
            waiter.offsets.iter().all(|(partition, &offset)| member.committed(partition) >= Some(offset))
        };
        for waiter in self.0.extract_if(.., |waiter| is_met(waiter) || waiter.deadline <= now) {
            if is_met(&waiter) {
                waiter.reply.send(Ok(waiter.offsets));
            } else {
                let why = member.commit_obstacle().unwrap_or("a partition was lost");
                waiter.reply.send(Err(anyhow!("the commit did not succeed in time: {why}")));
            }
        }
    }
}
