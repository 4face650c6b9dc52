//! What a deploy, a swap and a rollback share: each makes a revision, which the history and the fleet are told of.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Supervisor;
use crate::error::{Error, Result};
use crate::history::{Action, HistoryEntry};
use crate::release::{self, Release, Revision, Revisions};
use crate::store::Deployment;

/// The history keeps this much of a difference, as every server of a fleet holds every history in memory.
const HISTORY_DIFFERENCE_BYTES: usize = 4 << 10;

/// Who asks for a change, and on what terms.
pub(crate) struct ChangeRequest {
    pub(crate) who: String,
    /// Whether the change is only to be checked and described.
    pub(crate) is_dry_run: bool,
    /// The change is refused unless this is still the current revision.
    pub(crate) if_revision: Option<u64>,
}

/// What a change did, or in a dry run would do.
pub(crate) struct Applied {
    pub(crate) kind: ChangeKind,
    /// The revision that is current afterwards. A dry run has none.
    pub(crate) revision: Option<Revision>,
    pub(crate) difference: String,
    /// The plugins of that revision that were pulled, each with its digest.
    pub(crate) pinned: Vec<String>,
    /// What the pipeline's text says that will not do what its author may expect.
    pub(crate) warnings: Vec<String>,
}

/// What a request did to a pipeline.
#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// The pipeline is new, and runs.
    Started,
    /// The old version was drained, and the new one runs.
    Restarted,
    /// A plugin was replaced while records flowed.
    Swapped,
    /// The pipeline already was as it was asked to be.
    Unchanged,
    /// The pipeline was drained and deleted.
    Removed,
    /// The pipeline is paused.
    Paused,
    /// The pipeline is not paused.
    Resumed,
}

impl ChangeRequest {
    pub(crate) fn of_watched_folder() -> Self {
        Self { who: "the watched folder".into(), is_dry_run: false, if_revision: None }
    }
}

impl Applied {
    /// What was done to a pipeline that has no revisions.
    pub(crate) fn plain(kind: ChangeKind) -> Self {
        Self { kind, revision: None, difference: String::new(), pinned: Vec::new(), warnings: Vec::new() }
    }
}

impl Supervisor {
    /// Rolls out the deployment that `make` gives. `deed` is the action, with its words for the history.
    ///
    /// The fleet hears only of a revision that runs here, so one that cannot start stops no other server.
    pub(super) fn revise(
        &mut self,
        request: &ChangeRequest,
        deed: (Action, &str),
        probation: Option<Duration>,
        make: impl FnOnce(&Self) -> Result<Deployment>,
    ) -> Result<Applied> {
        self.catch_up()?;
        self.require_revision(request.if_revision)?;
        let result = make(self).and_then(|next| self.apply(next, request, deed, probation));
        // This undoes a revision that the fleet has not taken.
        self.follow();
        if !self.has_ended {
            self.prune(None);
        }
        result
    }

    fn apply(
        &mut self,
        next: Deployment,
        request: &ChangeRequest,
        (action, words): (Action, &str),
        probation: Option<Duration>,
    ) -> Result<Applied> {
        let difference = next.current.difference_from(self.deployment.as_ref().map(|old| &old.current));
        let pinned = match action {
            // The text's own plugin may be the one that is swapped out.
            Action::Swap => Vec::from_iter(next.current.swaps.values().filter_map(|swap| swap.pulled.clone())),
            _ => Vec::from_iter(next.current.pulled().map(|reference| reference.to_string())),
        };
        if request.is_dry_run {
            let (kind, warnings) = self.foresee(&next)?;
            return Ok(Applied { kind, revision: None, difference, pinned, warnings });
        }
        let before = self.current_revision();
        let kind = self.roll_out(next, probation)?;
        let revision = self.current_revision();
        if let Some(new) = revision.as_ref().filter(|_| revision != before) {
            let probation = probation.filter(|_| self.probation.is_some());
            let entry = HistoryEntry {
                revision: Some(new.number),
                sha256: Some(new.release.clone()),
                difference: Some(release::cut(&difference, HISTORY_DIFFERENCE_BYTES)).filter(|text| !text.is_empty()),
                pinned: pinned.clone(),
                ..HistoryEntry::new(&request.who, action, &summary(words, kind, probation))
            };
            self.publish(entry, probation)?;
            new.files.iter().for_each(|sha256| self.storage.store.remove_upload(&self.id.tenant, sha256));
        }
        let warnings = self.hosted.view().pipeline.map(|pipeline| pipeline.warnings.clone()).unwrap_or_default();
        Ok(Applied { kind, revision, difference, pinned, warnings })
    }

    /// The deployment of a pipeline that has none here. Its numbers go on from any that the name has had.
    pub(super) fn first_deployment(&self, release: Release) -> Deployment {
        let revisions = match self.storage.fleet {
            Some(_) => self.followed.record.revisions.clone(),
            None => Revisions::after(self.last_revision()),
        };
        Deployment { paused: self.followed.paused, ..Deployment::new(release, revisions) }
    }

    /// The highest number that a revision or a removal has had.
    pub(super) fn last_revision(&self) -> u64 {
        match (&self.storage.fleet, &self.deployment) {
            (Some(_), _) => self.followed.record.revisions.last,
            (None, Some(deployment)) => deployment.revisions.last,
            (None, None) => {
                let history = self.storage.history(&self.id).unwrap_or_default();
                history.iter().filter_map(|entry| entry.revision).max().unwrap_or(0)
            }
        }
    }

    pub(super) fn require_revision(&self, expected: Option<u64>) -> Result<()> {
        let current = self.current_revision().map(|revision| revision.number);
        match expected.filter(|&expected| Some(expected) != current) {
            Some(expected) => Err(Error::Conflict(format!(
                "pipeline {} has changed, and is no longer at revision {expected}: look at it again",
                self.hosted.name
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn current_revision(&self) -> Option<Revision> {
        self.deployment.as_ref()?.revisions.current().cloned()
    }
}

fn summary(words: &str, kind: ChangeKind, probation: Option<Duration>) -> String {
    match (kind, probation) {
        (_, Some(length)) => format!("{words}, on probation for {length:?}"),
        (ChangeKind::Restarted, _) => format!("{words}, with a restart"),
        (ChangeKind::Unchanged, _) => format!("{words}, with no effect on what runs"),
        _ => words.into(),
    }
}
