//! A tenant's files by their SHA-256: those that wait for a deploy, and those that its pipelines have.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use spouthost::invalid;

use super::Store;
use super::disk::{Staged, digest, make_folder, names_in};

/// For how long a file waits for a deploy.
const LIFETIME: Duration = Duration::from_secs(3600);
/// What one tenant's waiting files may take, which is twice the largest deploy. Past that the oldest go.
const MAX_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 10_000;

/// Refuses what is no SHA-256 in lower-case hexadecimal, and so might lead out of a folder.
pub(crate) fn check_sha256(text: &str) -> anyhow::Result<()> {
    let is_legal = text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    if is_legal { Ok(()) } else { Err(invalid!("a SHA-256 is 64 hexadecimal digits, in lower case")) }
}

impl Store {
    /// An undamaged copy of the file, wherever the tenant has one.
    pub(crate) fn find_file(&self, tenant: &str, sha256: &str) -> Option<File> {
        check_sha256(sha256).ok()?;
        let pipelines = self.root.join("tenants").join(tenant);
        let deployed = names_in(&pipelines).unwrap_or_default().into_iter().map(|name| pipelines.join(name));
        [self.uploads(tenant)].into_iter().chain(deployed).find_map(|folder| {
            let mut file = File::open(folder.join(sha256)).ok()?;
            (digest(&file).ok()? == sha256 && file.rewind().is_ok()).then_some(file)
        })
    }

    /// Keeps a file until a deploy takes it.
    pub(crate) fn put_file(&self, tenant: &str, sha256: &str, mut contents: impl Read + Seek) -> anyhow::Result<()> {
        if digest(&mut contents)? != sha256 {
            return Err(invalid!("the file does not have the SHA-256 that it was sent under"));
        }
        contents.rewind()?;
        let folder = self.uploads(tenant);
        let staged = make_folder(&folder)
            .and_then(|()| Staged::write(folder.join(sha256), |file| io::copy(&mut contents, file).map(drop)));
        staged.context("cannot write to the server's state folder")?.commit()?;
        self.remove_old_uploads(tenant);
        Ok(())
    }

    /// Deletes a waiting file, as a pipeline now has its own copy.
    pub(crate) fn remove_upload(&self, tenant: &str, sha256: &str) {
        let _ = fs::remove_file(self.uploads(tenant).join(sha256));
    }

    pub(super) fn remove_old_uploads(&self, tenant: &str) {
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?.elapsed().unwrap_or_default(), metadata.len(), entry.path()))
        };
        let mut files =
            Vec::from_iter(fs::read_dir(self.uploads(tenant)).into_iter().flatten().flatten().filter_map(describe));
        files.sort();
        let mut total = 0;
        for (count, (age, bytes, path)) in files.into_iter().enumerate() {
            total += bytes;
            if age > LIFETIME || total > MAX_BYTES || count >= MAX_FILES {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// A file with no name, which is gone once it is closed.
    pub(crate) fn scratch_file(&self) -> anyhow::Result<File> {
        tempfile::tempfile_in(&self.root).context("cannot write to the server's state folder")
    }

    fn uploads(&self, tenant: &str) -> PathBuf {
        self.root.join("uploads").join(tenant)
    }
}
