//! What `deployment.json` holds.

use serde::{Deserialize, Serialize};
use spouthost::config::escape_secrets;

use crate::release::{Release, Revisions};

pub(super) const FORMAT: u32 = 1;

/// All that is kept of a pipeline.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(crate) struct Deployment {
    pub(crate) format: u32,
    pub(crate) current: Release,
    /// What a rollback returns to.
    pub(crate) previous: Option<Release>,
    /// Whether `current` has yet to prove itself.
    pub(crate) on_probation: bool,
    pub(crate) paused: bool,
    /// Whether a bounded run has reached its end, and so must not be started again.
    pub(crate) finished: bool,
    /// The file that the pipeline comes from, in its tenant's watched folder.
    pub(crate) file: Option<String>,
    /// A deployment from before there were revisions gets them as it is loaded.
    #[serde(default)]
    pub(crate) revisions: Revisions,
}

impl Deployment {
    /// `current` has yet to be added to `revisions`, unless it is their current one.
    pub(crate) fn new(current: Release, revisions: Revisions) -> Self {
        Self {
            format: FORMAT,
            current,
            previous: None,
            on_probation: false,
            paused: false,
            finished: false,
            file: None,
            revisions,
        }
    }

    /// The same deployment, with `release` in place of the current one.
    pub(crate) fn followed_by(&self, release: Release) -> Self {
        let previous = if release == self.current { self.previous.clone() } else { Some(self.current.clone()) };
        Self { previous, paused: self.paused, file: self.file.clone(), ..Self::new(release, self.revisions.clone()) }
    }

    /// The same deployment, or if its current release is on probation, the one that a failure leaves.
    pub(crate) fn proven(mut self) -> Self {
        if self.on_probation
            && let Some(previous) = self.previous.take()
        {
            (self.current, self.on_probation) = (previous, false);
            self.revisions.drop_current();
        }
        self
    }

    /// Brings up to date a deployment from before there were revisions and secrets. Equal releases get equal ids.
    pub(super) fn migrated(mut self) -> Self {
        if self.revisions.current().is_none() {
            for release in self.previous.iter_mut().chain([&mut self.current]) {
                release.text = escape_secrets(&release.text).into();
            }
            let id = |release: &Release| format!("{:.16}", release.sha256());
            self.previous.iter().for_each(|previous| self.revisions.push(id(previous), previous, None));
            self.revisions.push(id(&self.current), &self.current, self.previous.as_ref());
        }
        self
    }
}
