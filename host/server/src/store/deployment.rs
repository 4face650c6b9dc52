//! What `deployment.json` holds.

use serde::{Deserialize, Serialize};

use crate::release::Release;

pub(super) const FORMAT: u32 = 1;

/// All that is kept of a pipeline.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(crate) struct Deployment {
    pub(super) format: u32,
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
}

impl Deployment {
    pub(crate) fn new(current: Release) -> Self {
        Self {
            format: FORMAT,
            current,
            previous: None,
            on_probation: false,
            paused: false,
            finished: false,
            file: None,
        }
    }

    /// The same deployment, with `release` in place of the current one.
    pub(crate) fn followed_by(&self, release: Release) -> Self {
        let previous = if release == self.current { self.previous.clone() } else { Some(self.current.clone()) };
        Self { previous, paused: self.paused, file: self.file.clone(), ..Self::new(release) }
    }
}
