//! Who did what to a pipeline, as plain data.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::unique;

/// How many changes a history keeps, and as many other actions, so that no run of taps pushes a deploy out.
const KEPT: usize = 200;
/// For how long the history of a removed pipeline is kept.
const KEPT_AFTER_REMOVAL: SignedDuration = SignedDuration::from_hours(30 * 24);
/// A tap asks again each second, so one caller's looks at records within this time are one entry.
const ONE_LOOK: SignedDuration = SignedDuration::from_mins(10);
const MAX_SUMMARY_BYTES: usize = 1000;

/// The `who` of what no caller asked for. No token's name has a space.
pub(crate) const THE_SERVER: &str = "the server";

/// One thing that was done to a pipeline.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct HistoryEntry {
    /// Tells it from every other entry.
    pub id: String,
    /// When it was done, in RFC 3339.
    #[schemars(extend("format" = "date-time"))]
    pub time: String,
    /// The name of the token, `the watched folder` or `the server`.
    pub who: String,
    /// In a fleet, the server that was asked.
    pub server: Option<String>,
    /// What was done.
    pub action: Action,
    /// The revision that it made, if it made one.
    pub revision: Option<u64>,
    /// The SHA-256 of that revision's text, files and swaps. Revisions with the same are alike.
    pub sha256: Option<String>,
    /// What came of it, for people to read.
    pub summary: String,
    /// How that revision differs from the one before, as a unified diff with credentials masked.
    pub difference: Option<String>,
    /// That revision's plugins from OCI registries, with their digests. A swap lists only those that swaps put in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pinned: Vec<String>,
}

/// What can be done to a pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// Its file was deployed.
    Deploy,
    /// One of its plugins was replaced.
    Swap,
    /// It was returned to an earlier revision.
    Rollback,
    /// A revision failed its probation, and the one before returned.
    FailedProbation,
    /// A change lost to another that was made at the same moment.
    Overtaken,
    /// It was brought into a fleet from a state folder.
    Import,
    /// It was removed.
    Remove,
    /// It was paused.
    Pause,
    /// It was resumed.
    Resume,
    /// Its partitions were moved.
    Seek,
    /// A record that blocked a partition was retried or given up.
    Unstick,
    /// Its dead letters were run again.
    Redrive,
    /// Its records were sampled.
    Tap,
    /// A plugin was rehearsed on its records.
    Rehearse,
    /// Its state or its dead letters were read.
    Read,
    /// Something that a later version knows.
    #[serde(other)]
    Unknown,
}

impl HistoryEntry {
    /// An entry for what has just been done.
    pub(crate) fn new(who: &str, action: Action, summary: &str) -> Self {
        Self {
            id: unique::id(),
            time: format!("{:.3}", Timestamp::now()),
            who: who.into(),
            server: None,
            action,
            revision: None,
            sha256: None,
            summary: summary[..summary.floor_char_boundary(MAX_SUMMARY_BYTES)].into(),
            difference: None,
            pinned: Vec::new(),
        }
    }

    /// Whether this only goes on with what one of `earlier` tells of.
    pub(crate) fn repeats(&self, earlier: &[Self]) -> bool {
        let is_same =
            |other: &Self| (&other.who, other.action, &other.summary) == (&self.who, self.action, &self.summary);
        matches!(self.action, Action::Tap | Action::Read)
            && earlier
                .iter()
                .any(|other| is_same(other) && self.timestamp().duration_since(other.timestamp()) < ONE_LOOK)
    }

    fn timestamp(&self) -> Timestamp {
        self.time.parse().unwrap_or_default()
    }
}

/// Those of one pipeline's entries that are still kept at `now`, with the oldest first.
pub(crate) fn kept(mut entries: Vec<HistoryEntry>, now: Timestamp) -> Vec<HistoryEntry> {
    entries.sort_by(|a, b| (&a.time, a.revision, &a.id).cmp(&(&b.time, b.revision, &b.id)));
    let last_change = entries.iter().filter(|entry| entry.revision.is_some()).max_by_key(|entry| entry.revision);
    if last_change
        .is_some_and(|it| it.action == Action::Remove && now.duration_since(it.timestamp()) > KEPT_AFTER_REMOVAL)
    {
        return Vec::new();
    }
    let (mut changes, mut others) = (0, 0);
    entries.reverse();
    entries.retain(|entry| {
        let count = if entry.revision.is_some() { &mut changes } else { &mut others };
        *count += 1;
        *count <= KEPT
    });
    entries.reverse();
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(minute: i64, action: Action, revision: Option<u64>) -> HistoryEntry {
        let time = format!("{:.3}", Timestamp::from_second(minute * 60).unwrap());
        HistoryEntry { time, revision, ..HistoryEntry::new("ci", action, "") }
    }

    #[test]
    fn taps_push_out_no_change_and_a_removal_ends_the_history_after_a_month() {
        let mut entries = vec![entry(0, Action::Deploy, Some(1))];
        entries.extend((1..=300).map(|minute| entry(minute, Action::Tap, None)));
        let much_later = Timestamp::from_second(40 * 86_400).unwrap();
        let left = kept(entries.clone(), much_later);
        assert_eq!((&left[0], &left[1..]), (&entries[0], &entries[101..]));

        entries.push(entry(301, Action::Remove, Some(2)));
        assert_eq!(kept(entries.clone(), Timestamp::from_second(86_400).unwrap()).len(), 202);
        assert_eq!(kept(entries, much_later), []);
    }

    #[test]
    fn only_the_same_callers_look_within_ten_minutes_is_a_repeat() {
        let earlier = [entry(0, Action::Tap, None), entry(0, Action::Unstick, None)];
        assert!(entry(9, Action::Tap, None).repeats(&earlier));
        assert!(!entry(10, Action::Tap, None).repeats(&earlier));
        assert!(!entry(1, Action::Unstick, None).repeats(&earlier));
        assert!(!HistoryEntry { who: "other".into(), ..entry(1, Action::Tap, None) }.repeats(&earlier));
    }
}
