//! The faults, which overlap. Outside a truncation at most one broker is harmed at a time, as Kafka promises nothing
//! beyond that.

use std::thread::sleep;
use std::time::{Duration, Instant};

use spouthost_tests::{Api, Postgres, RegistryProxy, Signal, Trouble};

use crate::history::{Source, now};
use crate::losses::MemberState;
use crate::plan::{Fault, Injection, MEMBERS};
use crate::system::System;
use crate::workload::{Kind, OUTPUT_CONFIGS, REFUSE_OUTPUTS};

/// How many bad records one fault writes. They are few, as under exactly-once each can abort a transaction.
const BAD_RECORDS: usize = 3;

/// How many milliseconds a broker may take to apply a topic's new configs.
const CONFIG_DELAY: i64 = 5000;

/// How the registry fails, by the slot whose member starts again.
const REGISTRY_TROUBLES: [Trouble; MEMBERS] = [Trouble::HangingUp, Trouble::Status(503), Trouble::Status(429)];

/// What one fault has to itself while it lasts.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Slot(usize),
    AllSlots,
    Cluster,
    Endpoint,
    Pipeline,
    Records,
    Everything,
}

/// What the faults of a schedule strike.
pub(crate) trait Victim {
    fn begin(&mut self, injection: Injection);

    fn heal(&mut self, injection: Injection);

    /// Does what is due between faults.
    fn tend(&mut self);

    /// Whether every broker is in step.
    fn is_cluster_whole(&mut self) -> bool {
        true
    }

    /// Whether a fault whose target is free may start.
    fn may_begin(&self, _: Injection) -> bool {
        true
    }

    /// Whether a fault that has had its time may end.
    fn may_heal(&self, _: Injection) -> bool {
        true
    }
}

/// Starts a fault every `pace`, and returns when all are healed.
pub(crate) fn inject(victim: &mut impl Victim, mut waiting: Vec<Injection>, pace: Duration) {
    let start = Instant::now();
    let mut active: Vec<(Injection, Instant)> = Vec::new();
    let mut next_due = start;
    while !(waiting.is_empty() && active.is_empty()) {
        sleep(Duration::from_millis(100));
        victim.tend();
        let over = active.extract_if(.., |(injection, end)| *end <= Instant::now() && victim.may_heal(*injection));
        for (injection, _) in Vec::from_iter(over) {
            victim.heal(injection);
        }

        let busy: Vec<Target> = active.iter().map(|(injection, _)| injection.target()).collect();
        if Instant::now() >= next_due
            && let Some(next) = first_possible(&waiting, &busy, victim)
        {
            let injection = waiting.remove(next);
            println!("  {:5.1} s  {}", start.elapsed().as_secs_f64(), injection.describe());
            victim.begin(injection);
            // A loss is over when `begin` returns.
            if injection.target() != Target::Everything {
                active.push((injection, Instant::now() + injection.length));
            }
            next_due = Instant::now() + pace;
        }
    }
}

fn first_possible(waiting: &[Injection], busy: &[Target], victim: &mut impl Victim) -> Option<usize> {
    let is_idle = |target: Target| !busy.iter().any(|other| target.overlaps(*other));
    let is_whole = is_idle(Target::Cluster) && victim.is_cluster_whole();
    let is_possible = |target| is_idle(target) && (is_whole || !target.overlaps(Target::Cluster));

    // No fault overtakes one that needs everything, which would otherwise be left for the end.
    let mut targets: Vec<Target> = waiting.iter().map(Injection::target).collect();
    if let Some(position) = targets.iter().position(|target| *target == Target::Everything) {
        targets.truncate(position.max(1));
    }
    // The cluster is the slowest to heal, so its faults go first.
    let on_cluster = targets.iter().position(|&target| target == Target::Cluster && is_possible(target));
    on_cluster
        .or_else(|| targets.iter().zip(waiting).position(|(&target, &it)| is_possible(target) && victim.may_begin(it)))
}

impl Victim for System<'_> {
    fn begin(&mut self, Injection { fault, index, .. }: Injection) {
        match fault {
            Fault::KillMember => self.members.kill(index),
            Fault::DeleteCopy => self.members.kill_and_delete_copy(index),
            Fault::SwapPlugin => self.members.swap_plugin(index),
            Fault::FreezeMember => self.members.signal(index, Signal::STOP),
            Fault::MemberLeaves => self.members.ask_to_leave(index),
            Fault::MemberVisits => self.members.join(index),
            Fault::CutConnections => self.members.proxy(index).refuse(),
            Fault::StallConnections => self.members.proxy(index).stall(),
            Fault::LoseAnswer => {
                for kind in [Api::Produce, Api::OffsetCommit, Api::EndTxn] {
                    self.members.proxy(index).lose_next_answer(kind);
                }
            }
            Fault::HangSink => self.members.proxy(index).stall_requests(Api::Produce),
            Fault::FailSink => {
                self.effects.refusals.push(now()..i64::MAX);
                self.topics.output.configure(&[OUTPUT_CONFIGS, &[REFUSE_OUTPUTS]].concat());
            }
            Fault::KafkaOutage => {
                for slot in 0..=MEMBERS {
                    let proxy = self.members.proxy(slot);
                    if slot == index { proxy.stall() } else { proxy.refuse() }
                }
            }
            Fault::EndpointOutage => self.set_endpoint_down(true),
            Fault::RegistryOutage => {
                self.registry_proxy().suffer(REGISTRY_TROUBLES[index]);
                self.members.ask_to_leave(index);
                self.members.join(index);
            }
            Fault::RefusedBatches => self.feed.mix_in([Kind::Keyless; BAD_RECORDS]),
            Fault::PoisonRecords => {
                self.feed.mix_in([if self.receiver.is_some() { Kind::Poison } else { Kind::TooLarge }; BAD_RECORDS]);
            }
            Fault::AddPartition => self.topics.main.grow_to(self.topics.main.partitions() + 1),
            Fault::RecreateTopic => self.recreate_topic(MemberState::in_turn(index)),
            Fault::TruncateLogs => self.truncate_logs(MemberState::in_turn(index)),
            Fault::KillDatabase => self.database().kill(),
            Fault::KillBroker => self.cluster.kill(index),
            Fault::FreezeBroker => self.cluster.freeze(index),
            _ => unreachable!("{fault:?} needs a fleet"),
        }
        self.feed.release_share();
    }

    fn heal(&mut self, Injection { fault, index, .. }: Injection) {
        match fault {
            Fault::KillMember | Fault::DeleteCopy | Fault::MemberLeaves => self.members.join(index),
            Fault::FreezeMember => self.members.signal(index, Signal::CONT),
            Fault::MemberVisits => self.members.ask_to_leave(index),
            Fault::CutConnections | Fault::StallConnections | Fault::LoseAnswer | Fault::HangSink => {
                self.members.proxy(index).heal();
            }
            Fault::FailSink => {
                self.topics.output.configure(OUTPUT_CONFIGS);
                self.effects.refusals.last_mut().expect("a refusal").end = now() + CONFIG_DELAY;
            }
            Fault::KafkaOutage => (0..=MEMBERS).for_each(|slot| self.members.proxy(slot).heal()),
            Fault::EndpointOutage => self.set_endpoint_down(false),
            Fault::RegistryOutage => self.registry_proxy().heal(),
            Fault::AddPartition => self.feed.writer().start_over(Source::Main),
            Fault::KillDatabase => self.database().launch(),
            Fault::KillBroker => self.cluster.launch(index),
            Fault::FreezeBroker => self.cluster.thaw(index),
            _ => {}
        }
    }

    fn tend(&mut self) {
        self.members.restart_failed_starts();
    }

    fn is_cluster_whole(&mut self) -> bool {
        self.cluster.is_whole()
    }
}

impl System<'_> {
    fn registry_proxy(&self) -> &RegistryProxy {
        &self.topics.avro.as_ref().expect("a run with --avro").proxy
    }

    fn database(&self) -> &Postgres {
        &self.topics.tables.as_ref().expect("a run with --postgres").server
    }

    fn set_endpoint_down(&self, is_down: bool) {
        if let Some(receiver) = self.receiver {
            receiver.set_down(is_down);
        }
    }
}

impl Injection {
    fn target(&self) -> Target {
        match self.fault {
            // A change to a topic needs the whole cluster to answer.
            Fault::KillBroker | Fault::FreezeBroker | Fault::AddPartition | Fault::FailSink => Target::Cluster,
            Fault::KafkaOutage => Target::AllSlots,
            Fault::EndpointOutage | Fault::KillDatabase => Target::Endpoint,
            Fault::RefusedBatches | Fault::PoisonRecords | Fault::RaceChanges | Fault::ReplayRecords => Target::Records,
            Fault::PausePipeline => Target::Pipeline,
            Fault::RecreateTopic | Fault::TruncateLogs => Target::Everything,
            _ => Target::Slot(self.index),
        }
    }

    fn describe(&self) -> String {
        let Injection { fault, index, length } = *self;
        match self.target() {
            Target::Slot(_) | Target::Cluster => format!("{fault:?} {index}, for {length:.1?}"),
            Target::AllSlots | Target::Endpoint | Target::Pipeline => format!("{fault:?}, for {length:.1?}"),
            Target::Records => format!("{fault:?}"),
            Target::Everything => format!("{fault:?}, with the members {:?}", MemberState::in_turn(index)),
        }
    }
}

impl Target {
    fn overlaps(self, other: Target) -> bool {
        match (self, other) {
            (Target::Everything, _) | (_, Target::Everything) => true,
            (Target::AllSlots, Target::Slot(_)) | (Target::Slot(_), Target::AllSlots) => true,
            _ => self == other,
        }
    }
}
