//! The faults, which overlap. Outside a truncation at most one broker is harmed at a time, as Kafka promises nothing
//! beyond that.

use std::thread::sleep;
use std::time::{Duration, Instant};

use spouthost_tests::{Api, Signal};

use crate::history::{Source, now};
use crate::losses::Meanwhile;
use crate::plan::{Blow, Fault, Plan, SEATS};
use crate::scene::Scene;
use crate::workload::{Kind, OUTPUT_CONFIGS, REFUSE_OUTPUTS};

/// How many bad records one fault writes. Under exactly-once each costs several transactions.
const BAD_RECORDS: usize = 3;

/// How many milliseconds a broker may take to apply a topic's new configs.
const CONFIG_DELAY: i64 = 5000;

/// What one fault has to itself while it lasts.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Seat(usize),
    AllSeats,
    Cluster,
    Endpoint,
    Records,
    Everything,
}

/// Starts a fault every `pace`, and returns when all are healed.
pub(crate) fn inflict(scene: &mut Scene<'_>, plan: &Plan) {
    let start = Instant::now();
    let mut waiting = plan.deal(&mut scene.random);
    let mut active: Vec<(Blow, Instant)> = Vec::new();
    let mut next_due = start;
    while !(waiting.is_empty() && active.is_empty()) {
        sleep(Duration::from_millis(100));
        scene.members.tend();
        active.extract_if(.., |(_, end)| *end <= Instant::now()).for_each(|(blow, _)| scene.heal(blow));

        let busy: Vec<Target> = active.iter().map(|(blow, _)| blow.target()).collect();
        if Instant::now() >= next_due
            && let Some(next) = first_possible(&waiting, &busy, || scene.cluster.is_whole())
        {
            let blow = waiting.remove(next);
            println!("  {:5.1} s  {}", start.elapsed().as_secs_f64(), blow.describe());
            scene.begin(blow);
            // A loss is over when `begin` returns.
            active.extend((blow.target() != Target::Everything).then(|| (blow, Instant::now() + blow.length)));
            scene.feed.release_share();
            next_due = Instant::now() + plan.pace;
        }
    }
    scene.cluster.wait_until_whole();
}

fn first_possible(waiting: &[Blow], busy: &[Target], is_whole: impl FnOnce() -> bool) -> Option<usize> {
    let is_idle = |target: Target| !busy.iter().any(|other| target.overlaps(*other));
    let is_whole = is_idle(Target::Cluster) && is_whole();
    let is_possible = |target| is_idle(target) && (is_whole || !target.overlaps(Target::Cluster));

    // No fault overtakes one that needs everything, which would otherwise be left for the end.
    let mut targets: Vec<Target> = waiting.iter().map(Blow::target).collect();
    targets.truncate(targets.iter().position(|target| *target == Target::Everything).unwrap_or(usize::MAX).max(1));
    // The cluster is the slowest to heal, so its faults go first.
    let on_cluster = targets.iter().position(|&target| target == Target::Cluster && is_possible(target));
    on_cluster.or_else(|| targets.iter().position(|&target| is_possible(target)))
}

impl Scene<'_> {
    fn begin(&mut self, Blow { fault, victim, .. }: Blow) {
        match fault {
            Fault::KillMember => self.members.kill(victim),
            Fault::FreezeMember => self.members.signal(victim, Signal::STOP),
            Fault::MemberLeaves => self.members.dismiss(victim),
            Fault::MemberVisits => self.members.join(victim),
            Fault::CutConnections => self.members.proxy(victim).refuse(),
            Fault::StallConnections => self.members.proxy(victim).stall(),
            Fault::LoseAnswer => {
                for kind in [Api::Produce, Api::OffsetCommit, Api::EndTxn] {
                    self.members.proxy(victim).lose_next_answer(kind);
                }
            }
            Fault::HangSink => self.members.proxy(victim).stall_requests(Api::Produce),
            Fault::FailSink => {
                self.harm.refusals.push(now()..i64::MAX);
                self.topics.output.configure(&[OUTPUT_CONFIGS, &[REFUSE_OUTPUTS]].concat());
            }
            Fault::KafkaOutage => {
                for seat in 0..=SEATS {
                    let proxy = self.members.proxy(seat);
                    if seat == victim { proxy.stall() } else { proxy.refuse() }
                }
            }
            Fault::EndpointOutage => self.receiver.iter().for_each(|receiver| receiver.set_down(true)),
            Fault::RefusedBatches => self.feed.mix_in([Kind::Keyless; BAD_RECORDS]),
            Fault::PoisonRecords => {
                self.feed.mix_in([if self.receiver.is_some() { Kind::Poison } else { Kind::TooLarge }; BAD_RECORDS]);
            }
            Fault::AddPartition => self.topics.main.grow_to(self.topics.main.partitions() + 1),
            Fault::RecreateTopic => self.recreate_topic(Meanwhile::in_turn(victim)),
            Fault::TruncateLogs => self.truncate_logs(Meanwhile::in_turn(victim)),
            Fault::KillBroker => self.cluster.kill(victim),
            Fault::FreezeBroker => self.cluster.freeze(victim),
        }
    }

    fn heal(&mut self, Blow { fault, victim, .. }: Blow) {
        match fault {
            Fault::KillMember | Fault::MemberLeaves => self.members.join(victim),
            Fault::FreezeMember => self.members.signal(victim, Signal::CONT),
            Fault::MemberVisits => self.members.dismiss(victim),
            Fault::CutConnections | Fault::StallConnections | Fault::LoseAnswer | Fault::HangSink => {
                self.members.proxy(victim).heal();
            }
            Fault::FailSink => {
                self.topics.output.configure(OUTPUT_CONFIGS);
                self.harm.refusals.last_mut().expect("a refusal").end = now() + CONFIG_DELAY;
            }
            Fault::KafkaOutage => (0..=SEATS).for_each(|seat| self.members.proxy(seat).heal()),
            Fault::EndpointOutage => self.receiver.iter().for_each(|receiver| receiver.set_down(false)),
            Fault::AddPartition => self.feed.writer().start_over(Source::Main),
            Fault::KillBroker => self.cluster.launch(victim),
            Fault::FreezeBroker => self.cluster.thaw(victim),
            Fault::RefusedBatches | Fault::PoisonRecords | Fault::RecreateTopic | Fault::TruncateLogs => {}
        }
    }
}

impl Blow {
    fn target(&self) -> Target {
        match self.fault {
            // A change to a topic needs the whole cluster to answer.
            Fault::KillBroker | Fault::FreezeBroker | Fault::AddPartition | Fault::FailSink => Target::Cluster,
            Fault::KafkaOutage => Target::AllSeats,
            Fault::EndpointOutage => Target::Endpoint,
            Fault::RefusedBatches | Fault::PoisonRecords => Target::Records,
            Fault::RecreateTopic | Fault::TruncateLogs => Target::Everything,
            _ => Target::Seat(self.victim),
        }
    }

    fn describe(&self) -> String {
        let Blow { fault, victim, length } = *self;
        match self.target() {
            Target::Seat(_) | Target::Cluster => format!("{fault:?} {victim}, for {length:.1?}"),
            Target::AllSeats | Target::Endpoint => format!("{fault:?}, for {length:.1?}"),
            Target::Records => format!("{fault:?}"),
            Target::Everything => format!("{fault:?}, with the members {:?}", Meanwhile::in_turn(victim)),
        }
    }
}

impl Target {
    fn overlaps(self, other: Target) -> bool {
        match (self, other) {
            (Target::Everything, _) | (_, Target::Everything) => true,
            (Target::AllSeats, Target::Seat(_)) | (Target::Seat(_), Target::AllSeats) => true,
            _ => self == other,
        }
    }
}
