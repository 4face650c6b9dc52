//! A plugin that is offered for a swap or a rehearsal.

use std::collections::BTreeMap;
use std::time::Duration;

use spouthost::Control;
use spouthost::config::OciReference;
use spouthost::sandbox::{Limits, Plugin};
use spouthost::swap::{Kind, Swap};
use tokio::sync::OwnedSemaphorePermit;

use super::Applied;
use crate::release;
use crate::spool::Spool;

/// A plugin, compiled, and what is asked for it.
pub(crate) struct Candidate {
    pub(crate) file: CandidateFile,
    /// The reference that the file was pulled by, with its digest.
    pub(crate) pulled: Option<OciReference>,
    pub(crate) plugin: Plugin,
    /// The name of the stage that it becomes in a pipeline with none, unless `stage` gives one.
    pub(crate) name: String,
    pub(crate) stage: Option<String>,
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) probation: Option<Duration>,
    pub(crate) _permit: Option<OwnedSemaphorePermit>,
}

pub(crate) enum CandidateFile {
    Uploaded(Spool),
    /// The path `builtin:NAME`.
    Builtin(String),
}

/// What a swap did, and to which stage and version.
pub(crate) struct SwapOutcome {
    pub(crate) applied: Applied,
    pub(crate) stage: String,
    pub(crate) sha256: Option<String>,
}

impl Candidate {
    /// A swap that keeps the live stage's settings, files and limits, but for the candidate's own settings.
    ///
    /// `tenants` are the limits of the pipeline's tenant, for a stage that is new.
    pub(crate) fn into_swap(self, control: &Control, tenants: Option<Limits>) -> anyhow::Result<Swap> {
        let has_stage =
            control.versions()?.iter().any(|it| it.kind == Kind::Transformer && it.current.sha256.is_some());
        let mut spec = if has_stage || self.plugin.is_only_provider() {
            control.spec(self.stage.as_deref(), &self.plugin)?
        } else {
            release::new_stage(self.stage.as_ref().unwrap_or(&self.name), tenants)
        };
        release::override_settings(&mut spec, &self.settings)?;
        let stage = spec.name.clone();
        spec.path = match self.file {
            CandidateFile::Builtin(path) => path.into(),
            // Errors name a plugin by its path, and an upload has none.
            CandidateFile::Uploaded(_) => stage.clone().into(),
        };
        let swap = Swap::new(self.plugin, spec).stage(&stage);
        Ok(if let Some(time) = self.probation { swap.probation(time) } else { swap })
    }
}
