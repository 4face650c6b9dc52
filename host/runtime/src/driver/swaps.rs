//! The methods of [`Control`] for swaps, rehearsals and taps. The pipeline's stages do the work.

use std::time::Duration;

use super::Control;
use crate::sandbox::{Plugin, PluginSpec};
use crate::stages::StageHandle;
use crate::swap::{Rehearsal, Swap, Tap, Versions};

impl Control {
    /// Replaces a plugin between two batches, once the new one is configured and fits the sinks.
    ///
    /// After an error the old version runs on. Call it from a plain thread, as it runs the plugin.
    pub fn swap(&self, swap: Swap) -> anyhow::Result<Versions> {
        self.stages()?.swap(&swap)
    }

    /// Takes out the pipeline's only stage, as a swap would replace it. A rollback brings it back.
    #[doc(hidden)]
    pub fn remove_stage(&self) -> anyhow::Result<()> {
        self.stages()?.remove_stage()
    }

    /// Returns to the version before, with the settings and files that it had. `None` is the stage that changed last.
    pub fn rollback(&self, stage: Option<&str>) -> anyhow::Result<Versions> {
        self.stages()?.rollback(stage)
    }

    /// The versions of the transformers, in order, and then of the topic provider.
    pub fn versions(&self) -> anyhow::Result<Vec<Versions>> {
        self.stages()?.versions()
    }

    /// The file, settings and limits of the stage that a [`Swap`] of `plugin` would replace.
    pub fn spec(&self, stage: Option<&str>, plugin: &Plugin) -> anyhow::Result<PluginSpec> {
        self.stages()?.spec(stage, plugin)
    }

    /// Runs a candidate beside the live version for `time`, at most an hour, and sends its output nowhere.
    pub fn rehearse(&self, swap: Swap, time: Duration) -> anyhow::Result<Rehearsal> {
        self.stages()?.rehearse(&swap, time)
    }

    /// Samples at most `per_second` live records, with the tuples made from them, until the tap is dropped.
    pub fn tap(&self, per_second: u32) -> anyhow::Result<Tap> {
        self.stages()?.tap(per_second)
    }

    fn stages(&self) -> anyhow::Result<StageHandle> {
        Ok(StageHandle::new(self.mailbox()?.stage_events()))
    }
}
