//! A project's `sdk/`: how it differs from the one that this Spout writes, and how to bring it up to date.
//!
//! A file is Spout's to replace if its checksum is one that some Spout wrote. Any other has its author's edits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use clap::ValueEnum;
use sha2::{Digest, Sha256};
use spouthost::invalid;

use super::languages::{Toolchain, template};
use super::project::Kind;
use super::undo::Undo;
use super::{files, jco_wit};

const CHECKSUMS: &str = "sdk/checksums";
const HEADING: &str =
    "# spout-sdk 1: `spout plugin build --update-sdk` tells your edits from Spout's files by these.\n";

/// The text of each file of an SDK, by its path in the project.
pub(super) struct Sdk(BTreeMap<&'static str, String>);

/// What it takes to bring a project's SDK up to date.
pub(super) struct Update {
    folder: PathBuf,
    sdk: Sdk,
    /// The files to write or to remove, which have no edits.
    stale: Vec<PathBuf>,
    /// The files to write or to remove, which have.
    edited: Vec<PathBuf>,
}

impl Sdk {
    pub(super) fn new(toolchain: &Toolchain, kind: Kind) -> Self {
        let fill = |(path, text): (_, &str)| (path, text.replace("{{version}}", env!("CARGO_PKG_VERSION")));
        Self((toolchain.sdk)(kind).into_iter().map(fill).collect())
    }

    pub(super) fn write(&self, folder: &Path) -> anyhow::Result<()> {
        self.0.iter().try_for_each(|(path, text)| files::write(&folder.join(path), text))?;
        files::write(&folder.join(CHECKSUMS), self.checksums())
    }

    fn checksums(&self) -> String {
        let lines = self.0.iter().map(|(path, text)| format!("{}  {path}\n", checksum(text.as_bytes())));
        [HEADING.to_owned()].into_iter().chain(lines).collect()
    }

    fn count_in(&self, folder: &Path) -> usize {
        self.0.keys().filter(|path| folder.join(path).is_file()).count()
    }
}

impl Update {
    /// Gives `None` for a project with no SDK of its own, such as one that names a crate elsewhere.
    pub(super) fn plan(folder: &Path, toolchain: &Toolchain) -> anyhow::Result<Option<Self>> {
        // Each kind has files that the other lacks.
        let sdks = Kind::value_variants().iter().rev().map(|&kind| Sdk::new(toolchain, kind));
        let Some(sdk) = sdks.max_by_key(|sdk| sdk.count_in(folder)).filter(|sdk| sdk.count_in(folder) > 0) else {
            return Ok(None);
        };
        let recorded = files::read_if_there(&folder.join(CHECKSUMS))?.unwrap_or_default();
        let recorded = String::from_utf8_lossy(&recorded);
        let (recorded, earlier) = (parse_checksums(&recorded), parse_checksums(template!("earlier-checksums")));
        let paths = recorded.iter().chain(&earlier).map(|&(path, _)| path).chain(sdk.0.keys().copied());

        let (mut stale, mut edited, mut has_additions) = (Vec::new(), Vec::new(), false);
        for path in BTreeSet::from_iter(paths) {
            let wanted = sdk.0.get(path).map(|text| checksum(text.as_bytes()));
            let Some(content) = files::read_if_there(&folder.join(path))? else {
                stale.extend(wanted.map(|_| path.into()));
                continue;
            };
            let (found, is_added_to) = (checksum(&content), jco_wit::has_additions(&content));
            has_additions |= is_added_to;
            if wanted.as_ref() == Some(&found) {
                stale.extend(is_added_to.then(|| path.into()));
            } else if recorded.contains(&(path, &found)) || earlier.contains(&(path, &found)) {
                stale.push(path.into());
            } else if wanted.is_none_or(|wanted| !recorded.contains(&(path, &wanted))) {
                // An edit can stay only where Spout's own text has not changed.
                edited.push(path.into());
            }
        }
        if has_additions {
            stale.extend(jco_wit::added_packages(folder));
        }
        Ok(Some(Self { folder: folder.into(), sdk, stale, edited }))
    }

    pub(super) fn is_needed(&self) -> bool {
        !self.stale.is_empty() || !self.edited.is_empty()
    }

    /// Returns what to tell the author once the build has succeeded. Only `force` replaces an edited file.
    pub(super) fn apply(&self, force: bool, undo: &mut Undo) -> anyhow::Result<String> {
        if !force && !self.edited.is_empty() {
            return Err(invalid!(
                "the update would lose your edits in {}: add `--force` to replace them, which keeps a copy of each",
                list(&self.edited)
            ));
        }
        let copies = self.edited.iter().map(|path| self.copy(path, undo)).collect::<anyhow::Result<Vec<_>>>()?;
        for path in self.stale.iter().chain(&self.edited) {
            match path.to_str().and_then(|path| self.sdk.0.get(path)) {
                Some(text) => undo.write(&self.folder.join(path), text.as_bytes())?,
                None => undo.remove(&self.folder.join(path))?,
            }
        }
        undo.write(&self.folder.join(CHECKSUMS), self.sdk.checksums().as_bytes())?;
        Ok(match (self.is_needed(), copies.is_empty()) {
            (false, _) => "sdk/ is up to date".into(),
            (true, true) => "Updated sdk/".into(),
            (true, false) => format!("Updated sdk/, and kept your edits in {}", list(&copies)),
        })
    }

    /// Copies a file to a name that is free, and returns that.
    fn copy(&self, path: &Path, undo: &mut Undo) -> anyhow::Result<PathBuf> {
        let mut copy = path.with_added_extension("orig");
        while self.folder.join(&copy).exists() {
            copy.add_extension("orig");
        }
        undo.write(&self.folder.join(&copy), &files::read_if_there(&self.folder.join(path))?.unwrap_or_default())?;
        Ok(copy)
    }
}

/// Each path with its checksum. A path that leaves `sdk/` is left out, as its file might be removed.
fn parse_checksums(text: &str) -> BTreeSet<(&str, &str)> {
    let is_plain = |path: &str| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
    let pairs = text.lines().filter_map(|line| line.trim().split_once("  ")).map(|(checksum, path)| (path, checksum));
    pairs.filter(|(path, _)| path.starts_with("sdk/") && is_plain(path)).collect()
}

/// What an editor, git or jco does to a file unasked is no edit.
fn checksum(content: &[u8]) -> String {
    let text = String::from_utf8_lossy(content).trim_start_matches('\u{feff}').replace("\r\n", "\n");
    format!("{:x}", Sha256::digest(jco_wit::without_additions(&text)))
}

fn list(paths: &[PathBuf]) -> String {
    Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())).join(", ")
}
