//! Does what a member says, and turns what it tells into events.

use spouthost_core::member::{DataLoss, MemberAction, MemberNotice, RunFailure, Started};
use spouthost_core::{Notice, TopicPartition};

use crate::fakes::{Batch, Output};
use crate::simulation::event::{Event, Lease, MemberId};
use crate::simulation::situations::Situation;
use crate::simulation::state::Work;
use crate::simulation::world::{Task, World};

impl World {
    /// Returns how many actions there were.
    pub(crate) fn take_actions(&mut self, id: MemberId) -> usize {
        let mut count = 0;
        while let Some(action) = self.process(id).member.poll_action() {
            self.act(id, action);
            count += 1;
        }
        count
    }

    fn act(&mut self, id: MemberId, action: MemberAction<Batch, Output>) {
        match action {
            MemberAction::Subscribe(topics) => self.subscribe(id, topics),
            MemberAction::Assign { starts, waiting } => self.assign(id, &starts, &waiting),
            MemberAction::Unassign(partitions) => self.unassign(id, &partitions),
            MemberAction::ReplaceConsumer => {
                self.close_consumer(id);
                self.soon(Task::ReplaceConsumer(id));
            }
            MemberAction::Read(offsets) => {
                offsets.iter().for_each(|(name, &from)| self.read(id, self.plan.number_of(name), from));
            }
            MemberAction::Pause(names) => names.iter().for_each(|name| self.pause(id, self.plan.number_of(name))),
            MemberAction::Ask(question_id, question) => {
                self.trace(format_args!("member {id} asks {question_id:?}: {question:?}"));
                self.soon(Task::Ask(id, question_id, question));
            }
            MemberAction::Commit(commits) => self.commit(id, commits),
            MemberAction::CommitTransaction(commits, state) => self.commit_transaction(id, commits, state),
            MemberAction::ReplaceProducer => self.replace_producer(id),
            MemberAction::Restore(name, partition) => {
                self.ask_local_copy(id, Work::Restore(self.plan.number_of(&name), partition));
            }
            MemberAction::Store(commit) => self.ask_local_copy(id, Work::Store(commit)),
            MemberAction::Transform { job, staged, .. } => {
                let lease = self.process(id).leases[&job.partition];
                let offsets = job.records.offsets[job.range.clone()].into();
                self.emit(Event::Job { lease, epoch: job.epoch, offsets });
                self.soon(Task::Transform(lease, job, staged));
            }
            MemberAction::Send(sending) if self.plan.batching(sending.sink).is_some() => self.gather(id, &sending),
            MemberAction::Send(sending) => self.route_tuples(id, &sending),
            MemberAction::DeadLetter(letter) => self.send_letter(id, &letter),
            MemberAction::Cancel { ids, .. } => ids.for_each(|sending| self.cancel(id, sending)),
            // The sinks here begin whatever they are sent.
            MemberAction::SetWanted(..) => {}
            MemberAction::Notify(notice) => self.take_notice(id, notice),
        }
    }

    fn take_notice(&mut self, id: MemberId, notice: MemberNotice) {
        match notice {
            MemberNotice::Delivery(notice, _) => self.take_delivery_notice(id, notice),
            MemberNotice::Started(started) => started.into_iter().for_each(|it| self.begin_lease(id, it)),
            MemberNotice::Draining(names) => {
                names.iter().for_each(|name| self.emit(Event::Revoked(self.lease_on(id, name))));
            }
            MemberNotice::Released { partition, uncommitted, .. } => {
                let lease = self.end_lease(id, &partition);
                self.emit(Event::Released { lease, uncommitted });
            }
            MemberNotice::Lost(names) => {
                for name in &names {
                    let lease = self.end_lease(id, name);
                    self.emit(Event::Lost(lease));
                }
            }
            MemberNotice::Moved { partition, offset } => {
                let process = self.process(id);
                process.life.is_cut_short |= process.member.is_ending();
                self.emit(Event::Moved { lease: self.processes[&id].leases[&partition], offset });
            }
            MemberNotice::Truncated { partition, offset } => {
                self.process(id).life.known_cuts += 1;
                self.emit(Event::Truncated { lease: self.processes[&id].leases[&partition], offset });
            }
            MemberNotice::Committed(_, outcome) if self.plan.has_transactions() => {
                self.conclude_transaction(id, outcome.is_ok());
            }
            MemberNotice::Remembered(commits) => self.remember(id, commits),
            MemberNotice::DataLoss(loss) => self.take_loss(id, loss, false),
            MemberNotice::Failed(failure) => {
                self.process(id).life.has_failed = true;
                self.reach(Situation::FailedRun);
                self.emit(Event::Stopping(id));
                if let RunFailure::DataLoss(loss) = failure {
                    self.take_loss(id, loss, true);
                }
            }
            MemberNotice::StateAhead { partition, start, .. } => {
                self.reach(Situation::StateAhead);
                self.soon(Task::Unstick(self.lease_on(id, &partition), start));
            }
            MemberNotice::StartsDelayed(..) => self.reach(Situation::DelayedStart),
            MemberNotice::ChecksDelayed(..) => self.reach(Situation::DelayedCheck),
            _ => {}
        }
    }

    fn begin_lease(&mut self, member: MemberId, Started { partition, id, offset, settled }: Started) {
        let lease = Lease { number: self.statuses.len(), member, partition: self.plan.number_of(&partition) };
        self.statuses.push(None);
        let process = self.process(member);
        process.holdings.insert(lease, id);
        process.leases.insert(id, lease);
        let is_paused = process.member.is_paused();
        self.emit(Event::Assigned { lease, start: offset, kept: settled });
        if is_paused {
            self.emit(Event::Paused(lease, true));
        }
    }

    fn end_lease(&mut self, member: MemberId, name: &TopicPartition) -> Lease {
        let lease = self.lease_on(member, name);
        self.process(member).holdings.remove(&lease);
        lease
    }

    fn lease_on(&self, member: MemberId, name: &TopicPartition) -> Lease {
        self.processes[&member].lease_on(self.plan.number_of(name))
    }

    fn take_loss(&mut self, member: MemberId, loss: DataLoss, ends_run: bool) {
        self.process(member).life.is_cut_short = true;
        self.emit(Event::LossReported { member, loss, ends_run });
    }

    fn take_delivery_notice(&mut self, id: MemberId, notice: Notice) {
        let process = self.process(id);
        let lease = match &notice {
            Notice::Retrying { partition, .. }
            | Notice::Waiting { partition, .. }
            | Notice::GaveUp { partition, .. }
            | Notice::Abandoned { partition, .. }
            | Notice::Stopped { partition, .. } => Some(process.leases[partition]),
            Notice::Unavailable { sink, .. } | Notice::Available { sink } => {
                let sink = sink.parse().unwrap_or(process.core().dead_letter_sink());
                process.presumed_down[sink] = matches!(&notice, Notice::Unavailable { reason, .. }
                    if process.presumed_down[sink] || reason.contains("different records"));
                process.is_waited_for[sink] = matches!(notice, Notice::Unavailable { .. });
                None
            }
        };
        if let (Notice::Stopped { offset, .. }, Some(lease)) = (&notice, lease) {
            self.soon(Task::Unstick(lease, offset + 1));
        }
        self.emit(Event::Noticed { member: id, lease, notice });
    }
}
