//! A pipeline that copies a topic, and is looking away while something happens to that.

use spouthost_tests::{ADMIN_TOKEN, Pipeline, Signal, Spout, Topic, listening_on, numbers, request, wait_until_eq};

use crate::support::*;

pub(super) const GUARANTEES: [&str; 3] = ["at-least-once", "at-most-once", "exactly-once"];

pub(super) const WARN: &str = "source.on_data_loss = 'warn'";

#[derive(Clone, Copy, Debug)]
pub(super) enum Moment {
    Running,
    Paused,
    Frozen,
    Stopped,
}

pub(super) struct Interrupted {
    pub(super) input: Topic,
    pub(super) pipeline: Pipeline,
    pub(super) spout: Spout,
    output: Topic,
    moment: Moment,
    has_group: bool,
}

impl Interrupted {
    /// Starts `pipeline`, which reads `input`, into a new topic.
    pub(super) fn start(input: Topic, pipeline: Pipeline, moment: Moment) -> Self {
        let output = input.kafka().topic(1);
        let pipeline = pipeline.writing(&output);
        Self { spout: steerable(&pipeline), input, pipeline, output, moment, has_group: true }
    }

    /// Likewise, for a pipeline that has no group and is assigned partition 0. It warns of data loss.
    pub(super) fn without_group(input: Topic, moment: Moment) -> Self {
        let pipeline = Pipeline::new(input.kafka()).with(format!("source.assign.{input} = [0]")).with(WARN);
        Self { has_group: false, ..Self::start(input, pipeline, moment) }
    }

    /// Looks away, once the numbers below `count` are copied and committed.
    pub(super) fn interrupt_at(&self, count: u64) {
        self.assert_copied(count);
        if self.has_group {
            self.pipeline.group().wait_until_caught_up(&self.input);
        }
        match self.moment {
            Moment::Running => {}
            Moment::Paused => steer(&self.spout, &self.pipeline, "pause", ""),
            Moment::Frozen => _ = self.spout.signal(Signal::STOP),
            Moment::Stopped => _ = self.spout.stop(),
        }
    }

    pub(super) fn go_on(&mut self) {
        match self.moment {
            Moment::Running => {}
            Moment::Paused => steer(&self.spout, &self.pipeline, "resume", ""),
            Moment::Frozen => _ = self.spout.signal(Signal::CONT),
            Moment::Stopped => self.restart(),
        }
    }

    pub(super) fn restart(&mut self) {
        self.spout = steerable(&self.pipeline);
    }

    /// Waits until the output is the numbers below `count`, each once.
    #[track_caller]
    pub(super) fn assert_copied(&self, count: u64) {
        let what = format!("the output of {} ({:?})", self.pipeline.name(), self.moment);
        wait_until_eq(&what, || self.output.values().len() as u64 >= count, true);
        assert_eq!(numbers(self.output.values()), Vec::from_iter(0..count), "{what}:\n{}", self.spout.log());
    }

    /// Stops the run, and requires that it copied the numbers below `count` and reported this many losses.
    #[track_caller]
    pub(super) fn finish(&self, count: u64, losses: usize) {
        self.assert_copied(count);
        assert_eq!(self.spout.stop().log_lines("data loss").len(), losses, "{}", self.spout.log());
        assert_each_once(&self.output.wait_for_transactions().values(), count);
    }
}

pub(super) fn steerable(pipeline: &Pipeline) -> Spout {
    Spout::spawn(pipeline.command().args(["--listen", "127.0.0.1:0"]).env("SPOUT_TOKEN", ADMIN_TOKEN))
}

#[track_caller]
pub(super) fn steer(spout: &Spout, pipeline: &Pipeline, action: &str, body: &str) {
    let path = format!("/v1/pipelines/{}/{action}", pipeline.name());
    let (status, answer) = request(&listening_on(spout), "POST", &path, Some(ADMIN_TOKEN), body);
    assert!(status < 300, "{answer}");
}
