//! What one guarantee's run is to do, and the schedule of its faults.

use std::time::Duration;

use clap::ValueEnum;
use fastrand::Rng;

use crate::checker::Guarantee;

/// How many members there are, when none has just come or gone.
pub(crate) const MEMBERS: usize = 3;

pub(crate) struct Plan {
    pub(crate) guarantee: Guarantee,
    pub(crate) records: u64,
    pub(crate) faults: u32,
    /// The kinds of fault. Each round of the schedule has them all in a new order, so that a short run has every kind.
    pub(crate) kinds: Vec<Fault>,
    pub(crate) variant: Variant,
    pub(crate) pace: Duration,
    pub(crate) seed: u64,
    pub(crate) sabotage: Option<String>,
}

/// What the pipeline does with its records, or that a fleet runs it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Variant {
    Plain,
    Avro,
    State,
    Postgres,
    Fleet,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Fault {
    KillMember,
    FreezeMember,
    MemberLeaves,
    MemberVisits,
    CutConnections,
    StallConnections,
    // A write or a commit takes effect, and its sender never hears so.
    LoseAnswer,
    HangSink,
    FailSink,
    // No member reaches Kafka, for longer than a session.
    KafkaOutage,
    EndpointOutage,
    // No member reaches the registry, and one starts again, as only a new one needs it.
    RegistryOutage,
    RefusedBatches,
    PoisonRecords,
    AddPartition,
    RecreateTopic,
    TruncateLogs,
    KillBroker,
    FreezeBroker,
    // A member is killed, and comes back with no local copy of the state.
    DeleteCopy,
    SwapPlugin,
    KillDatabase,
    // A server is frozen until the others call it silent.
    LongFreeze,
    // A server reaches its pipeline's topics, and not the fleet's.
    CutFromFleet,
    WipeDisk,
    KillDeploying,
    RaceChanges,
    PausePipeline,
    // Old records are written to the fleet's topics again, as by a write that was long delayed.
    ReplayRecords,
}

/// One entry of the schedule.
#[derive(Clone, Copy)]
pub(crate) struct Injection {
    pub(crate) fault: Fault,
    /// Which slot or broker it strikes. For a loss of input, it picks the members' state.
    pub(crate) index: usize,
    pub(crate) length: Duration,
}

impl Fault {
    pub(crate) fn fits(self, variant: Variant) -> bool {
        match self {
            Self::KillMember | Self::MemberLeaves => true,
            Self::FreezeMember if variant == Variant::Fleet => true,
            Self::LongFreeze | Self::CutFromFleet | Self::WipeDisk | Self::KillDeploying => variant == Variant::Fleet,
            Self::RaceChanges | Self::PausePipeline | Self::ReplayRecords => variant == Variant::Fleet,
            _ if variant == Variant::Fleet => false,
            Self::RegistryOutage => variant == Variant::Avro,
            Self::DeleteCopy | Self::SwapPlugin => variant == Variant::State,
            Self::KillDatabase => variant == Variant::Postgres,
            // What a count or a table must hold is not known once Kafka has lost some of the input.
            Self::RecreateTopic | Self::TruncateLogs => matches!(variant, Variant::Plain | Variant::Avro),
            // Nothing fences a frozen member's rows, and nothing orders a key that has moved to a new partition.
            Self::FreezeMember | Self::AddPartition => variant != Variant::Postgres,
            Self::FailSink | Self::EndpointOutage | Self::RefusedBatches => variant != Variant::Postgres,
            _ => true,
        }
    }
}

impl Plan {
    /// Exactly-once refuses an HTTP sink, and the planted bugs are shown without one.
    pub(crate) fn has_endpoint(&self) -> bool {
        self.guarantee != Guarantee::ExactlyOnce && self.sabotage.is_none() && self.variant != Variant::Postgres
    }

    pub(crate) fn has_state(&self) -> bool {
        self.variant == Variant::State
    }

    pub(crate) fn schedule(&self, random: &mut Rng) -> Vec<Injection> {
        let mut injections = Vec::new();
        // The members' state during a loss changes with each round and guarantee, so that a short run has most states.
        let mut turn = (self.seed % 4) as usize + self.guarantee as usize;
        while injections.len() < self.faults as usize {
            let mut kinds = self.kinds.clone();
            random.shuffle(&mut kinds);
            injections.extend(kinds.into_iter().map(|fault| self.injection(fault, turn, random)));
            turn += 1;
        }
        injections.truncate(self.faults as usize);
        injections
    }

    fn injection(&self, fault: Fault, turn: usize, random: &mut Rng) -> Injection {
        let index = match fault {
            Fault::MemberVisits => MEMBERS,
            Fault::RecreateTopic | Fault::TruncateLogs => turn,
            _ => random.usize(..MEMBERS),
        };
        let length = match fault {
            // These lengths run from well inside the timeouts of sessions and transactions to beyond them.
            Fault::FreezeMember | Fault::StallConnections | Fault::HangSink | Fault::FreezeBroker => 1000..7000,
            Fault::KafkaOutage | Fault::EndpointOutage | Fault::RegistryOutage => 6000..9000,
            // A server is silent after 10 s.
            Fault::LongFreeze | Fault::CutFromFleet => 12_000..16_000,
            _ => 500..4000,
        };
        // With no endpoint, the Kafka sink has the long outage.
        let fault = if fault == Fault::EndpointOutage && !self.has_endpoint() { Fault::HangSink } else { fault };
        Injection { fault, index, length: Duration::from_millis(random.u64(length)) }
    }
}
