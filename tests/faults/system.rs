//! The system under test: all that a fault can act on.

use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use spouthost_tests::{Cluster, Group, PATIENCE};

use crate::feed::Feed;
use crate::history::{Effects, Source};
use crate::members::Members;
use crate::receiver::Receiver;
use crate::workload::Topics;

pub(crate) struct System<'a> {
    pub(crate) cluster: &'a mut Cluster,
    pub(crate) topics: &'a Topics,
    pub(crate) group: &'a Group,
    pub(crate) feed: &'a Feed<'a>,
    pub(crate) receiver: Option<&'a Receiver>,
    pub(crate) members: Members<'a>,
    pub(crate) random: Rng,
    pub(crate) effects: Effects,
}

impl System<'_> {
    /// Waits until a topic's commits reach `ends`. Returns false if they stand still, and the checker then says why.
    pub(crate) fn wait_for_commits(&mut self, source: Source, ends: &[i64]) -> bool {
        let (mut missing, mut moved) = (Vec::new(), Instant::now());
        while moved.elapsed() < PATIENCE {
            self.members.restart_failed_starts();
            let commits = self.group.committed(self.topics.input(source));
            let now: Vec<i64> = ends.iter().zip(commits).map(|(end, commit)| (end - commit.max(0)).max(0)).collect();
            if now.iter().all(|count| *count == 0) {
                return true;
            }
            if now != missing {
                (missing, moved) = (now, Instant::now());
            }
            sleep(Duration::from_millis(250));
        }
        println!("  The commits of the {source:?} topic stand still, short by {missing:?}.");
        false
    }

    /// Waits for the commits to reach all that has been written so far. Returns whether they did.
    pub(crate) fn catch_up(&mut self) -> bool {
        [Source::Main, Source::Minor].into_iter().all(|source| {
            let ends = self.feed.writer().ends(source);
            self.wait_for_commits(source, &ends)
        })
    }
}
