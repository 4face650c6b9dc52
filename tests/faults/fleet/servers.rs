//! The fleet's servers, each with a folder of its own, and a proxy on its way to the fleet's topics.

use std::fs;
use std::ops::Range;
use std::process::Command;

use spouthost_tests::{Proxy, Signal, Spout, Topic, listening_on};
use tempfile::TempDir;

use super::history::NAMES;
use super::traffic::PARTITIONERS;
use crate::history::now;
use crate::logs;
use crate::plan::MEMBERS;

const TOKEN: &str = "the-token-of-the-tenant";
const TENANT: &str = "acme";

pub(super) struct Servers {
    fleet: String,
    slots: Vec<Slot>,
    /// The processes that have ended, each with its slot and its time.
    gone: Vec<(usize, Range<i64>, Spout)>,
}

/// A command that calls the server in `slot`.
pub(super) struct Client {
    pub(super) slot: usize,
    pub(super) command: Command,
}

struct Slot {
    process: Option<Spout>,
    started: i64,
    is_leaving: bool,
    folder: TempDir,
    proxy: Proxy,
}

impl Servers {
    /// Returns when all of them listen.
    pub(super) fn start(topic: &Topic) -> Self {
        let slot = |(name, partitioner)| {
            let (folder, proxy) = (TempDir::with_prefix("spout-").expect("a folder"), Proxy::to_kafka(topic.kafka()));
            let text = format!(
                "listen = '127.0.0.1:0'\n\
                 [kafka]\n'bootstrap.servers' = '{}'\npartitioner = '{partitioner}'\n'reconnect.backoff.max.ms' = 1000\n\
                 [fleet]\ntopic = '{topic}'\nsecret = 'the-secret-of-the-fleet'\nname = '{name}'\n\
                 kafka.'bootstrap.servers' = '{}'\n\
                 [tenant.{TENANT}]\ntoken = '{TOKEN}'\nread = ['.*']\nwrite = ['.*']\n",
                topic.kafka().servers(),
                proxy.servers()
            );
            fs::write(folder.path().join("host.toml"), text).expect("a host file");
            Slot { process: None, started: 0, is_leaving: false, folder, proxy }
        };
        let slots = NAMES.into_iter().zip(PARTITIONERS).map(slot).collect();
        let mut servers = Self { fleet: topic.name().into(), slots, gone: Vec::new() };
        (0..MEMBERS).for_each(|slot| servers.launch(slot));
        (0..MEMBERS).for_each(|slot| drop(servers.client(slot)));
        servers
    }

    pub(super) fn launch(&mut self, slot: usize) {
        let slot = &mut self.slots[slot];
        (slot.started, slot.is_leaving) = (now(), false);
        slot.process = Some(Spout::spawn(Spout::command().arg("serve").arg(slot.folder.path().join("host.toml"))));
    }

    pub(super) fn signal(&self, slot: usize, signal: Signal) {
        self.process(slot).signal(signal);
    }

    /// Does not wait for the server to stop.
    pub(super) fn ask_to_leave(&mut self, slot: usize) {
        self.signal(slot, Signal::TERM);
        self.slots[slot].is_leaving = true;
    }

    pub(super) fn kill(&mut self, slot: usize) {
        self.process(slot).kill();
        self.bury(slot);
    }

    /// Stops all of them cleanly, and requires that none ever panicked.
    pub(super) fn stop(&mut self) {
        (0..MEMBERS).for_each(|slot| self.ask_to_leave(slot));
        (0..MEMBERS).for_each(|slot| self.bury(slot));
        assert!(self.gone.iter().all(|(.., process)| !process.log().contains("panicked")), "a server panicked");
    }

    pub(super) fn wipe(&self, slot: usize) {
        let state = self.slots[slot].folder.path().join("state");
        // A server that was killed as it started has made none.
        assert!(fs::remove_dir_all(&state).is_ok() || !state.exists(), "cannot delete {state:?}");
    }

    /// Notes the servers that have left. Any other exit fails the run.
    pub(super) fn note_exits(&mut self) {
        for (slot, name) in NAMES.iter().enumerate() {
            if self.slots[slot].process.as_ref().is_some_and(|process| !process.is_running()) {
                assert!(self.slots[slot].is_leaving, "server {name} ended by itself");
                self.bury(slot);
            }
        }
    }

    pub(super) fn is_down(&self, slot: usize) -> bool {
        self.slots[slot].process.is_none()
    }

    pub(super) fn proxy(&self, slot: usize) -> &Proxy {
        &self.slots[slot].proxy
    }

    /// Waits until the server listens.
    pub(super) fn client(&self, slot: usize) -> Client {
        let mut command = Spout::command();
        command.env("SPOUT_SERVER", listening_on(self.process(slot))).env("SPOUT_TOKEN", TOKEN);
        Client { slot, command }
    }

    /// The slot and the time of each process that has ended.
    pub(super) fn lives(&self) -> Vec<(usize, Range<i64>)> {
        self.gone.iter().map(|(slot, life, _)| (*slot, life.clone())).collect()
    }

    pub(super) fn keep_logs(&self) {
        let current = self.slots.iter().enumerate().filter_map(|(slot, it)| Some((slot, it.process.as_ref()?)));
        let all = self.gone.iter().map(|(slot, _, process)| (*slot, process)).chain(current);
        logs::keep(&self.fleet, all.map(|(slot, process)| (format!("{}-{}", NAMES[slot], process.pid()), process)));
    }

    fn process(&self, slot: usize) -> &Spout {
        self.slots[slot].process.as_ref().expect("a server that has been started")
    }

    fn bury(&mut self, slot: usize) {
        self.process(slot).wait();
        let life = self.slots[slot].started..now();
        self.gone.extend(self.slots[slot].process.take().map(|process| (slot, life, process)));
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.keep_logs();
        }
    }
}
