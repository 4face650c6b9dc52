//! The numbered releases that a pipeline has had.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use spouthost::invalid;

use super::Release;

/// How many revisions a rollback can reach, the current one included.
const KEPT: usize = 10;
/// Older revisions are dropped to stay under this many files, so that a fleet's record fits in one Kafka message.
const MAX_FILES: usize = 9000;

/// A release, with its place in the pipeline's history.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Revision {
    pub(crate) number: u64,
    /// Tells it from a revision of the same number that another server made at the same moment.
    pub(crate) id: String,
    /// The SHA-256 of the release's JSON, which is stored as a file.
    pub(crate) release: String,
    /// The SHA-256 of each file that the release names.
    pub(crate) files: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Revisions {
    /// The highest number so far. After a failed probation or a removal no kept revision has it.
    pub(crate) last: u64,
    /// The oldest comes first, and the current one last.
    kept: Vec<Revision>,
    /// The number of the revision that a plain rollback returns to.
    previous: Option<u64>,
}

impl Revisions {
    /// The revisions of a pipeline that is gone, and whose numbers have reached `last`.
    pub(crate) fn after(last: u64) -> Self {
        Self { last, ..Self::default() }
    }

    pub(crate) fn current(&self) -> Option<&Revision> {
        self.kept.last()
    }

    pub(crate) fn current_id(&self) -> Option<&str> {
        self.current().map(|revision| revision.id.as_str())
    }

    pub(crate) fn previous(&self) -> Option<&Revision> {
        self.numbered(self.previous?)
    }

    fn numbered(&self, number: u64) -> Option<&Revision> {
        self.kept.iter().find(|revision| revision.number == number)
    }

    /// Like [`numbered`](Self::numbered), for a number that a caller gave.
    pub(crate) fn require(&self, number: u64) -> anyhow::Result<&Revision> {
        self.numbered(number).ok_or_else(|| {
            let kept = Vec::from_iter(self.kept.iter().map(|revision| revision.number.to_string()));
            invalid!("revision {number} is not among those that are kept: {}", kept.join(", "))
        })
    }

    pub(crate) fn kept(&self) -> &[Revision] {
        &self.kept
    }

    /// The SHA-256 of every file that a kept revision needs.
    pub(crate) fn digests(&self) -> impl Iterator<Item = &str> {
        self.kept.iter().flat_map(|revision| revision.files.iter().chain([&revision.release])).map(String::as_str)
    }

    /// Makes `current` the next revision. A plain rollback will return to the latest one that is like `previous`.
    pub(crate) fn push(&mut self, id: String, current: &Release, previous: Option<&Release>) {
        let previous = previous.map(Release::sha256);
        self.previous = self.kept.iter().rfind(|it| Some(&it.release) == previous.as_ref()).map(|it| it.number);
        self.last += 1;
        let files = current.digests().map(String::from).collect();
        self.kept.push(Revision { number: self.last, id, release: current.sha256(), files });
        while self.kept.len() > KEPT || self.kept.len() > 2 && self.digests().count() > MAX_FILES {
            let oldest = usize::from(Some(self.kept[0].number) == self.previous);
            self.kept.remove(oldest);
        }
    }

    /// Drops the current revision, which has failed, so that the one before it is current again.
    pub(crate) fn drop_current(&mut self) {
        self.kept.pop();
        self.previous = None;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_latest_ten_are_kept_and_always_the_one_that_a_rollback_returns_to() {
        let release =
            |text: u64| Release { text: text.to_string().into(), files: BTreeMap::new(), swaps: BTreeMap::new() };
        let mut revisions = Revisions::default();
        revisions.push("first".into(), &release(1), None);
        for number in 2..=15 {
            revisions.push(number.to_string(), &release(number), Some(&release(1)));
        }
        let numbers = Vec::from_iter(revisions.kept().iter().map(|revision| revision.number));
        assert_eq!(numbers, [1, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
        assert_eq!(revisions.previous().unwrap().id, "first");

        revisions.drop_current();
        assert_eq!(revisions.current_id(), Some("14"));
        revisions.push("next".into(), &release(16), Some(&release(14)));
        assert_eq!((revisions.current().unwrap().number, revisions.previous().unwrap().number), (16, 14));
    }
}
