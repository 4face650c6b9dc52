//! What one guarantee's run is to do, and the faults that it is dealt.

use std::time::Duration;

use clap::ValueEnum;
use fastrand::Rng;

use crate::checker::Guarantee;

/// How many members there are, when none has just come or gone.
pub(crate) const SEATS: usize = 3;

pub(crate) struct Plan {
    pub(crate) guarantee: Guarantee,
    pub(crate) records: u64,
    pub(crate) faults: u32,
    /// The kinds of fault. They are shuffled and dealt again and again, so that a short run has every kind too.
    pub(crate) deck: Vec<Fault>,
    pub(crate) pace: Duration,
    pub(crate) seed: u64,
    pub(crate) sabotage: Option<String>,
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
    RefusedBatches,
    PoisonRecords,
    AddPartition,
    RecreateTopic,
    TruncateLogs,
    KillBroker,
    FreezeBroker,
}

#[derive(Clone, Copy)]
pub(crate) struct Blow {
    pub(crate) fault: Fault,
    /// The number of the seat or the broker, or a loss's turn.
    pub(crate) victim: usize,
    pub(crate) length: Duration,
}

impl Plan {
    /// Exactly-once refuses an HTTP sink, and the planted bugs are shown without one.
    pub(crate) fn has_endpoint(&self) -> bool {
        self.guarantee != Guarantee::ExactlyOnce && self.sabotage.is_none()
    }

    pub(crate) fn deal(&self, random: &mut Rng) -> Vec<Blow> {
        let mut blows = Vec::new();
        // A loss takes its variants in turn, from one deal and one guarantee to the next, so that a short run has most.
        let mut turn = (self.seed % 4) as usize + self.guarantee as usize;
        while blows.len() < self.faults as usize {
            let mut deck = self.deck.clone();
            random.shuffle(&mut deck);
            blows.extend(deck.into_iter().map(|fault| self.blow(fault, turn, random)));
            turn += 1;
        }
        blows.truncate(self.faults as usize);
        blows
    }

    fn blow(&self, fault: Fault, turn: usize, random: &mut Rng) -> Blow {
        let victim = match fault {
            Fault::MemberVisits => SEATS,
            Fault::RecreateTopic | Fault::TruncateLogs => turn,
            _ => random.usize(..SEATS),
        };
        let length = match fault {
            // From well inside the timeouts of sessions and transactions to beyond them.
            Fault::FreezeMember | Fault::StallConnections | Fault::HangSink | Fault::FreezeBroker => 1000..7000,
            Fault::KafkaOutage | Fault::EndpointOutage => 6000..9000,
            _ => 500..4000,
        };
        // With no endpoint, the Kafka sink has the long outage.
        let fault = if fault == Fault::EndpointOutage && !self.has_endpoint() { Fault::HangSink } else { fault };
        Blow { fault, victim, length: Duration::from_millis(random.u64(length)) }
    }
}
