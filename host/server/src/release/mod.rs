//! One version of a pipeline, as plain data.

mod difference;
mod revisions;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};
use spouthost::config::OciReference;
use spouthost::invalid;
use spouthost::sandbox::{Limits, PluginSpec};
use spouthost::transform::Setting;

pub(crate) use self::difference::cut;
pub(crate) use self::revisions::{Revision, Revisions};

/// The limit on the settings of all swaps together, as they add up from one swap to the next.
const MAX_SWAPPED_BYTES: usize = 256 << 10;

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(crate) struct Release {
    /// The pipeline file, with its variables filled in.
    #[serde(serialize_with = "write_text", deserialize_with = "read_text")]
    pub(crate) text: Arc<str>,
    /// The SHA-256 of what each path in the text stands for. A pulled plugin's path is its reference, with its digest.
    pub(crate) files: BTreeMap<String, String>,
    /// What `spout swap` has changed since, by stage. If the text has no stage, one of these may be the stage.
    pub(crate) swaps: BTreeMap<String, Replacement>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Replacement {
    /// The SHA-256 of an uploaded file, or `builtin:NAME`, which is whatever the running binary has by that name.
    #[serde(rename = "sha256")]
    pub(crate) plugin: String,
    pub(crate) settings: BTreeMap<String, String>,
    /// The reference that the file was pulled by, with its digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pulled: Option<String>,
}

impl Replacement {
    pub(crate) fn is_builtin(&self) -> bool {
        PluginSpec::new(&self.plugin).builtin().is_some()
    }
}

impl Release {
    /// The same release, with another plugin for `stage`, and these settings over its own.
    pub(crate) fn swapped(
        &self,
        stage: &str,
        plugin: &str,
        pulled: Option<&OciReference>,
        settings: &BTreeMap<String, String>,
    ) -> anyhow::Result<Self> {
        let mut release = self.clone();
        let replacement = release.swaps.entry(stage.into()).or_default();
        replacement.plugin = plugin.into();
        replacement.pulled = pulled.map(ToString::to_string);
        replacement.settings.extend(settings.clone());
        let all = release.swaps.values().flat_map(|swap| &swap.settings);
        if !settings.is_empty() && all.map(|(name, text)| name.len() + text.len()).sum::<usize>() > MAX_SWAPPED_BYTES {
            let most = MAX_SWAPPED_BYTES >> 10;
            return Err(invalid!("swaps may set {most} KiB of settings in all: put them in the file, and deploy it"));
        }
        Ok(release)
    }

    /// The SHA-256 of each file that it names, and of the manifests of those that were pulled.
    pub(crate) fn digests(&self) -> impl Iterator<Item = &str> {
        let swapped = self.swaps.values().filter(|swap| !swap.is_builtin()).map(|swap| &swap.plugin);
        // A reference ends in its manifest's SHA-256.
        let manifests = self.references().filter_map(|(text, _)| text.rsplit(':').next());
        self.files.values().chain(swapped).map(String::as_str).chain(manifests)
    }

    /// The plugins of its text and its swaps that were pulled, each with its digest.
    pub(crate) fn pulled(&self) -> impl Iterator<Item = OciReference> {
        self.references().map(|(_, reference)| reference)
    }

    fn references(&self) -> impl Iterator<Item = (&String, OciReference)> {
        let paths = self.files.keys().chain(self.swaps.values().flat_map(|swap| &swap.pulled));
        paths.filter_map(|path| Some((path, PluginSpec::new(path).oci().filter(|it| it.digest().is_some())?)))
    }

    /// The release as a file, under which a revision keeps it.
    pub(crate) fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("plain data")
    }

    pub(crate) fn sha256(&self) -> String {
        format!("{:x}", Sha256::digest(self.to_json()))
    }
}

fn write_text<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text)
}

fn read_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<str>, D::Error> {
    String::deserialize(deserializer).map(Into::into)
}

/// The stage that a swap gives a pipeline with none. It has the default limits, or the tenant's where they are lower.
pub(crate) fn new_stage(name: &str, tenants: Option<Limits>) -> PluginSpec {
    let usual = Limits::default();
    let most = tenants.unwrap_or(usual);
    let limits = Limits {
        memory: usual.memory.min(most.memory),
        time: usual.time.min(most.time),
        output: usual.output.min(most.output),
        configure: usual.configure.min(most.configure),
    };
    PluginSpec { name: name.into(), limits, ..PluginSpec::new(name) }
}

/// Each of `settings` takes the place of the setting or file of its name.
pub(crate) fn override_settings(spec: &mut PluginSpec, settings: &BTreeMap<String, String>) -> anyhow::Result<()> {
    if settings.keys().any(|name| name.starts_with("spout.")) {
        return Err(invalid!("settings whose names start with `spout.` are the host's"));
    }
    spec.files.retain(|(name, _)| !settings.contains_key(name));
    let mut unplaced = settings.clone();
    for (name, setting) in &mut spec.settings {
        if let Some(text) = unplaced.remove(name) {
            *setting = Setting::Text(text);
        }
    }
    spec.settings.extend(unplaced.into_iter().map(|(name, text)| (name, Setting::Text(text))));
    Ok(())
}
