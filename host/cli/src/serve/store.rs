//! The state folder.
//!
//! ```text
//! format                                    the line "spout-state 1"
//! lock                                      held while a server runs
//! tenants/TENANT/PIPELINE/deployment.json   a [`Deployment`]
//! tenants/TENANT/PIPELINE/SHA256            each plugin and file that it names
//! ```
//!
//! Every file is written under another name, synced and renamed, and a deployment only after its files. So whenever
//! the process dies or a write fails, a pipeline has its old deployment or its new one, and all else is litter.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use spouthost::invalid;
use tempfile::NamedTempFile;

use super::release::Release;
use super::spool::Spool;

const FORMAT: &str = "spout-state 1\n";
const DEPLOYMENT_FORMAT: u32 = 1;
const DEPLOYMENT: &str = "deployment.json";
/// Several times what the largest upload makes.
const MAX_DEPLOYMENT_BYTES: u64 = 64 << 20;
const UNFINISHED: &str = ".unfinished-";

pub(super) struct Store {
    root: PathBuf,
    _lock: File,
}

/// One pipeline's folder, which only its supervisor touches.
pub(super) struct Shelf(PathBuf);

/// All that is kept of a pipeline.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(super) struct Deployment {
    format: u32,
    pub(super) current: Release,
    /// What a rollback returns to.
    pub(super) previous: Option<Release>,
    /// Whether `current` has yet to prove itself.
    pub(super) on_probation: bool,
    pub(super) paused: bool,
    /// Whether a bounded run has reached its end, and so must not be started again.
    pub(super) finished: bool,
    /// The file that it comes from, in its tenant's watched folder.
    pub(super) file: Option<String>,
}

/// A file that is on the disk and lacks only its name, so that a full disk can no longer stop it.
pub(super) struct Staged(NamedTempFile, PathBuf);

/// A name ends up in paths, URLs and group ids.
pub(crate) fn check_name(name: &str) -> anyhow::Result<()> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if !(1..=100).contains(&name.len()) || name.starts_with(['.', '-']) || !name.bytes().all(is_legal) {
        return Err(invalid!(
            "on a server, a pipeline's name is 1 to 100 letters, digits, `.`, `_` and `-`, and starts with neither \
             `.` nor `-`: set `name` at the top of the file"
        ));
    }
    Ok(())
}

impl Deployment {
    pub(super) fn new(current: Release) -> Self {
        let format = DEPLOYMENT_FORMAT;
        Self { format, current, previous: None, on_probation: false, paused: false, finished: false, file: None }
    }

    /// With `release` in place of the current one.
    pub(super) fn followed_by(&self, release: Release) -> Self {
        let previous = if release == self.current { self.previous.clone() } else { Some(self.current.clone()) };
        Self { previous, paused: self.paused, file: self.file.clone(), ..Self::new(release) }
    }
}

impl Store {
    pub(super) fn open(root: &Path) -> anyhow::Result<Self> {
        let lock = claim(root).with_context(|| format!("cannot use the state folder {root:?}"))?;
        Ok(Self { root: root.into(), _lock: lock })
    }

    /// The pipelines that `tenant` has deployed. It clears away what a first deploy left that never finished.
    pub(super) fn names(&self, tenant: &str) -> anyhow::Result<Vec<String>> {
        let folder = self.root.join("tenants").join(tenant);
        let names = names_in(&folder).with_context(|| format!("cannot read {folder:?}"))?;
        let (deployed, litter): (Vec<_>, Vec<_>) = (names.into_iter().filter(|name| check_name(name).is_ok()))
            .partition(|name| folder.join(name).join(DEPLOYMENT).try_exists().unwrap_or(true));
        litter.iter().for_each(|name| self.shelf(tenant, name).prune(None));
        Ok(deployed)
    }

    pub(super) fn spool(&self) -> Spool {
        Spool::in_state_folder(&self.root)
    }

    pub(super) fn shelf(&self, tenant: &str, name: &str) -> Shelf {
        Shelf(self.root.join("tenants").join(tenant).join(name))
    }
}

/// Makes `root` a private state folder, unless it is one, and locks it.
fn claim(root: &Path) -> anyhow::Result<File> {
    make_folder(root)?;
    let names = names_in(root)?;
    let is_ours = |name: &String| ["lock", "lost+found"].contains(&name.as_str()) || name.starts_with(UNFINISHED);
    let is_new = !names.iter().any(|name| name == "format");
    if is_new && !names.iter().all(is_ours) {
        return Err(invalid!("it holds other files: name an empty folder, or one that does not exist yet"));
    }
    if root.metadata()?.permissions().mode() & 0o077 != 0 {
        fs::set_permissions(root, Permissions::from_mode(0o700))
            .context("it holds secrets, and cannot be made private")?;
    }
    let lock = File::options().create(true).append(true).open(root.join("lock"))?;
    match lock.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Err(invalid!("another server is using it: give each its own")),
        Err(TryLockError::Error(error)) => return Err(error.into()),
    }
    if is_new {
        Staged::write(root.join("format"), |file| file.write_all(FORMAT.as_bytes()))?.commit()?;
    }
    if fs::read(root.join("format"))? != FORMAT.as_bytes() {
        return Err(invalid!("its format is not `{}`: a newer Spout may have written it", FORMAT.trim()));
    }
    Ok(lock)
}

impl Shelf {
    pub(super) fn load(&self) -> anyhow::Result<Option<Deployment>> {
        let file = match File::open(self.0.join(DEPLOYMENT)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let deployment = serde_json::from_reader(BufReader::new(file.take(MAX_DEPLOYMENT_BYTES)));
        let deployment: Deployment = deployment.ok().context("it is damaged")?;
        ensure!(deployment.format == DEPLOYMENT_FORMAT, "a newer Spout wrote it");
        Ok(Some(deployment))
    }

    pub(super) fn deployment_bytes(&self) -> u64 {
        self.0.join(DEPLOYMENT).metadata().map_or(0, |file| file.len())
    }

    /// Keeps a plugin or a file, whose SHA-256 this is.
    pub(super) fn put(&self, sha256: &str, mut contents: impl Read) -> anyhow::Result<()> {
        if File::open(self.path(sha256)).and_then(digest).is_ok_and(|kept| kept == sha256) {
            return Ok(());
        }
        self.write(sha256, |file| io::copy(&mut contents, file).map(drop))?.commit()
    }

    pub(super) fn path(&self, sha256: &str) -> PathBuf {
        self.0.join(sha256)
    }

    pub(super) fn stage(&self, deployment: &Deployment) -> anyhow::Result<Staged> {
        self.write(DEPLOYMENT, |file| Ok(serde_json::to_writer(file, deployment)?))
    }

    /// Forgets the deployment, which makes its files litter.
    pub(super) fn remove(&self) -> anyhow::Result<()> {
        match fs::remove_file(self.0.join(DEPLOYMENT)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.and_then(|()| sync(&self.0)).context("cannot change the server's state folder"),
        }
    }

    /// Removes all that `deployment` does not name. What cannot be removed now is tried again next time.
    pub(super) fn prune(&self, deployment: Option<&Deployment>) {
        let releases = deployment.iter().flat_map(|deployment| deployment.previous.iter().chain([&deployment.current]));
        let wanted: BTreeSet<_> = releases.flat_map(Release::digests).chain([DEPLOYMENT]).collect();
        for name in names_in(&self.0).unwrap_or_default().iter().filter(|name| !wanted.contains(name.as_str())) {
            let _ = fs::remove_file(self.0.join(name));
        }
        // This succeeds only if it is empty.
        let _ = fs::remove_dir(&self.0);
    }

    fn write(&self, name: &str, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<Staged> {
        let staged = make_folder(&self.0).and_then(|()| Staged::write(self.0.join(name), fill));
        staged.context("cannot write to the server's state folder")
    }
}

impl Staged {
    fn write(path: PathBuf, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Self> {
        let file = NamedTempFile::with_prefix_in(UNFINISHED, path.parent().unwrap_or(&path))?;
        let mut writer = BufWriter::new(file.as_file());
        fill(&mut writer)?;
        writer.into_inner()?.sync_all()?;
        Ok(Self(file, path))
    }

    pub(super) fn commit(self) -> anyhow::Result<()> {
        let Self(file, path) = self;
        let renamed = file.persist(&path).map_err(|failure| failure.error);
        renamed.and_then(|_| sync(path.parent().unwrap_or(&path))).context("cannot change the server's state folder")
    }
}

/// The SHA-256 of `contents`, in hexadecimal.
pub(super) fn digest(mut contents: impl Read) -> io::Result<String> {
    let mut hash = Sha256::new();
    io::copy(&mut contents, &mut hash)?;
    Ok(format!("{:x}", hash.finalize()))
}

/// Makes a private folder and its parents, each synced into the one above.
fn make_folder(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.is_dir()) else { return Ok(()) };
    make_folder(parent)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    sync(parent)
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
    }
}
