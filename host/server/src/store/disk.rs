//! Writes that survive a crash, whole or not at all.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

/// How the name of a file starts until the file is complete.
pub(super) const UNFINISHED: &str = ".unfinished-";

/// A file that is on the disk and lacks only its name, so that a full disk can no longer stop it.
pub(crate) struct Staged(NamedTempFile, PathBuf);

impl Staged {
    pub(super) fn write(path: PathBuf, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Self> {
        let file = NamedTempFile::with_prefix_in(UNFINISHED, path.parent().unwrap_or(&path))?;
        let mut writer = BufWriter::new(file.as_file());
        fill(&mut writer)?;
        writer.into_inner()?.sync_all()?;
        Ok(Self(file, path))
    }

    pub(crate) fn commit(self) -> anyhow::Result<()> {
        let Self(file, path) = self;
        let renamed = file.persist(&path).map_err(|failure| failure.error);
        renamed.and_then(|_| sync(path.parent().unwrap_or(&path))).context("cannot change the server's state folder")
    }
}

/// Makes a private folder and its parents, each synced into the one above.
pub(super) fn make_folder(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    make_folder(parent)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    sync(parent)
}

pub(super) fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

pub(super) fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
    }
}

/// The SHA-256 of `contents`, in hexadecimal.
pub(super) fn digest(mut contents: impl Read) -> io::Result<String> {
    let mut hash = Sha256::new();
    io::copy(&mut contents, &mut hash)?;
    Ok(format!("{:x}", hash.finalize()))
}
