//! Changes to a project's files that can be taken back, as a build that fails must leave none.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::files::{read_if_there, write};

#[derive(Default)]
pub(super) struct Undo {
    /// What each file held, if it was there, in the order of the changes.
    files: Vec<(PathBuf, Option<Vec<u8>>)>,
    made_folders: Vec<PathBuf>,
}

impl Undo {
    /// Runs `work`, and takes back its changes if it fails.
    pub(super) fn on_failure<T>(work: impl FnOnce(&mut Self) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let mut undo = Self::default();
        work(&mut undo).inspect_err(|_| undo.restore())
    }

    /// Notes a file that is about to change.
    pub(super) fn keep(&mut self, path: &Path) -> anyhow::Result<()> {
        let content = read_if_there(path)?;
        self.files.push((path.into(), content));
        Ok(())
    }

    pub(super) fn write(&mut self, path: &Path, content: &[u8]) -> anyhow::Result<()> {
        self.keep(path)?;
        self.made_folders.extend(path.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Into::into));
        write(path, content)
    }

    /// Removes a file, and its folder if that leaves it empty.
    pub(super) fn remove(&mut self, path: &Path) -> anyhow::Result<()> {
        self.keep(path)?;
        fs::remove_file(path).with_context(|| format!("cannot remove {path:?}"))?;
        let _ = path.parent().map(fs::remove_dir);
        Ok(())
    }

    fn restore(&mut self) {
        for (path, before) in self.files.iter().rev() {
            if read_if_there(path).is_ok_and(|now| now == *before) {
                continue;
            }
            let restored = before.as_ref().map_or_else(|| Ok(fs::remove_file(path)?), |content| write(path, content));
            if let Err(error) = restored {
                eprintln!("warning: cannot put {path:?} back as it was: {error:#}");
            }
        }
        // A folder sorts before those within it.
        self.made_folders.sort();
        for folder in self.made_folders.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
    }
}
