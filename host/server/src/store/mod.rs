//! The state folder.
//!
//! ```text
//! format                                    the line "spout-state 1"
//! lock                                      held while a server runs
//! tenants/TENANT/PIPELINE/deployment.json   a [`Deployment`]
//! tenants/TENANT/PIPELINE/SHA256            each plugin, file and release that its revisions name
//! copies/TENANT/PIPELINE/                   the local copy of its state, which may be deleted
//! history/TENANT/PIPELINE                   its history, unless the server is in a fleet
//! uploads/TENANT/SHA256                     a file that waits for a deploy, and may be deleted
//! fleet                                     the line "spout-fleet 1 ID", while the server is in that fleet
//! aside/TENANT/PIPELINE.ID/                 a pipeline's folder that the fleet did not take, for people to look at
//! ```
//!
//! Every file is written under another name, synced and renamed, and a deployment only after its files. So whenever
//! the process dies or a write fails, a pipeline has its old deployment or its new one, and any other file is unused.

mod deployment;
mod dir;
mod disk;
mod history;
mod membership;
mod uploads;

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use parking_lot::Mutex;
use spouthost::invalid;

pub(crate) use self::deployment::Deployment;
pub(crate) use self::dir::DeploymentDir;
use self::disk::{Staged, UNFINISHED, make_folder, names_in};
pub(crate) use self::uploads::check_sha256;
use crate::spool::Spool;

const FORMAT: &str = "spout-state 1\n";

/// A state folder, which is locked for as long as this lives.
pub(crate) struct Store {
    root: PathBuf,
    _lock: File,
    writing_history: Mutex<()>,
}

/// Refuses a pipeline's name that would not do in paths, URLs and group ids.
pub fn check_name(name: &str) -> anyhow::Result<()> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if !(1..=100).contains(&name.len()) || name.starts_with(['.', '-']) || !name.bytes().all(is_legal) {
        return Err(invalid!(
            "on a server, a pipeline's name is 1 to 100 letters, digits, `.`, `_` and `-`, and starts with neither \
             `.` nor `-`: set `name` at the top of the file"
        ));
    }
    Ok(())
}

impl Store {
    pub(crate) fn open(root: &Path) -> anyhow::Result<Self> {
        let lock = claim(root).with_context(|| format!("cannot use the state folder {root:?}"))?;
        Ok(Self { root: root.into(), _lock: lock, writing_history: Mutex::default() })
    }

    /// The pipelines that `tenant` has deployed. The files of a first deploy that never finished are removed.
    pub(crate) fn names(&self, tenant: &str) -> anyhow::Result<Vec<String>> {
        let folder = self.root.join("tenants").join(tenant);
        let names = names_in(&folder).with_context(|| format!("cannot read {folder:?}"))?;
        let mut deployed = Vec::new();
        for name in names.into_iter().filter(|name| check_name(name).is_ok()) {
            let dir = self.deployment_dir(tenant, &name);
            if dir.has_deployment() {
                deployed.push(name);
            } else {
                dir.prune(None, None);
            }
        }
        Ok(deployed)
    }

    /// Deletes what the tenant no longer needs, but for its pipelines' own files.
    pub(crate) fn clean(&self, tenant: &str) {
        self.remove_old_uploads(tenant);
        self.remove_expired_histories(tenant);
    }

    pub(crate) fn spool(&self) -> Spool {
        Spool::in_state_folder(&self.root)
    }

    pub(crate) fn deployment_dir(&self, tenant: &str, name: &str) -> DeploymentDir {
        let [files, copies] = ["tenants", "copies"].map(|kind| self.root.join(kind).join(tenant).join(name));
        DeploymentDir { files, copies }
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
