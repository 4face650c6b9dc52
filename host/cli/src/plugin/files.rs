//! Reads and writes the files of a project.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Context;

pub(super) fn read_if_there(path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {path:?}")),
    }
}

/// Writes a file, and makes the folders that it needs.
pub(super) fn write(path: &Path, content: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(path, content)).with_context(|| format!("cannot write {path:?}"))
}

/// The files in a folder, at any depth. A link that leads round in a circle ends where the system stops following it.
pub(super) fn under(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir().with_context(|| format!("cannot read {folder:?}"))? {
        match entry?.path() {
            path if path.is_dir() => files.extend(under(&path)?),
            path if path.is_file() => files.push(path),
            _ => {}
        }
    }
    Ok(files)
}
