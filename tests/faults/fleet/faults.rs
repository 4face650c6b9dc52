//! A fleet's faults. While a server is harmed, the pipeline is changed through another.

use std::time::{Duration, Instant};

use fastrand::Rng;
use spouthost_tests::Signal;

use super::changes::Changes;
use super::journal::Journal;
use super::servers::{Client, Servers};
use crate::faults::Victim;
use crate::plan::{Fault, Injection, MEMBERS};

/// A server whose deploy has written nothing for this long is killed all the same.
const TIME_TO_WRITE: Duration = Duration::from_secs(3);

pub(super) struct Fleet<'a> {
    pub(super) servers: Servers,
    pub(super) changes: Changes<'a>,
    /// The fleet's topic, and that of its files.
    pub(super) journals: [Journal; 2],
    pub(super) random: Rng,
    pub(super) is_harmed: [bool; MEMBERS],
    /// The change that each server was last made to miss.
    pub(super) missed: [usize; MEMBERS],
    pub(super) is_pausing: bool,
}

impl Victim for Fleet<'_> {
    fn begin(&mut self, Injection { fault, index, .. }: Injection) {
        self.changes.renew_table();
        match fault {
            Fault::RaceChanges => return self.race_changes(),
            Fault::ReplayRecords => return self.journals.iter().for_each(Journal::replay),
            Fault::PausePipeline => return self.set_paused(true),
            Fault::KillMember | Fault::WipeDisk => self.servers.kill(index),
            Fault::KillDeploying => self.kill_deploying(index),
            Fault::MemberLeaves => self.servers.ask_to_leave(index),
            Fault::FreezeMember | Fault::LongFreeze => self.servers.signal(index, Signal::STOP),
            Fault::CutFromFleet => self.servers.proxy(index).refuse(),
            _ => unreachable!("{fault:?} does not fit a fleet"),
        }
        self.is_harmed[index] = true;
        // A change that follows at once would hide what became of the deploy that was cut short.
        if fault != Fault::KillDeploying {
            let client = self.any_client();
            self.missed[index] = self.changes.any(client);
        }
    }

    fn heal(&mut self, Injection { fault, index, .. }: Injection) {
        match fault {
            Fault::PausePipeline => return self.set_paused(false),
            Fault::KillMember | Fault::KillDeploying | Fault::MemberLeaves => self.servers.launch(index),
            Fault::WipeDisk => {
                self.servers.wipe(index);
                self.servers.launch(index);
            }
            Fault::FreezeMember | Fault::LongFreeze => self.servers.signal(index, Signal::CONT),
            Fault::CutFromFleet => self.servers.proxy(index).heal(),
            _ => return,
        }
        self.is_harmed[index] = false;
    }

    fn tend(&mut self) {
        self.servers.note_exits();
        self.changes.note_answers();
        if !self.is_pausing && self.changes.needs_resume() {
            self.set_paused(false);
        }
    }

    /// One server is always left to take changes. Few answers are cut off, as only a confirmed change binds the servers.
    fn may_begin(&self, Injection { fault, index, .. }: Injection) -> bool {
        let is_fatal =
            matches!(fault, Fault::KillMember | Fault::WipeDisk | Fault::KillDeploying | Fault::MemberLeaves);
        self.unharmed().len() > 1 && !(is_fatal && self.changes.is_waiting_for(index))
    }

    /// A server that has left comes back only when the change that it missed is over, so that its disk is stale.
    fn may_heal(&self, Injection { fault, index, .. }: Injection) -> bool {
        fault != Fault::MemberLeaves || self.servers.is_down(index) && self.changes.is_answered(self.missed[index])
    }
}

impl Fleet<'_> {
    fn set_paused(&mut self, paused: bool) {
        self.is_pausing = paused;
        let client = self.any_client();
        self.changes.set_paused(client, paused);
    }

    /// Kills the server as soon as one of the fleet's topics has grown, and so among a deploy's chunks or its records.
    fn kill_deploying(&mut self, slot: usize) {
        let ends = self.journals[self.random.usize(..self.journals.len())].topic.watch_ends();
        let (client, before) = (self.servers.client(slot), ends());
        self.changes.deploy(client);
        let deadline = Instant::now() + TIME_TO_WRITE;
        while ends() == before && Instant::now() < deadline {}
        self.servers.kill(slot);
    }

    fn race_changes(&mut self) {
        let clients = Vec::from_iter(self.unharmed().into_iter().map(|slot| self.servers.client(slot)));
        clients.into_iter().for_each(|client| _ = self.changes.any(client));
    }

    fn any_client(&mut self) -> Client {
        let slot = self.random.choice(self.unharmed()).expect("a server that is not harmed");
        self.servers.client(slot)
    }

    fn unharmed(&self) -> Vec<usize> {
        (0..MEMBERS).filter(|slot| !self.is_harmed[*slot]).collect()
    }
}
