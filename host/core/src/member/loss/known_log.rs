//! Whether a log is still the one that was read, and if not, where the two part.
//!
//! A log loses records only when its leader changes. So once a leader's log is known to hold all that was read, every
//! record of its epoch or an earlier one can be trusted, and the first record of a later one calls for a new check.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::cluster::{Commit, Extent, Log, TopicId};

/// What is known of the log that one partition is read from.
#[derive(Clone, Debug, Default)]
pub(crate) struct KnownLog {
    pub(crate) topic_id: Option<TopicId>,
    /// The last leader whose log was found to hold all that was read.
    extent: Option<Extent>,
    /// The highest position so far. A rewind does not lower it.
    read_to: i64,
    /// How far the records of each epoch were read.
    epochs: BTreeMap<i32, i64>,
    /// The epoch of the last record that was not trusted.
    doubted_epoch: Option<i32>,
}

impl KnownLog {
    /// A log of which nothing is known but that it reaches `offset`.
    pub(crate) fn at(topic_id: Option<TopicId>, offset: i64) -> Self {
        Self { topic_id, read_to: offset, ..Self::default() }
    }

    pub(crate) fn of(commit: &Commit) -> Self {
        let read_to = commit.settled.last().map_or(commit.offset, |last| last.end);
        let epochs = commit.leader_epoch.map(|epoch| (epoch, commit.offset)).into_iter().collect();
        Self { extent: commit.extent, epochs, ..Self::at(commit.topic_id, read_to) }
    }

    /// The commit of `offset`, and of the `settled` ranges above it.
    pub(crate) fn commit(&self, offset: i64, settled: &[Range<i64>]) -> Commit {
        Commit {
            leader_epoch: self.epochs.iter().find(|(_, end)| offset <= **end).map(|(epoch, _)| *epoch),
            topic_id: self.topic_id,
            extent: self.extent_to(settled.last().map_or(offset, |last| last.end)),
            settled: settled.to_vec(),
            ..Commit::at(offset)
        }
    }

    /// Takes in what was fetched below `end`, unless it may be of another log. Returns whether it did.
    pub(crate) fn admit(&mut self, topic_id: Option<TopicId>, epoch: Option<i32>, end: i64) -> bool {
        if self.is_other_topic(topic_id) {
            return false;
        }
        if self.is_new_leader(epoch) {
            self.doubted_epoch = epoch;
            return false;
        }
        self.read_to = self.read_to.max(end);
        if let Some(epoch) = epoch {
            self.epochs.entry(epoch).and_modify(|known| *known = end.max(*known)).or_insert(end);
            self.extent.iter_mut().for_each(|extent| extent.end = extent.end.max(end));
        }
        true
    }

    pub(crate) fn is_other_topic(&self, topic_id: Option<TopicId>) -> bool {
        self.topic_id.zip(topic_id).is_some_and(|(known, found)| known != found)
    }

    pub(crate) fn is_new_leader(&self, epoch: Option<i32>) -> bool {
        self.extent.is_some_and(|extent| Some(extent.epoch) < epoch)
    }

    /// What a log must hold to be this one.
    pub(crate) fn extent(&self) -> Option<Extent> {
        self.extent_to(self.read_to)
    }

    /// Whether `log` plainly holds all that was read, so that its leader need not be asked.
    pub(crate) fn is_plainly_within(&self, log: &Log) -> bool {
        let is_held = |extent: Extent| Some(extent.epoch) == log.leader_epoch || extent.end <= log.offsets.start;
        self.read_to <= log.offsets.end && self.extent().is_none_or(is_held)
    }

    /// The offsets that were read and that `log` has lost from its end. Other records may have taken them.
    pub(crate) fn truncated(&self, log: &Log) -> Option<Range<i64>> {
        Some(log.diverges_at.unwrap_or(log.offsets.end)..self.read_to).filter(|lost| !lost.is_empty())
    }

    /// Goes on with `log`, and forgets whatever that has lost.
    pub(crate) fn adopt(&mut self, log: &Log) {
        if let Some(lost) = self.truncated(log) {
            self.read_to = lost.start;
            self.epochs.retain(|_, end| *end <= lost.start);
        }
        // A server whose records have later epochs than its leaders does not keep them as Kafka does.
        let doubted = self.doubted_epoch.take();
        let epoch = log.leader_epoch.filter(|&epoch| Some(epoch) >= doubted);
        self.extent = epoch.map(|epoch| Extent { epoch, end: log.offsets.end });
    }

    fn extent_to(&self, end: i64) -> Option<Extent> {
        self.extent.map(|extent| Extent { end: extent.end.min(end), ..extent })
    }
}

/// The parts of a commit's ranges that are known to be the same records in `log`.
pub(super) fn still_settled(commit: &Commit, log: &Log) -> Vec<Range<i64>> {
    let limits = [commit.extent.map(|extent| extent.end), log.diverges_at];
    let limit = limits.into_iter().flatten().fold(log.offsets.end, i64::min);
    let ranges = commit.settled.iter().map(|range| range.start..range.end.min(limit));
    ranges.filter(|range| !range.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: Option<TopicId> = Some(7);

    fn log(end: i64, epoch: i32) -> Log {
        Log { offsets: 0..end, leader_epoch: Some(epoch), diverges_at: None }
    }

    fn diverging(at: i64) -> Log {
        Log { diverges_at: Some(at), ..log(500, 4) }
    }

    /// Read to 100 in epoch 1, and to 200 in epoch 3, whose leader was checked.
    fn known() -> KnownLog {
        let mut known = KnownLog::at(ID, 0);
        known.adopt(&log(150, 3));
        assert!(known.admit(ID, Some(1), 100) && known.admit(ID, Some(3), 200));
        known
    }

    #[test]
    fn records_of_another_topic_or_a_later_leader_wait_for_a_check() {
        let mut known = known();
        assert!(!known.admit(Some(8), Some(3), 210) && !known.admit(ID, Some(4), 210));
        assert_eq!(known.extent(), Some(Extent { epoch: 3, end: 200 }));
        known.adopt(&log(210, 4));
        assert!(known.admit(ID, Some(4), 210));
    }

    #[test]
    fn a_server_without_ids_or_with_epochs_of_its_own_is_still_read() {
        let mut known = known();
        assert!(known.admit(None, None, 210) && !known.admit(ID, Some(9), 220));
        known.adopt(&log(220, 3));
        assert!(known.admit(ID, Some(9), 220));
    }

    #[test]
    fn a_leader_is_asked_only_if_it_is_new_or_its_log_is_short() {
        let known = known();
        assert!(known.is_plainly_within(&log(200, 3)));
        assert!(!known.is_plainly_within(&log(199, 3)) && !known.is_plainly_within(&log(500, 4)));
        assert!(known.is_plainly_within(&Log { offsets: 200..500, ..log(500, 4) }));
    }

    #[test]
    fn a_truncation_runs_from_where_the_logs_part_to_the_highest_position() {
        let mut known = known();
        assert!(known.admit(ID, Some(1), 50), "a rewind");
        assert_eq!(known.truncated(&log(500, 4)), None);
        assert_eq!(known.truncated(&log(180, 4)), Some(180..200));
        assert_eq!(known.truncated(&diverging(120)), Some(120..200));
        known.adopt(&diverging(120));
        assert_eq!(known.extent(), Some(Extent { epoch: 4, end: 120 }));
    }

    #[test]
    fn a_commit_claims_no_more_than_was_seen() {
        let mut known = known();
        assert!(known.admit(ID, None, 205), "markers whose epoch is not known");
        let epochs = [100, 101, 200, 205].map(|offset| known.commit(offset, &[]).leader_epoch);
        assert_eq!(epochs, [Some(1), Some(3), Some(3), None]);
        assert_eq!(known.commit(205, &[]).extent, Some(Extent { epoch: 3, end: 200 }));
    }

    #[test]
    fn a_truncation_above_the_offset_cuts_the_ranges() {
        let commit = known().commit(10, &[11..50, 51..170, 171..190]);
        assert_eq!(commit.extent, Some(Extent { epoch: 3, end: 190 }));
        assert_eq!(still_settled(&commit, &log(500, 4)), commit.settled);
        assert_eq!(KnownLog::of(&commit).truncated(&diverging(120)), Some(120..190));
        assert_eq!(still_settled(&commit, &diverging(120)), [11..50, 51..120]);
        assert_eq!(still_settled(&commit, &log(60, 4)), [11..50, 51..60]);
    }
}
