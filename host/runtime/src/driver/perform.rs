//! Performs the member's actions.

use std::time::Instant;

use anyhow::Context;
use spouthost_core::member::{MemberAction, MemberNotice, Question};

use super::Driver;
use super::event::Event;
use super::messages::{self, list};
use crate::sink::Routed;
use crate::stages::{Batch, Work};

impl Driver {
    /// Lets the member decide, and does all that it says. After an error the actions go on, as they end the drain.
    pub(super) fn reconcile(&mut self, now: Instant) {
        self.poll_clients(now);
        self.member.reconcile(now);
        while let Some(action) = self.member.poll_action() {
            let performed = self.perform(action, now);
            self.fail_on_error(performed);
        }
        self.sinks.flush();
        self.commit_waiters.answer(&self.member, now);
    }

    /// Takes what the Kafka clients have queued. They wake the driver, but send no events of their own.
    fn poll_clients(&mut self, now: Instant) {
        let polled = self.sinks.poll(self.member.core_mut(), now);
        self.fail_on_error(polled);
        while self.member.has_consumer()
            && let Some(event) = self.source.group_mut().poll()
        {
            self.member.handle_group(event, now);
        }
        match self.source.poll_transaction() {
            Ok(Some(event)) => self.member.handle_transaction(event, now),
            Ok(None) => {}
            Err(error) => self.fail(error),
        }
    }

    fn perform(&mut self, action: MemberAction<Batch, Routed>, now: Instant) -> anyhow::Result<()> {
        match action {
            MemberAction::Subscribe(topics) => self.source.group_mut().subscribe(&topics)?,
            MemberAction::Assign { starts, waiting } => {
                let assigned = self.source.assign(&starts, &waiting);
                assigned.with_context(|| format!("cannot read {}", list(starts.keys().chain(&waiting))))?;
            }
            MemberAction::Unassign(partitions) => self.source.unassign(&partitions)?,
            MemberAction::ReplaceConsumer => {
                let create = self.source.next_consumer();
                self.mailbox.spawn_blocking(|| Event::ConsumerCreated(create().map(Box::new)));
            }
            MemberAction::Read(offsets) => self.source.fetch().read(&offsets)?,
            MemberAction::Pause(partitions) => self.source.fetch().pause(&partitions)?,
            MemberAction::Ask(id, question) => {
                let lookup = self.source.lookup();
                // Every start of a partition begins with this question.
                let check = matches!(question, Question::Topics(_)).then(|| self.hooks.before_reading.clone());
                let answer = move || check.map_or(Ok(()), |check| check()).and_then(|()| lookup.answer(&question));
                self.mailbox.spawn_blocking(move || Event::Answer(id, answer()));
            }

            MemberAction::Commit(commits) => self.source.group_mut().commit(commits),
            MemberAction::CommitTransaction(commits, writes) => {
                self.source.commit_transaction(commits, self.state.as_ref().and_then(|state| state.records(&writes)));
            }
            MemberAction::ReplaceProducer => self.source.replace_producer(),

            MemberAction::Restore(partition, id) => {
                self.state.iter_mut().for_each(|it| it.restore(partition.clone(), id))
            }
            MemberAction::Store(commit) => {
                if let Some(state) = &self.state {
                    let end = self.source.changelog_end(commit.partition.partition);
                    state.store(commit, end);
                }
            }

            MemberAction::Transform { job, slot, staged } => self.stages.submit(slot, Work { job, staged }),
            MemberAction::Send(sending) => self.sinks.send(self.member.core_mut(), sending),
            MemberAction::DeadLetter(letter) => {
                self.sinks.send_letter(&letter, letter.records.0.get(letter.index), self.stages.last_sha256());
            }
            MemberAction::Cancel { sink, ids } => self.sinks.cancel(sink, ids),
            MemberAction::SetWanted(partition, is_wanted) => self.sinks.set_wanted(&partition, is_wanted),

            MemberAction::Notify(MemberNotice::Failed(failure)) => {
                self.result.fail(messages::failure(&failure, &self.pipeline));
            }
            MemberAction::Notify(notice) => {
                messages::log(&notice, &mut self.log, now);
                self.stats.note(&notice, &self.member);
                self.hooks.call(&notice);
                if let Some(state) = self.state.as_mut().filter(|_| !matches!(notice, MemberNotice::Delivery(..))) {
                    state.retain(|id| self.member.core().status(id).is_some());
                }
            }
        }
        Ok(())
    }
}
