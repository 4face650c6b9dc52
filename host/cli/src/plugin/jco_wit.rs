//! What jco adds to the WIT that it is given, for the modules of Node.js that a plugin imports.
//!
//! It now gets a copy. It used to get the project's own, where its additions kept every later build from loading.

use std::path::{Path, PathBuf};

use super::files;

/// The comment before each line that jco adds to a world.
const MARK: &str = "// Added by Jco ";

pub(super) fn without_additions(wit: &str) -> String {
    let (mut lines, mut kept) = (wit.split_inclusive('\n'), String::new());
    while let Some(line) = lines.next() {
        if line.trim_start().starts_with(MARK) {
            lines.next();
        } else {
            kept.push_str(line);
        }
    }
    kept
}

pub(super) fn has_additions(wit: &[u8]) -> bool {
    String::from_utf8_lossy(wit).contains(MARK)
}

/// The files of the packages that jco brings along with those lines.
pub(super) fn added_packages(project: &Path) -> Vec<PathBuf> {
    let deps = project.join("sdk/wit/deps");
    let is_added = |path: &PathBuf| {
        let name = path.strip_prefix(&deps).unwrap_or(path).to_string_lossy();
        name.starts_with("jco-") || name.starts_with("wasi-") && name.contains('/')
    };
    files::under(&deps).unwrap_or_default().into_iter().filter(is_added).collect()
}

/// Copies a project's WIT as it was before any additions.
pub(super) fn copy(from: &Path, to: &Path) -> anyhow::Result<()> {
    for path in files::under(from)? {
        let content = files::read_if_there(&path)?.unwrap_or_default();
        files::write(&to.join(path.strip_prefix(from)?), without_additions(&String::from_utf8_lossy(&content)))?;
    }
    Ok(())
}
