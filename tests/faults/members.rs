//! The members of the group, each behind a proxy of its own.

use std::fs;

use spouthost_tests::{Pipeline, Proxy, Signal, Spout, root, wait_until};

use crate::checker::Guarantee;
use crate::history::Member;
use crate::logs;
use crate::plan::{Plan, SEATS};
use crate::receiver::Receiver;
use crate::workload::{self, Topics};

pub(crate) struct Members<'a> {
    plan: &'a Plan,
    group: &'a str,
    /// One more than [`SEATS`], for a visitor.
    seats: Vec<Seat>,
    gone: Vec<Spout>,
    /// The process ids of those that got `kill -9`.
    killed: Vec<u32>,
}

struct Seat {
    spout: Option<Spout>,
    pipeline: Pipeline,
    proxy: Proxy,
}

impl<'a> Members<'a> {
    /// Returns when each member has had its first assignment.
    pub(crate) fn start(plan: &'a Plan, topics: &Topics, receiver: Option<&Receiver>, group: &'a str) -> Self {
        let seat = |number: usize| {
            let proxy = Proxy::to_kafka(topics.main.kafka());
            let mut pipeline = workload::pipeline(topics, receiver.map(Receiver::sink))
                .with(format!("guarantee = '{}'", plan.guarantee))
                .property("bootstrap.servers", proxy.servers())
                .property("group.id", group);
            if plan.guarantee == Guarantee::ExactlyOnce {
                pipeline = pipeline.property("transaction.timeout.ms", 5000);
            }
            // One member finds new partitions soon. The others tend to meet a new topic before they look for one.
            if number == 0 {
                pipeline = pipeline.with("source.refresh = '1s'");
            }
            if receiver.is_some() {
                pipeline = pipeline.with(format!("retry.mode = '{}'", ["rewind", "record"][number % 2]));
            }
            Seat { spout: None, pipeline, proxy }
        };
        let seats = (0..=SEATS).map(seat).collect();
        let mut members = Members { plan, group, seats, gone: Vec::new(), killed: Vec::new() };
        members.join_all();
        members.seated().for_each(|spout| drop(spout.wait_for_log("assigned")));
        members
    }

    pub(crate) fn join_all(&mut self) {
        (0..SEATS).for_each(|seat| self.join(seat));
    }

    /// Waits until all who have left are gone, and all who are seated have had an assignment.
    pub(crate) fn wait_until_assigned(&mut self) {
        wait_until("every member to have an assignment", || {
            self.tend();
            let is_assigned = |spout: &Spout| spout.log().contains("assigned");
            !self.gone.iter().any(Spout::is_running) && self.seated().all(is_assigned)
        });
    }

    pub(crate) fn join(&mut self, seat: usize) {
        let seat = &mut self.seats[seat];
        let mut command = seat.pipeline.command();
        command.envs(self.plan.sabotage.iter().map(|bug| ("SPOUT_SABOTAGE", bug)));
        self.gone.extend(seat.spout.replace(Spout::spawn(&mut command)));
    }

    /// Empties the seat, without waiting for its member to stop cleanly.
    pub(crate) fn dismiss(&mut self, seat: usize) {
        self.signal(seat, Signal::TERM);
        self.gone.extend(self.seats[seat].spout.take());
    }

    pub(crate) fn kill(&mut self, seat: usize) {
        if let Some(spout) = self.seats[seat].spout.take() {
            self.killed.push(spout.kill().pid());
            self.gone.push(spout);
        }
    }

    pub(crate) fn signal_all(&self, signal: Signal) {
        (0..self.seats.len()).for_each(|seat| self.signal(seat, signal));
    }

    pub(crate) fn signal(&self, seat: usize, signal: Signal) {
        if let Some(spout) = &self.seats[seat].spout {
            spout.signal(signal);
        }
    }

    pub(crate) fn proxy(&self, seat: usize) -> &Proxy {
        &self.seats[seat].proxy
    }

    /// Starts again each member that gave up on reaching a broker at its start. No other exit is in order.
    pub(crate) fn tend(&mut self) {
        for seat in 0..self.seats.len() {
            if let Some(spout) = self.seats[seat].spout.as_ref().filter(|spout| !spout.is_running()) {
                let status = spout.wait();
                let at_start = status.code() == Some(1) && spout.log_lines("assigned").is_empty();
                assert!(at_start || self.plan.sabotage.is_some(), "member {} ended by itself: {status}", spout.pid());
                self.join(seat);
            }
        }
    }

    /// Stops all members cleanly, and requires that none ever panicked.
    pub(crate) fn stop(&mut self) {
        (0..self.seats.len()).for_each(|seat| self.dismiss(seat));
        for spout in &self.gone {
            spout.wait();
            assert!(self.plan.sabotage.is_some() || spout.log_lines("panicked").is_empty(), "a member panicked");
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
        let folder = root().join("target").join(self.group);
        fs::create_dir_all(&folder).expect("a folder for logs");
        for spout in self.gone.iter().chain(self.seated()) {
            fs::write(folder.join(format!("{}.log", spout.pid())), spout.log()).expect("a log file");
        }
        println!("  The members' logs are in {}", folder.display());
    }

    fn seated(&self) -> impl Iterator<Item = &Spout> {
        self.seats.iter().filter_map(|seat| seat.spout.as_ref())
    }
}

impl Drop for Members<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.keep_logs();
        }
    }
}
