//! Commits that this member has seen, and that the group's coordinator no longer gives.
//!
//! A coordinator can answer before it has loaded the group, and then says that nothing is committed. To believe it
//! would deliver whole topics again. Commits can really be deleted too, so the answer is doubted only for a while.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::TopicPartition;
use crate::cluster::GroupCommits;

const TIME_TO_LOAD: Duration = Duration::from_secs(60);

/// Why a lookup whose answer is doubted is made again.
pub(crate) const COMMITS_ARE_MISSING: &str =
    "the group's coordinator lacks commits that it had; if it still does after 60 s, they count as deleted";

#[derive(Default)]
pub(crate) struct MissingCommits {
    since: BTreeMap<TopicPartition, Instant>,
}

impl MissingCommits {
    /// Whether it is too early to believe `found`, which should have a commit for each of `expected`.
    pub(crate) fn doubt(&mut self, expected: Vec<TopicPartition>, found: &GroupCommits, now: Instant) -> bool {
        found.keys().for_each(|partition| self.note_present(partition));
        let mut is_doubted = false;
        for partition in expected.into_iter().filter(|partition| !found.contains_key(partition)) {
            is_doubted |= now < *self.since.entry(partition).or_insert(now) + TIME_TO_LOAD;
        }
        is_doubted
    }

    pub(crate) fn note_present(&mut self, partition: &TopicPartition) {
        self.since.remove(partition);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Commit;

    #[test]
    fn a_missing_commit_is_doubted_for_a_while_each_time_it_goes() {
        let (partition, start) = (TopicPartition::new("orders", 0), Instant::now());
        let (none, one) = (GroupCommits::new(), GroupCommits::from([(partition.clone(), Commit::at(5))]));
        let mut missing = MissingCommits::default();
        assert!(!missing.doubt(Vec::new(), &none, start));

        let mut doubt =
            |found, waits: u32| missing.doubt(vec![partition.clone()], found, start + TIME_TO_LOAD * waits / 2);
        assert!(doubt(&none, 0) && doubt(&none, 1));
        assert!(!doubt(&none, 2) && !doubt(&none, 3));
        assert!(!doubt(&one, 4));
        assert!(doubt(&none, 5));
    }
}
