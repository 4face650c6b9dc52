//! The coordinator, which hands out partitions and waits for each member's answer.

use std::collections::BTreeMap;

use spouthost_core::member::GroupEvent;

use crate::simulation::event::{Event, MemberId, Rebalance};
use crate::simulation::plan::Mode;
use crate::simulation::situations::Situation;
use crate::simulation::world::{Task, World};

/// One consumer's time in the group, from its joining until it leaves or is expelled.
pub(crate) type Session = usize;

pub(crate) struct Group {
    sessions: BTreeMap<Session, Subscription>,
    partitions: Vec<Ownership>,
    /// Whether an eager rebalance waits for every partition to be given up.
    is_gathering: bool,
    joins: usize,
}

struct Subscription {
    member: MemberId,
    topics: Vec<String>,
    /// Whether it has been told how the last rebalance came out, even if that gave it nothing.
    is_informed: bool,
}

#[derive(Clone, Default)]
struct Ownership {
    /// A member that was expelled may believe that it is the owner still.
    owner: Option<Session>,
    next_owner: Option<Session>,
    /// How often the partition was handed out.
    generation: usize,
}

impl Group {
    pub(crate) fn new(partitions: usize) -> Self {
        let partitions = vec![Ownership::default(); partitions];
        Self { sessions: BTreeMap::new(), partitions, is_gathering: false, joins: 0 }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.sessions.is_empty()
    }

    pub(crate) fn has(&self, session: Option<Session>) -> bool {
        session.is_some_and(|session| self.sessions.contains_key(&session))
    }

    pub(crate) fn generation(&self, partition: usize) -> usize {
        self.partitions[partition].generation
    }

    fn partitions_where(&self, is_wanted: impl Fn(&Ownership) -> bool) -> Vec<usize> {
        (0..self.partitions.len()).filter(|&partition| is_wanted(&self.partitions[partition])).collect()
    }
}

impl World {
    pub(crate) fn subscribe(&mut self, member: MemberId, topics: Vec<String>) {
        let consumer = &mut self.processes.get_mut(&member).unwrap().consumer;
        consumer.topics = topics.clone();
        if consumer.session.is_none() {
            self.group.joins += 1;
            consumer.session = Some(self.group.joins);
            self.group.sessions.insert(self.group.joins, Subscription { member, topics, is_informed: false });
        } else if let Some(subscription) = consumer.session.and_then(|it| self.group.sessions.get_mut(&it)) {
            subscription.topics = topics;
        }
        self.rebalance();
    }

    /// The session's partitions move on at once, while its member may go on working as a zombie.
    pub(crate) fn expel(&mut self, session: Session) {
        let Some(Subscription { member, .. }) = self.group.sessions.remove(&session) else { return };
        for partition in &mut self.group.partitions {
            partition.owner.take_if(|owner| *owner == session);
        }
        let time = self.after_stall();
        self.schedule(time, Task::LearnOfExpulsion(member, session));
        self.rebalance();
    }

    pub(crate) fn learn_of_expulsion(&mut self, member: MemberId, session: Session) {
        let Some(process) = self.processes.get_mut(&member).filter(|it| it.consumer.session == Some(session)) else {
            return;
        };
        process.consumer.is_lost = true;
        if process.consumer.unanswered.is_some() {
            self.tell_group_event(member, GroupEvent::Lost);
        }
        self.soon(Task::Coordinate);
    }

    /// A consumer that joins again during a revoke no longer claims those partitions, and the group takes its commits.
    pub(crate) fn rejoin_early(&mut self, member: MemberId) {
        let consumer = &self.processes[&member].consumer;
        let Some(Rebalance::Revoke(partitions)) = &consumer.unanswered else { return };
        for &partition in partitions {
            self.group.partitions[partition].owner.take_if(|owner| Some(*owner) == consumer.session);
        }
        self.reach(Situation::EarlyRejoin);
        self.tell_group_event(member, GroupEvent::RejoinedEarly);
    }

    pub(crate) fn rebalance(&mut self) {
        for partition in 0..self.plan.partitions {
            let readers = self.readers_of(partition);
            self.group.partitions[partition].next_owner = self.random.choice(readers);
        }
        self.begin_rebalance();
    }

    /// Moves one partition to another member, if there is one that reads its topic.
    pub(crate) fn hand_on(&mut self, partition: usize) {
        let owner = self.group.partitions[partition].owner;
        let Some(other) = self.readers_of(partition).into_iter().find(|&other| Some(other) != owner) else { return };
        self.group.partitions[partition].next_owner = Some(other);
        self.begin_rebalance();
    }

    fn begin_rebalance(&mut self) {
        self.group.is_gathering = self.plan.mode == Mode::Eager;
        self.group.sessions.values_mut().for_each(|subscription| subscription.is_informed = false);
        self.soon(Task::Coordinate);
    }

    fn readers_of(&self, partition: usize) -> Vec<Session> {
        let topic = &*self.plan.names[partition].topic;
        let readers = self.group.sessions.iter().filter(|(_, it)| it.topics.iter().any(|it| it == topic));
        readers.map(|(&session, _)| session).filter(|_| self.logs[partition].exists()).collect()
    }

    /// Tells each consumer that owes no answer what it must give up or take on.
    pub(crate) fn coordinate(&mut self) {
        self.group.is_gathering &= self.group.partitions.iter().any(|partition| partition.owner.is_some());
        for member in Vec::from_iter(self.processes.keys().copied()) {
            let consumer = &self.processes[&member].consumer;
            match consumer.session {
                Some(_) if consumer.unanswered.is_some() => {}
                Some(_) if consumer.is_lost => self.take_back_lost(member),
                Some(session) if self.group.has(Some(session)) => self.move_partitions(member, session),
                _ => {}
            }
        }
    }

    fn take_back_lost(&mut self, member: MemberId) {
        let held = self.process(member).consumer.assigned();
        self.reach(Situation::Expulsion);
        self.tell_group_event(member, GroupEvent::Lost);
        self.ask_to_rebalance(member, Rebalance::Revoke(held));
    }

    fn move_partitions(&mut self, member: MemberId, session: Session) {
        let (group, me) = (&mut self.group, Some(session));
        let leaving = group.partitions_where(|it| it.owner == me && (group.is_gathering || it.next_owner != me));
        if !leaving.is_empty() {
            let is_eager = self.plan.mode == Mode::Eager;
            self.reach(if is_eager { Situation::EagerRevoke } else { Situation::CooperativeRevoke });
            return self.ask_to_rebalance(member, Rebalance::Revoke(leaving));
        }
        if group.is_gathering {
            return;
        }
        let coming = group.partitions_where(|it| it.owner.is_none() && it.next_owner == me);
        let was_informed = std::mem::replace(&mut group.sessions.get_mut(&session).unwrap().is_informed, true);
        for &partition in &coming {
            group.partitions[partition].owner = me;
            group.partitions[partition].generation += 1;
        }
        if !coming.is_empty() || !was_informed {
            self.ask_to_rebalance(member, Rebalance::Assign(coming));
        }
    }

    fn ask_to_rebalance(&mut self, member: MemberId, rebalance: Rebalance) {
        let event = match &rebalance {
            Rebalance::Assign(partitions) => GroupEvent::Assign(self.plan.names_of(partitions)),
            Rebalance::Revoke(partitions) => GroupEvent::Revoke(self.plan.names_of(partitions)),
        };
        self.process(member).consumer.unanswered = Some(rebalance.clone());
        self.emit(Event::RebalanceAsked(member, rebalance));
        self.tell_group_event(member, event);
    }

    pub(crate) fn answer_rebalance(&mut self, member: MemberId, answer: Rebalance) {
        self.emit(Event::RebalanceAnswered(member, answer.clone()));
        let consumer = &mut self.processes.get_mut(&member).unwrap().consumer;
        if consumer.unanswered.take().is_none() {
            return;
        }
        if let Rebalance::Revoke(partitions) = answer {
            for partition in partitions {
                self.group.partitions[partition].owner.take_if(|owner| Some(*owner) == consumer.session);
            }
            if consumer.is_lost && consumer.assigned().is_empty() {
                consumer.is_lost = false;
                consumer.session = None;
                let topics = consumer.topics.clone();
                self.subscribe(member, topics);
            }
        }
        self.soon(Task::Coordinate);
    }
}
