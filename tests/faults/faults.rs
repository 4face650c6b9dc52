//! The faults, which overlap. At most one broker is harmed at a time, as Kafka promises nothing beyond that.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use spouthost_tests::{Api, Cluster, Signal};

use crate::members::{Members, SEATS};
use crate::workload::{ALL_AT_ONCE, Feed, OUTPUT_CONFIGS, REFUSE_OUTPUTS, Topics};

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillMember,
    FreezeMember,
    MemberLeaves,
    MemberVisits,
    CutConnections,
    StallConnections,
    /// A write or a commit takes effect, and its sender never hears so.
    LoseAnswer,
    HangSink,
    FailSink,
    AddPartition,
    KillBroker,
    FreezeBroker,
}

/// Shuffled and dealt again and again, so that a short run has every kind too.
const DECK: [Fault; 12] = [
    Fault::KillMember,
    Fault::FreezeMember,
    Fault::MemberLeaves,
    Fault::MemberVisits,
    Fault::CutConnections,
    Fault::StallConnections,
    Fault::LoseAnswer,
    Fault::HangSink,
    Fault::FailSink,
    Fault::AddPartition,
    Fault::KillBroker,
    Fault::FreezeBroker,
];

/// What one fault has to itself while it lasts.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Seat(usize),
    Cluster,
}

#[derive(Clone, Copy)]
struct Harm {
    fault: Fault,
    /// The number of the seat or the broker.
    victim: usize,
    length: Duration,
}

pub(crate) struct Faults<'a, 'm> {
    cluster: &'a mut Cluster,
    members: &'a mut Members<'m>,
    topics: &'a Topics,
    feed: &'a Feed,
    random: Rng,
    active: Vec<(Harm, Instant)>,
}

impl<'a, 'm> Faults<'a, 'm> {
    pub(crate) fn new(
        cluster: &'a mut Cluster,
        members: &'a mut Members<'m>,
        topics: &'a Topics,
        feed: &'a Feed,
        seed: u64,
    ) -> Self {
        Faults { cluster, members, topics, feed, random: Rng::with_seed(seed), active: Vec::new() }
    }

    /// Starts a fault every `pace`, and returns when all are healed.
    pub(crate) fn inflict(mut self, count: u32, pace: Duration) {
        let start = Instant::now();
        let mut waiting = self.deal(count as usize);
        let mut next_due = start;
        while !(waiting.is_empty() && self.active.is_empty()) {
            sleep(Duration::from_millis(100));
            self.members.tend();
            let over: Vec<_> = self.active.extract_if(.., |(harm, since)| since.elapsed() >= harm.length).collect();
            over.into_iter().for_each(|(harm, _)| self.heal(harm));

            if Instant::now() >= next_due
                && let Some(next) = self.first_possible(&waiting)
            {
                let harm = waiting.remove(next);
                let Harm { fault, victim, length } = harm;
                println!("  {:5.1} s  {fault:?} {victim}, for {length:.1?}", start.elapsed().as_secs_f64());
                self.begin(harm);
                self.active.push((harm, Instant::now()));
                self.feed.shares.fetch_add(1, Relaxed);
                next_due = Instant::now() + pace;
            }
        }
        self.cluster.wait_until_whole();
    }

    fn deal(&mut self, count: usize) -> Vec<Harm> {
        let mut harms = Vec::new();
        while harms.len() < count {
            let mut deck = DECK;
            self.random.shuffle(&mut deck);
            harms.extend(deck.map(|fault| Harm {
                fault,
                victim: if matches!(fault, Fault::MemberVisits) { SEATS } else { self.random.usize(..SEATS) },
                // From well inside the timeouts of sessions and transactions to beyond them.
                length: Duration::from_millis(match fault {
                    Fault::FreezeMember | Fault::StallConnections | Fault::FreezeBroker => self.random.u64(1000..7000),
                    _ => self.random.u64(500..4000),
                }),
            }));
        }
        harms.truncate(count);
        harms
    }

    fn first_possible(&self, waiting: &[Harm]) -> Option<usize> {
        let idle = |target| self.active.iter().all(|(harm, _)| harm.target() != target);
        let whole = idle(Target::Cluster) && self.cluster.is_whole();
        // The cluster is the slowest to heal, so its faults go first and are not all left for the end.
        let on_cluster = waiting.iter().take(DECK.len()).position(|harm| whole && harm.target() == Target::Cluster);
        on_cluster.or_else(|| waiting.iter().position(|harm| harm.target() != Target::Cluster && idle(harm.target())))
    }

    fn begin(&mut self, Harm { fault, victim, .. }: Harm) {
        match fault {
            Fault::KillMember => self.members.dismiss(victim, Signal::KILL),
            Fault::FreezeMember => self.members.signal(victim, Signal::STOP),
            Fault::MemberLeaves => self.members.dismiss(victim, Signal::TERM),
            Fault::MemberVisits => self.members.join(victim),
            Fault::CutConnections => self.members.proxy(victim).refuse(),
            Fault::StallConnections => self.members.proxy(victim).stall(),
            Fault::LoseAnswer => {
                for kind in [Api::Produce, Api::OffsetCommit, Api::EndTxn] {
                    self.members.proxy(victim).lose_next_answer(kind);
                }
            }
            Fault::HangSink => self.members.proxy(victim).stall_requests(Api::Produce),
            Fault::FailSink => self.topics.output.configure(&[OUTPUT_CONFIGS, &[REFUSE_OUTPUTS]].concat()),
            Fault::AddPartition => self.topics.input.grow_to(self.feed.partitions.load(Relaxed) + 1),
            Fault::KillBroker => self.cluster.kill(victim),
            Fault::FreezeBroker => self.cluster.freeze(victim),
        }
    }

    fn heal(&mut self, Harm { fault, victim, .. }: Harm) {
        match fault {
            Fault::KillMember | Fault::MemberLeaves => self.members.join(victim),
            Fault::FreezeMember => self.members.signal(victim, Signal::CONT),
            Fault::MemberVisits => self.members.dismiss(victim, Signal::TERM),
            Fault::CutConnections | Fault::StallConnections | Fault::LoseAnswer | Fault::HangSink => {
                self.members.proxy(victim).heal();
            }
            Fault::FailSink => self.topics.output.configure(OUTPUT_CONFIGS),
            Fault::AddPartition => drop(self.feed.partitions.fetch_add(1, Relaxed)),
            Fault::KillBroker => self.cluster.launch(victim),
            Fault::FreezeBroker => self.cluster.thaw(victim),
        }
    }
}

impl Drop for Faults<'_, '_> {
    /// Lets the feed end, also when a member's exit cuts the faults short.
    fn drop(&mut self) {
        self.feed.shares.store(ALL_AT_ONCE, Relaxed);
    }
}

impl Harm {
    fn target(&self) -> Target {
        match self.fault {
            // A change to a topic needs the whole cluster to answer.
            Fault::KillBroker | Fault::FreezeBroker | Fault::AddPartition | Fault::FailSink => Target::Cluster,
            _ => Target::Seat(self.victim),
        }
    }
}
