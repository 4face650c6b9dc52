//! The members of the group, each behind a proxy of its own.

use std::fs;

use spouthost_tests::{Pipeline, Proxy, Signal, Spout, wait_until};

use crate::checker::Guarantee;
use crate::history::Member;
use crate::logs;
use crate::plan::{MEMBERS, Plan};
use crate::receiver::Receiver;
use crate::workload::{self, COPY, Topics};

pub(crate) struct Members<'a> {
    plan: &'a Plan,
    group: &'a str,
    /// There is one more slot than [`MEMBERS`], for the member that joins and leaves.
    slots: Vec<Slot>,
    /// The members that have left their slots. Some may still be draining.
    gone: Vec<Spout>,
    /// The process ids of the members that got `kill -9`.
    killed: Vec<u32>,
}

/// A place for one member at a time. Its pipeline and proxy outlast each process.
struct Slot {
    spout: Option<Spout>,
    pipeline: Pipeline,
    proxy: Proxy,
}

impl<'a> Members<'a> {
    /// Returns when each member has had its first assignment.
    pub(crate) fn start(plan: &'a Plan, topics: &Topics, receiver: Option<&Receiver>, group: &'a str) -> Self {
        let slot = |number: usize| {
            let proxy = Proxy::to_kafka(topics.main.kafka());
            let mut pipeline = workload::pipeline(topics, receiver.map(Receiver::sink))
                .with(format!("guarantee = '{}'", plan.guarantee))
                .property("bootstrap.servers", proxy.servers())
                .property("group.id", group);
            if plan.guarantee == Guarantee::ExactlyOnce || plan.has_state() {
                pipeline = pipeline.property("transaction.timeout.ms", 5000);
            }
            // This bug needs a rewind past tuples in flight. The direct transport causes none, as it names bad records.
            if plan.sabotage.as_deref() == Some("ignore-epoch") {
                pipeline = pipeline.transport("librdkafka");
            }
            // One member finds new partitions soon. The others tend to meet a new topic before they look for one.
            if number == 0 {
                pipeline = pipeline.with("source.refresh = '1s'");
            }
            if receiver.is_some() {
                pipeline = pipeline.with(format!("retry.mode = '{}'", ["rewind", "record"][number % 2]));
            }
            Slot { spout: None, pipeline, proxy }
        };
        let slots = (0..=MEMBERS).map(slot).collect();
        let mut members = Members { plan, group, slots, gone: Vec::new(), killed: Vec::new() };
        members.join_all();
        for spout in members.current() {
            spout.wait_for_log("assigned");
        }
        members
    }

    pub(crate) fn join_all(&mut self) {
        (0..MEMBERS).for_each(|slot| self.join(slot));
    }

    /// Waits until every member that has left has exited, and every other has had an assignment.
    pub(crate) fn wait_until_assigned(&mut self) {
        wait_until("every member to have an assignment", || {
            self.restart_failed_starts();
            let is_assigned = |spout: &Spout| spout.log().contains("assigned");
            !self.gone.iter().any(Spout::is_running) && self.current().all(is_assigned)
        });
    }

    pub(crate) fn join(&mut self, slot: usize) {
        let slot = &mut self.slots[slot];
        let mut command = slot.pipeline.command();
        command.envs(self.plan.sabotage.iter().map(|bug| ("SPOUT_SABOTAGE", bug)));
        let previous = slot.spout.replace(Spout::spawn(&mut command));
        self.gone.extend(previous);
    }

    /// Empties the slot, without waiting for its member to stop cleanly.
    pub(crate) fn ask_to_leave(&mut self, slot: usize) {
        self.signal(slot, Signal::TERM);
        self.gone.extend(self.slots[slot].spout.take());
    }

    pub(crate) fn kill(&mut self, slot: usize) {
        if let Some(spout) = self.slots[slot].spout.take() {
            self.killed.push(spout.kill().pid());
            self.gone.push(spout);
        }
    }

    pub(crate) fn kill_and_delete_copy(&mut self, slot: usize) {
        self.kill(slot);
        // A member that was killed as it started has made none.
        let _ = fs::remove_dir_all(self.slots[slot].pipeline.folder().join(COPY));
    }

    /// A member swaps a plugin whose file has been written.
    pub(crate) fn swap_plugin(&self, slot: usize) {
        workload::put_tally(&self.slots[slot].pipeline);
    }

    pub(crate) fn signal_all(&self, signal: Signal) {
        (0..self.slots.len()).for_each(|slot| self.signal(slot, signal));
    }

    pub(crate) fn signal(&self, slot: usize, signal: Signal) {
        if let Some(spout) = &self.slots[slot].spout {
            spout.signal(signal);
        }
    }

    pub(crate) fn proxy(&self, slot: usize) -> &Proxy {
        &self.slots[slot].proxy
    }

    /// Starts again each member that gave up on reaching a broker at its start. Any other exit fails the run.
    pub(crate) fn restart_failed_starts(&mut self) {
        for slot in 0..self.slots.len() {
            if let Some(spout) = self.slots[slot].spout.as_ref().filter(|spout| !spout.is_running()) {
                let status = spout.wait();
                let at_start = status.code() == Some(1) && spout.log_lines("assigned").is_empty();
                assert!(at_start || self.plan.sabotage.is_some(), "member {} ended by itself: {status}", spout.pid());
                self.join(slot);
            }
        }
    }

    /// Stops all members cleanly, and requires that none ever panicked.
    pub(crate) fn stop(&mut self) {
        (0..self.slots.len()).for_each(|slot| self.ask_to_leave(slot));
        for spout in &self.gone {
            spout.wait();
            // The plugin with state panics when it is told to.
            let has_panicked = spout.log_lines("panicked").iter().any(|line| !line.contains("guests/tally"));
            assert!(self.plan.sabotage.is_some() || !has_panicked, "a member panicked");
        }
    }

    /// What each member said and how it ended, once all are stopped.
    pub(crate) fn history(&self, topics: &Topics) -> Vec<Member> {
        let member = |spout: &Spout| Member {
            pid: spout.pid(),
            was_killed: self.killed.contains(&spout.pid()),
            exit_code: spout.wait().code(),
            ..logs::read(&spout.log(), |topic| topics.source(topic))
        };
        self.gone.iter().map(member).collect()
    }

    pub(crate) fn keep_logs(&self) {
        logs::keep(self.group, self.gone.iter().chain(self.current()).map(|spout| (spout.pid().to_string(), spout)));
    }

    fn current(&self) -> impl Iterator<Item = &Spout> {
        self.slots.iter().filter_map(|slot| slot.spout.as_ref())
    }
}

impl Drop for Members<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.keep_logs();
        }
    }
}
