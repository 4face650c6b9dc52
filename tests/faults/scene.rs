//! All that a fault can act on.

use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use spouthost_tests::{Cluster, Group, PATIENCE};

use crate::feed::Feed;
use crate::history::{Harm, Source};
use crate::members::Members;
use crate::receiver::Receiver;
use crate::workload::Topics;

pub(crate) struct Scene<'a> {
    pub(crate) cluster: &'a mut Cluster,
    pub(crate) topics: &'a Topics,
    pub(crate) group: &'a Group,
    pub(crate) feed: &'a Feed<'a>,
    pub(crate) receiver: Option<&'a Receiver>,
    pub(crate) members: Members<'a>,
    pub(crate) random: Rng,
    pub(crate) harm: Harm,
}

impl Scene<'_> {
    /// Waits until a topic's commits are at `ends` or beyond. If they stand still it returns, and the checker says why.
    pub(crate) fn wait_for_commits(&mut self, source: Source, ends: &[i64]) -> bool {
        let (mut missing, mut moved) = (Vec::new(), Instant::now());
        while moved.elapsed() < PATIENCE {
            self.members.tend();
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

    /// Waits likewise for all that has been written so far.
    pub(crate) fn catch_up(&mut self) -> bool {
        [Source::Main, Source::Minor].into_iter().all(|source| {
            let ends = self.feed.writer().ends(source);
            self.wait_for_commits(source, &ends)
        })
    }
}
