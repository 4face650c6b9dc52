//! A plugin that is offered for a swap or a rehearsal.

use std::collections::BTreeMap;
use std::time::Duration;

use spouthost::Control;
use spouthost::sandbox::Plugin;
use spouthost::swap::Swap;
use tokio::sync::OwnedSemaphorePermit;

use crate::release;
use crate::spool::Spool;

/// An uploaded plugin, compiled, and what is asked for it.
pub(crate) struct Candidate {
    pub(crate) wasm: Spool,
    pub(crate) plugin: Plugin,
    pub(crate) stage: Option<String>,
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) probation: Option<Duration>,
    pub(crate) _permit: Option<OwnedSemaphorePermit>,
}

impl Candidate {
    /// A swap that keeps the live stage's settings, files and limits, but for the candidate's own settings.
    pub(crate) fn into_swap(self, control: &Control) -> anyhow::Result<Swap> {
        let mut spec = control.spec(self.stage.as_deref(), &self.plugin)?;
        release::override_settings(&mut spec, &self.settings)?;
        let stage = spec.name.clone();
        // Errors name a plugin by its path, and an upload has none.
        spec.path = stage.clone().into();
        let swap = Swap::new(self.plugin, spec).stage(&stage);
        Ok(if let Some(time) = self.probation { swap.probation(time) } else { swap })
    }
}
