//! The faults in which Kafka itself loses input. Each log is then filled to beyond its old end, which hides the loss
//! from a reader that goes by offsets alone.

use spouthost_tests::{Api, Signal};

use crate::feed::Writer;
use crate::history::{Cut, Loss, Partition, Report, Source, now};
use crate::plan::MEMBERS;
use crate::system::System;

/// How far a log is filled beyond its old end.
const OVERSHOOT: i64 = 100;

/// What all the members do while the input is lost and filled again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum MemberState {
    Running,
    Frozen,
    Stopped,
    /// Their fetches are held. They keep their sessions, and so their positions, however long a recreation takes.
    Stalled,
}

impl MemberState {
    pub(crate) fn in_turn(turn: usize) -> Self {
        [Self::Running, Self::Frozen, Self::Stopped, Self::Stalled][turn % 4]
    }
}

impl System<'_> {
    /// Deletes the minor topic, and creates it again with 1 to 3 partitions.
    pub(crate) fn recreate_topic(&mut self, state: MemberState) {
        let source = Source::Minor;
        self.lose_input(source, state, |system, time| {
            // Another number of partitions starts a rebalance, in which stalled members would lose their positions.
            let topic = &system.topics.minor;
            topic.recreate(if state == MemberState::Stalled { topic.partitions() } else { system.random.i32(1..=3) });
            let loss = match state {
                MemberState::Running | MemberState::Frozen | MemberState::Stalled => Loss::Recreated(source),
                MemberState::Stopped => Loss::NoCommit(source),
            };
            system.effects.noticeable.push(Report { loss, time });
        });
    }

    /// Cuts every other partition of the main topic off below its commit, in a power cut of all the brokers.
    pub(crate) fn truncate_logs(&mut self, state: MemberState) {
        let (source, topic) = (Source::Main, &self.topics.main);
        self.lose_input(source, state, |system, time| {
            let commits = system.group.committed(topic);
            let chosen = (0..).zip(&commits).skip(system.random.usize(..2)).step_by(2);
            let cuts = chosen.map(|(number, commit)| (topic, number, commit - system.random.i64(100..500)));
            system.cluster.truncate(&cuts.collect::<Vec<_>>());

            // A cut falls between two batches, so it may spare all that was committed or read.
            for (number, (end, commit)) in (0..).zip(topic.ends().into_iter().zip(commits)) {
                let loss = Loss::Truncated(Partition { source, number }, end);
                if end < commit {
                    system.effects.noticeable.push(Report { loss, time });
                }
            }
        });
    }

    /// Returns when the members have got past the loss, so that no crash takes away the only member that knows of it.
    fn lose_input(&mut self, source: Source, state: MemberState, lose: impl FnOnce(&mut Self, i64)) {
        self.members.wait_until_assigned();
        match state {
            MemberState::Running => {}
            MemberState::Frozen => self.members.signal_all(Signal::STOP),
            MemberState::Stopped => self.members.stop(),
            MemberState::Stalled => (0..MEMBERS).for_each(|slot| self.members.proxy(slot).stall_requests(Api::Fetch)),
        }

        let mut writer = self.feed.writer();
        let old_ends = writer.ends(source);
        let time = now();
        lose(self, time);
        writer.start_over(source);
        self.refill(&mut writer, source, &old_ends, time);
        let ends = writer.ends(source);
        drop(writer);

        match state {
            MemberState::Running => {}
            MemberState::Frozen => self.members.signal_all(Signal::CONT),
            MemberState::Stopped => self.members.join_all(),
            MemberState::Stalled => (0..MEMBERS).for_each(|slot| self.members.proxy(slot).heal()),
        }
        self.wait_for_commits(source, &ends);
    }

    /// Notes what each partition has lost, and fills those that are still there.
    fn refill(&mut self, writer: &mut Writer<'_>, source: Source, old_ends: &[i64], time: i64) {
        let ends = writer.ends(source);
        for (index, &old_end) in old_ends.iter().enumerate() {
            let partition = Partition { source, number: index as i32 };
            let end = ends.get(index).copied();
            let offsets = end.unwrap_or(0)..old_end;
            if offsets.is_empty() {
                continue;
            }
            println!("           {partition} lost offsets {offsets:?} at {time}");
            self.effects.cuts.push(Cut { partition, offsets, time });
            if end.is_some() {
                writer.fill_to(partition, old_end + OVERSHOOT);
            }
        }
    }
}
