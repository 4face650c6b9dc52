//! Pins the plugins that a new release names in registries, so that nothing but a deploy or a swap ever pulls.

use std::collections::{BTreeMap, BTreeSet};

use spouthost::config::{OciReference, pin_plugins};
use spouthost::sandbox::Turn;

use super::{Supervisor, WatchedFile};
use crate::pulling;
use crate::release::Release;
use crate::upload::check_total;

impl Supervisor {
    /// Pulls `references`, makes them files of the release, and writes their digests into its text.
    pub(super) fn pin(
        &self,
        mut release: Release,
        references: BTreeSet<OciReference>,
        file: Option<&WatchedFile>,
    ) -> anyhow::Result<Release> {
        if references.is_empty() {
            return Ok(release);
        }
        let earlier = file.map(|file| self.earlier_pins(file)).unwrap_or_default();
        let mut bytes = release.files.values().filter_map(|it| Some(self.dir.path(it).metadata().ok()?.len())).sum();
        let mut pins = BTreeMap::new();
        let hosted = &self.hosted;
        for reference in references {
            let wanted = earlier.iter().find(|pinned| pinned.is_pin_of(&reference)).unwrap_or(&reference);
            let (pulled, wasm) = pulling::pull(&self.storage, &self.account, wanted, &|| hosted.is_told_to_stop())?;
            bytes += wasm.metadata()?.len();
            check_total(bytes)?;
            self.dir.put(&pulled.sha256, wasm)?;
            self.take_manifest(&pulled.reference)?;
            release.files.insert(pulled.reference.to_string(), pulled.sha256);
            pins.insert(reference, pulled.reference);
        }
        let _turn = Turn::wait(release.text.len(), 0);
        Ok(Release { text: pin_plugins(&release.text, &pins)?.into(), ..release })
    }

    /// Keeps a pulled manifest with the pipeline, so that a later deploy of its digest needs no registry.
    pub(super) fn take_manifest(&self, pinned: &OciReference) -> anyhow::Result<()> {
        let Some(sha256) = pinned.digest() else { return Ok(()) };
        self.dir.put(sha256, self.storage.require_file(&self.id.tenant, sha256)?)
    }

    /// The digests that a watched file's tags keep, as it is offered again at each start and on each server.
    ///
    /// A file from before the start may be an earlier revision, and must come out the same to be known as one.
    fn earlier_pins(&self, file: &WatchedFile) -> Vec<OciReference> {
        let Some(deployment) = &self.deployment else { return Vec::new() };
        let mut pins = Vec::from_iter(deployment.current.pulled());
        if file.is_from_start && self.storage.fleet.is_some() {
            for revision in deployment.revisions.kept().iter().rev() {
                pins.extend(self.storage.release(&self.id.tenant, revision).iter().flat_map(Release::pulled));
            }
        }
        pins
    }
}
