//! One version of a pipeline, as plain data.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use spouthost::invalid;
use spouthost::sandbox::PluginSpec;
use spouthost::transform::Setting;

/// The limit on the settings of all swaps together, as they add up from one swap to the next.
const MAX_SWAPPED_BYTES: usize = 256 << 10;

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(crate) struct Release {
    /// The pipeline file, with its variables filled in.
    #[serde(serialize_with = "write_text", deserialize_with = "read_text")]
    pub(crate) text: Arc<str>,
    /// The SHA-256 of what each path in the text stands for.
    pub(crate) files: BTreeMap<String, String>,
    /// What `spout swap` has changed since, by stage.
    pub(crate) swaps: BTreeMap<String, Replacement>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Replacement {
    pub(crate) sha256: String,
    pub(crate) settings: BTreeMap<String, String>,
}

impl Release {
    /// The same release, with another plugin for `stage`, and these settings over its own.
    pub(crate) fn swapped(
        &self,
        stage: &str,
        sha256: &str,
        settings: &BTreeMap<String, String>,
    ) -> anyhow::Result<Self> {
        let mut release = self.clone();
        let replacement = release.swaps.entry(stage.into()).or_default();
        replacement.sha256 = sha256.into();
        replacement.settings.extend(settings.clone());
        let all = release.swaps.values().flat_map(|swap| &swap.settings);
        if !settings.is_empty() && all.map(|(name, text)| name.len() + text.len()).sum::<usize>() > MAX_SWAPPED_BYTES {
            let most = MAX_SWAPPED_BYTES >> 10;
            return Err(invalid!("swaps may set {most} KiB of settings in all: put them in the file, and deploy it"));
        }
        Ok(release)
    }

    pub(crate) fn digests(&self) -> impl Iterator<Item = &str> {
        self.files.values().chain(self.swaps.values().map(|swap| &swap.sha256)).map(String::as_str)
    }
}

fn write_text<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text)
}

fn read_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<str>, D::Error> {
    String::deserialize(deserializer).map(Into::into)
}

/// Each of `settings` takes the place of the setting or file of its name.
pub(crate) fn override_settings(spec: &mut PluginSpec, settings: &BTreeMap<String, String>) -> anyhow::Result<()> {
    if settings.keys().any(|name| name.starts_with("spout.")) {
        return Err(invalid!("settings whose names start with `spout.` are the host's"));
    }
    spec.files.retain(|(name, _)| !settings.contains_key(name));
    spec.settings.retain(|(name, _)| !settings.contains_key(name));
    spec.settings.extend(settings.iter().map(|(name, text)| (name.clone(), Setting::Text(text.clone()))));
    Ok(())
}
