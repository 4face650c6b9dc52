//! One version of a pipeline: as it is stored, and made ready to run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};
use spouthost::config::{Bundle, Pipeline, TenantRules, Topics};
use spouthost::sandbox::{Plugin, PluginSpec};
use spouthost::tenant::Turn;
use spouthost::transform::Setting;
use spouthost::{Invalid, Runner, invalid};

use super::account::Account;
use super::store::{self, Shelf};
use super::upload::Upload;

/// The settings of one swap after another add up.
const MAX_SWAPPED_BYTES: usize = 256 << 10;

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(super) struct Release {
    /// The pipeline file, with its variables filled in.
    #[serde(serialize_with = "write_text", deserialize_with = "read_text")]
    pub(super) text: Arc<str>,
    /// The SHA-256 of what each path in the text stands for.
    pub(super) files: BTreeMap<String, String>,
    /// What `spout swap` has changed since, by stage.
    pub(super) swaps: BTreeMap<String, Replacement>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct Replacement {
    pub(super) sha256: String,
    pub(super) settings: BTreeMap<String, String>,
}

/// A release that the tenant's rules allow, with its plugins compiled.
#[derive(Clone)]
pub(super) struct Prepared {
    pub(super) release: Release,
    pub(super) rules: Arc<TenantRules>,
    pub(super) pipeline: Arc<Pipeline>,
    /// Those of its [`stages`], in order.
    plugins: Vec<Plugin>,
}

impl Release {
    /// Judges an upload, and keeps the files that its text names, and no others.
    pub(super) fn shelve(mut upload: Upload, name: &str, rules: &TenantRules, shelf: &Shelf) -> anyhow::Result<Self> {
        let turn = Turn::wait(upload.text_bytes(), 0);
        let text: Arc<str> = upload.text()?.into();
        let paths = uploaded_paths(&Pipeline::parse_upload(&text, name, rules)?, &upload)?;
        drop(turn);
        let mut files = BTreeMap::new();
        for path in paths {
            let sha256 = store::digest(upload.file(&path)?)?;
            shelf.put(&sha256, upload.file(&path)?)?;
            files.insert(path, sha256);
        }
        Ok(Self { text, files, swaps: BTreeMap::new() })
    }

    /// The same, with another plugin for `stage`, and these settings over its own.
    pub(super) fn swapped(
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

    pub(super) fn digests(&self) -> impl Iterator<Item = &str> {
        self.files.values().chain(self.swaps.values().map(|swap| &swap.sha256)).map(String::as_str)
    }

    pub(super) fn prepare(&self, name: &str, account: &Account, shelf: &Shelf) -> anyhow::Result<Prepared> {
        let rules = account.rules();
        let pipeline = self.pipeline(name, &rules, shelf)?;
        let (mut plugins, mut deployed) = (Vec::new(), Vec::new());
        for spec in stages(&pipeline) {
            // A plugin that was swapped in was an upload of its own.
            let is_swapped = self.swaps.contains_key(&spec.name);
            let plugin = compile(spec, account, if is_swapped { &[] } else { &deployed });
            let plugin = plugin.with_context(|| format!("plugin {}", spec.name))?;
            deployed.extend((!is_swapped).then(|| plugin.clone()));
            plugins.push(plugin);
        }
        Ok(Prepared { release: self.clone(), rules, pipeline: Arc::new(pipeline), plugins })
    }

    /// Every path in the text is only looked up among the files that came with it, so none is a path of the server.
    pub(super) fn pipeline(&self, name: &str, rules: &TenantRules, shelf: &Shelf) -> anyhow::Result<Pipeline> {
        let _turn = Turn::wait(self.text.len(), 0);
        let mut pipeline = Pipeline::parse_for_tenant(&self.text, name, rules)?;
        for spec in stages_mut(&mut pipeline) {
            for path in spec.files.iter_mut().map(|(_, path)| path).chain([&mut spec.path]) {
                let sha256 = self.files.get(&*path.to_string_lossy());
                *path = shelf.path(sha256.ok_or_else(|| invalid!("{path:?} is not among the uploaded files"))?);
            }
            if let Some(swap) = self.swaps.get(&spec.name) {
                spec.path = shelf.path(&swap.sha256);
                override_settings(spec, &swap.settings)?;
            }
        }
        Ok(pipeline)
    }

    /// Puts the tenant's own names for files in place of the server's.
    pub(super) fn reword(&self, error: anyhow::Error, shelf: &Shelf) -> anyhow::Error {
        let swapped = self.swaps.iter().map(|(stage, swap)| (stage, &swap.sha256));
        let message = swapped.chain(&self.files).fold(format!("{error:#}"), |message, (name, sha256)| {
            message.replace(&*shelf.path(sha256).to_string_lossy(), &name.escape_debug().to_string())
        });
        if Invalid::is_cause_of(&error) { Invalid(message).into() } else { anyhow::Error::msg(message) }
    }

    /// A hash of all that the text says, but for what a swap can change.
    fn frame(&self) -> Option<[u8; 32]> {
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

impl Prepared {
    pub(super) fn runner(&self, account: &Account) -> Runner {
        let runner =
            Runner::new(Pipeline::clone(&self.pipeline)).tenant(account.tenant.clone()).hold_stopped().statistics();
        self.plugins().fold(runner, |runner, (spec, plugin)| runner.plugin(&spec.name, plugin.clone()))
    }

    /// What configuring its plugins needs, as their files are then in memory.
    pub(super) fn wait_for_turn(&self) -> Option<Turn> {
        let files = stages(&self.pipeline).flat_map(|spec| &spec.files);
        Turn::wait(0, files.filter_map(|(_, path)| Some(path.metadata().ok()?.len())).sum())
    }

    /// The stages that differ from those of `old`. None, if more differs than swaps can change.
    pub(super) fn swaps_from(&self, old: &Self) -> Option<Vec<(&PluginSpec, &Plugin)>> {
        let is_alike = (self.release.text == old.release.text || self.release.frame()? == old.release.frame()?)
            && stages(&self.pipeline).map(|spec| &spec.name).eq(stages(&old.pipeline).map(|spec| &spec.name));
        let changed = self.plugins().zip(stages(&old.pipeline)).filter(|((new, _), old)| new != old);
        is_alike.then(|| changed.map(|(new, _)| new).collect())
    }

    fn plugins(&self) -> impl Iterator<Item = (&PluginSpec, &Plugin)> {
        stages(&self.pipeline).zip(&self.plugins)
    }
}

fn compile(spec: &PluginSpec, account: &Account, others: &[Plugin]) -> anyhow::Result<Plugin> {
    let wasm = File::open(&spec.path).context("cannot read it from the server's state folder")?;
    let plugin = account.compile(wasm, others)?;
    ensure!(spec.path.ends_with(plugin.sha256()), "it is damaged in the server's state folder: deploy it again");
    Ok(plugin)
}

/// The paths of `pipeline` that came with it, each once.
fn uploaded_paths(pipeline: &Pipeline, upload: &Upload) -> anyhow::Result<BTreeSet<String>> {
    let data = || stages(pipeline).flat_map(|spec| &spec.files).filter_map(|(_, path)| path.to_str());
    if data().filter_map(|path| upload.file_bytes(path)).sum::<u64>() > Bundle::MAX_BYTES as u64 {
        return Err(invalid!(
            "a pipeline's `files` may hold {} MiB together, and a file counts each time that it is named: name it once",
            Bundle::MAX_BYTES >> 20
        ));
    }
    let paths = data().chain(stages(pipeline).filter_map(|spec| spec.path.to_str()));
    Ok(paths.filter(|path| upload.file_bytes(path).is_some()).map(String::from).collect())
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
pub(super) fn stages(pipeline: &Pipeline) -> impl Iterator<Item = &PluginSpec> {
    let provider = if let Topics::Provider(spec) = &pipeline.source.topics { Some(spec) } else { None };
    pipeline.transforms.iter().chain(provider)
}

fn stages_mut(pipeline: &mut Pipeline) -> impl Iterator<Item = &mut PluginSpec> {
    let provider = if let Topics::Provider(spec) = &mut pipeline.source.topics { Some(spec) } else { None };
    pipeline.transforms.iter_mut().chain(provider)
}

/// Each takes the place of the setting or file of its name.
pub(super) fn override_settings(spec: &mut PluginSpec, settings: &BTreeMap<String, String>) -> anyhow::Result<()> {
    if settings.keys().any(|name| name.starts_with("spout.")) {
        return Err(invalid!("settings whose names start with `spout.` are the host's"));
    }
    spec.files.retain(|(name, _)| !settings.contains_key(name));
    spec.settings.retain(|(name, _)| !settings.contains_key(name));
    spec.settings.extend(settings.iter().map(|(name, text)| (name.clone(), Setting::Text(text.clone()))));
    Ok(())
}
