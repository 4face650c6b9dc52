//! What a plugin's project is made of, as `new` writes it and `build` finds it.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde_json::Value;
use spouthost::invalid;

use super::input;

const MAX_NAME_BYTES: usize = 64;

/// A file's path in the project, and its text.
pub(super) type ProjectFile = (&'static str, &'static str);

pub(super) struct Project {
    pub(super) folder: PathBuf,
    pub(super) name: String,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Kind {
    /// Turns each record into any number of tuples
    Transformer,
    /// Chooses the topics to read
    Provider,
}

impl Project {
    pub(super) fn read(folder: &Path, manifest: &str) -> anyhow::Result<Self> {
        let path = folder.join(manifest);
        let text = input::read(&path)?;
        let manifest: Result<Value, String> = match manifest {
            "package.json" => serde_json::from_str(&text).map_err(|error| error.to_string()),
            _ => toml::from_str(&text).map_err(|error| error.to_string()),
        };
        let manifest = manifest.map_err(|why| invalid!("cannot read {path:?}: {why}"))?;
        let name = ["/package/name", "/project/name", "/name"].iter().find_map(|key| manifest.pointer(key)?.as_str());
        let name = name.ok_or_else(|| invalid!("{path:?} has no `name`"))?;
        // An npm name may have a scope.
        let name = name.rsplit('/').next().unwrap_or(name).to_owned();
        check_name(&name)?;
        Ok(Self { folder: folder.canonicalize()?, name })
    }

    /// The project's kind, going by which file of exports it has.
    pub(super) fn kind(&self, exports: impl Fn(&str) -> String) -> anyhow::Result<Kind> {
        let kind = Kind::value_variants().iter().find(|kind| self.folder.join(exports(kind.name())).is_file());
        kind.copied().ok_or_else(|| {
            let missing = exports(Kind::Transformer.name());
            invalid!("{missing} is missing: copy the folder sdk from a project that `spout plugin new` writes")
        })
    }

    /// The world to build for. An older SDK lacks `packed`, the file that exports `transform-batch`.
    pub(super) fn world(&self, kind: Kind, packed: &str) -> &'static str {
        match kind {
            Kind::Transformer if self.folder.join(packed).is_file() => "fast-transformer",
            Kind::Transformer => "transformer",
            Kind::Provider => "topic-provider",
        }
    }
}

impl Kind {
    /// What the SDKs' files call it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Transformer => "transformer",
            Self::Provider => "provider",
        }
    }
}

/// Checks that a name will do for a package in every language, and for a file.
pub(super) fn check_name(name: &str) -> anyhow::Result<()> {
    let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_'));
    if is_plain && name.starts_with(|first: char| first.is_ascii_alphabetic()) && name.len() <= MAX_NAME_BYTES {
        return Ok(());
    }
    Err(invalid!(
        "{name:?} will not do as a plugin's name: use up to {MAX_NAME_BYTES} letters, digits, `-` and `_`, starting \
         with a letter"
    ))
}
