//! One version of a pipeline, as plain data.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};
use spouthost::config::{Pipeline, Topics};
use spouthost::invalid;
use spouthost::sandbox::{PluginSpec, Turn};
use spouthost::transform::Setting;

/// The settings of one swap after another add up.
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
    /// The same, with another plugin for `stage`, and these settings over its own.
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

    /// A hash of all that the text says, but for what a swap can change.
    pub(crate) fn frame(&self) -> Option<[u8; 32]> {
        let _turn = Turn::wait(self.text.len(), 0);
        let mut file: toml::Table = self.text.parse().ok()?;
        let strip = |plugin: &mut toml::Value| {
            let swappable = ["plugin", "settings", "files"];
            plugin.as_table_mut().into_iter().for_each(|table| table.retain(|key, _| !swappable.contains(&key)));
        };
        file.get_mut("transform").and_then(toml::Value::as_array_mut).into_iter().flatten().for_each(strip);
        file.get_mut("source").and_then(|source| source.get_mut("provider")).into_iter().for_each(strip);
        let mut hash = Sha256::new();
        hash_value(&file.into(), &mut hash);
        Some(hash.finalize().into())
    }
}

/// The order of a table's keys makes no difference.
fn hash_value(value: &toml::Value, hash: &mut Sha256) {
    match value {
        toml::Value::Table(table) => {
            hash.update(format!("table of {}", table.len()));
            for (key, value) in BTreeMap::from_iter(table) {
                hash.update(format!("{key:?}"));
                hash_value(value, hash);
            }
        }
        toml::Value::Array(items) => {
            hash.update(format!("list of {}", items.len()));
            items.iter().for_each(|item| hash_value(item, hash));
        }
        scalar => hash.update(format!("{scalar:?}")),
    }
}

fn write_text<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text)
}

fn read_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<str>, D::Error> {
    String::deserialize(deserializer).map(Into::into)
}

/// The transformers, and then the topic provider.
pub(crate) fn stages(pipeline: &Pipeline) -> impl Iterator<Item = &PluginSpec> {
    let provider = if let Topics::Provider(spec) = &pipeline.source.topics { Some(spec) } else { None };
    pipeline.transforms.iter().chain(provider)
}

pub(crate) fn stages_mut(pipeline: &mut Pipeline) -> impl Iterator<Item = &mut PluginSpec> {
    let provider = if let Topics::Provider(spec) = &mut pipeline.source.topics { Some(spec) } else { None };
    pipeline.transforms.iter_mut().chain(provider)
}

/// Each takes the place of the setting or file of its name.
pub(crate) fn override_settings(spec: &mut PluginSpec, settings: &BTreeMap<String, String>) -> anyhow::Result<()> {
    if settings.keys().any(|name| name.starts_with("spout.")) {
        return Err(invalid!("settings whose names start with `spout.` are the host's"));
    }
    spec.files.retain(|(name, _)| !settings.contains_key(name));
    spec.settings.retain(|(name, _)| !settings.contains_key(name));
    spec.settings.extend(settings.iter().map(|(name, text)| (name.clone(), Setting::Text(text.clone()))));
    Ok(())
}
