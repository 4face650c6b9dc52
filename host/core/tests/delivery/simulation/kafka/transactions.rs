//! Transactions, whose answers get lost, and whose commits can land until a new producer fences the old one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use spouthost_core::cluster::{CommitError, GroupCommits};
use spouthost_core::member::TransactionEvent;
use spouthost_core::state::StateCommit;

use super::commits::CommitRequest;
use crate::simulation::event::{Event, Item, MemberId};
use crate::simulation::situations::Situation;
use crate::simulation::world::{Task, World};

/// Long enough for a partition's next owner to start and commit.
const CUT_OFF: Duration = Duration::from_millis(600);

/// One member's side of its transactions.
#[derive(Default)]
pub(crate) struct Producer {
    /// Changes at each commit and with each new producer, so that what comes late is known.
    pub(crate) transaction: u64,
    /// What the open transaction holds.
    pub(crate) items: Vec<Item>,
    /// Whether the member has yet to say what became of its commit.
    is_committing: bool,
    /// Whether an answer to that commit has come, and if so, whether it told the outcome.
    was_told: Option<bool>,
    /// No new producer can start before this time.
    cut_off_until: Option<Instant>,
}

/// A transaction that is being committed, as the broker has it.
pub(crate) struct Transaction {
    number: u64,
    request: CommitRequest,
    items: Vec<Item>,
    state: Arc<[StateCommit]>,
    /// From when the offsets are part of it, nobody is told their partitions' commits until it is over.
    has_offsets: bool,
}

/// What can happen next to a member's transaction.
pub(crate) enum Step {
    AddOffsets,
    End,
    /// The request to end it was held up, and its producer has stopped waiting.
    EndLate,
    TimeOut,
    /// A new producer starts.
    Fence,
    Answer(TransactionEvent),
}

impl Producer {
    fn end_transaction(&mut self) -> (u64, Vec<Item>) {
        self.transaction += 1;
        (self.transaction, std::mem::take(&mut self.items))
    }
}

impl World {
    pub(crate) fn commit_transaction(&mut self, member: MemberId, commits: GroupCommits, state: Arc<[StateCommit]>) {
        let request = self.request_commits(member, commits);
        let producer = &mut self.process(member).producer;
        producer.is_committing = true;
        producer.was_told = None;
        let (number, items) = producer.end_transaction();
        self.transactions.insert(member, Transaction { number, request, items, state, has_offsets: false });
        self.next_step(member, number, Step::AddOffsets);
    }

    pub(crate) fn replace_producer(&mut self, member: MemberId) {
        let now = self.now;
        let producer = &mut self.process(member).producer;
        let (number, _) = producer.end_transaction();
        match (producer.is_committing, producer.was_told) {
            (false, _) => self.emit(Event::Abort(member)),
            (true, Some(true)) => {}
            (true, Some(false)) => self.emit(Event::OutcomeIsUnknown(member)),
            (true, None) => {
                self.reach(Situation::TransactionTimesOut);
                self.emit(Event::OutcomeIsUnknown(member));
            }
        }
        let time = self.after_stall().max(self.process(member).producer.cut_off_until.unwrap_or(now));
        self.schedule(time, Task::Transaction(member, number, Step::Fence));
    }

    /// The member has concluded what became of its commit.
    pub(crate) fn conclude_transaction(&mut self, member: MemberId, succeeded: bool) {
        self.process(member).producer.is_committing = false;
        self.emit(Event::CommitAnswered { member, succeeded });
    }

    pub(crate) fn is_in_transaction(&self, partition: usize) -> bool {
        let mut open = self.transactions.values().filter(|transaction| transaction.has_offsets);
        open.any(|transaction| transaction.request.commits.iter().any(|(lease, _)| lease.partition == partition))
    }

    pub(crate) fn is_writing_changelog(&self, partition: usize) -> bool {
        let mut written = self.transactions.values().flat_map(|transaction| transaction.state.iter());
        written.any(|commit| commit.partition == self.plan.names[partition])
    }

    pub(crate) fn step_transaction(&mut self, member: MemberId, number: u64, step: Step) {
        let is_open = self.transactions.get(&member).is_some_and(|transaction| transaction.number == number);
        match step {
            Step::Answer(event) => self.answer_transaction(member, number, event),
            Step::Fence => {
                self.transactions.remove(&member);
                self.next_step(member, number, Step::Answer(TransactionEvent::ProducerReplaced));
            }
            Step::EndLate if !is_open => self.reach(Situation::LateCommitIsFenced),
            _ if !is_open => {}
            Step::AddOffsets => self.add_offsets(member, number),
            Step::End => self.end_transaction(member, number),
            Step::EndLate => {
                self.reach(Situation::LateCommitLands);
                self.land_transaction(member);
            }
            Step::TimeOut => _ = self.transactions.remove(&member),
        }
    }

    fn add_offsets(&mut self, member: MemberId, number: u64) {
        let transaction = self.transactions.remove(&member).unwrap();
        if let Some(error) = self.commit_error(&transaction.request) {
            self.reach(Situation::TransactionIsRefused);
            return self.next_step(member, number, Step::Answer(TransactionEvent::Refused(error)));
        }
        self.transactions.insert(member, Transaction { has_offsets: true, ..transaction });
        self.next_step(member, number, Step::End);
    }

    fn end_transaction(&mut self, member: MemberId, number: u64) {
        if !self.strikes(self.plan.rates.lost_answer) {
            self.land_transaction(member);
            let is_producer_outdated = self.strikes(self.plan.rates.lost_answer / 4.0);
            return self.next_step(member, number, Step::Answer(TransactionEvent::Committed { is_producer_outdated }));
        }
        if self.random.bool() {
            self.rebalance_during_doubt(member);
        }
        match self.random.u8(..4) {
            0 => {
                let time = self.now + self.plan.transaction_timeout;
                self.schedule(time, Task::Transaction(member, number, Step::TimeOut));
            }
            1 => {
                let time = self.now + Duration::from_millis(self.random.u64(..400));
                self.schedule(time, Task::Transaction(member, number, Step::EndLate));
            }
            _ => self.land_transaction(member),
        }
        // The producer gives up by itself, or else waits for ever.
        if self.random.u8(..4) > 0 {
            let unknown = TransactionEvent::Unknown(CommitError::new("the answer is lost"));
            self.next_step(member, number, Step::Answer(unknown));
        }
    }

    /// One of the transaction's partitions goes to another member, which commits it before the outcome is known.
    fn rebalance_during_doubt(&mut self, member: MemberId) {
        let commits = &self.transactions[&member].request.commits;
        let partition = commits[self.random.usize(..commits.len())].0.partition;
        let drained_at = self.now + self.plan.settings.commit.drain;
        let Some(process) = self.processes.get_mut(&member) else { return };
        process.producer.cut_off_until = Some(drained_at + CUT_OFF);
        self.hand_on(partition);
        self.produce(partition, 2);
    }

    fn land_transaction(&mut self, member: MemberId) {
        let Transaction { request, items, state, .. } = self.transactions.remove(&member).unwrap();
        self.write_changelog(&state, &Vec::from_iter(request.commits.iter().map(|(lease, _)| *lease)));
        self.store(request.commits, items);
    }

    fn answer_transaction(&mut self, member: MemberId, number: u64, event: TransactionEvent) {
        let now = self.now;
        let Some(process) = self.tell(member).filter(|process| process.producer.transaction == number) else { return };
        process.producer.was_told = Some(!matches!(event, TransactionEvent::Unknown(_)));
        process.member.handle_transaction(event, now);
        if !process.producer.is_committing {
            self.emit(Event::CommitAnswered { member, succeeded: false });
        }
        self.take_actions(member);
    }

    fn next_step(&mut self, member: MemberId, number: u64, step: Step) {
        let time = self.after_stall();
        self.schedule(time, Task::Transaction(member, number, step));
    }
}
