//! A place for a store's file, which one process has at a time. Members on one machine can so share a folder.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

const MAX_SLOTS: usize = 1024;

pub(crate) struct Slot {
    path: PathBuf,
    _lock: File,
}

impl Slot {
    /// The first free slot called `name`. A member that starts again so finds a copy that was left.
    pub(crate) fn take(folder: &Path, name: &str) -> anyhow::Result<Self> {
        make_folder(folder)?;
        for number in 1..=MAX_SLOTS {
            let lock = open(&folder.join(format!("{name}-{number}.lock")))?;
            match lock.try_lock() {
                Ok(()) => return Ok(Self { path: folder.join(format!("{name}-{number}.redb")), _lock: lock }),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => bail!("cannot lock a file in {}: {error}", folder.display()),
            }
        }
        bail!("{MAX_SLOTS} members use the folder {} already", folder.display())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Whoever still has the file open goes on with it, and the next store is a new file.
    pub(crate) fn delete(&self) {
        let _ = std::fs::remove_file(&self.path);
    }

    pub(super) fn open(&self) -> anyhow::Result<File> {
        self.path.parent().map(make_folder).transpose()?;
        open(&self.path)
    }
}

/// The files hold what records have said, so only their owner may read them.
pub(super) fn make_folder(folder: &Path) -> anyhow::Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.with_context(|| format!("cannot make the folder {}", folder.display()))
}

fn open(path: &Path) -> anyhow::Result<File> {
    let file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path);
    file.with_context(|| format!("cannot open {}", path.display()))
}
