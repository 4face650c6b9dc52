//! Plugins that this process pulls for its own user, which are kept beside the compiled code.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context;
use sha2::{Digest, Sha256};

use super::{PluginSpec, cache, plugin};
use crate::config::OciReference;
use crate::oci::{Cache, Pull};

const EXTENSION: &str = "blob";

impl PluginSpec {
    /// Pulls a plugin that is named by a tag, and adds the digest to its `path`. From then on the tag may move.
    pub fn pin(&mut self) -> anyhow::Result<()> {
        if let Some(reference) = self.oci().filter(|reference| reference.digest().is_none()) {
            self.path = pull(&reference).with_context(|| self.describe())?.0.to_string().into();
        }
        Ok(())
    }
}

/// Returns the reference with its digest, and the plugin's file.
pub fn pull(reference: &OciReference) -> anyhow::Result<(OciReference, Vec<u8>)> {
    let cache = Folder(cache::cache_folder().map(|folder| folder.join("oci")));
    let mut wasm = Cursor::new(Vec::new());
    let pull = Pull { cache: &cache, max_bytes: plugin::MAX_BYTES, rules: None, is_cancelled: &|| false };
    Ok((pull.run(reference, &mut wasm)?.reference, wasm.into_inner()))
}

/// Whatever is wrong with the folder or an entry only costs a pull.
struct Folder(Option<PathBuf>);

impl Cache for Folder {
    fn find(&self, sha256: &str) -> Option<File> {
        let path = entry(self.0.as_ref()?, sha256);
        let (mut file, mut hash) = (File::open(&path).ok()?, Sha256::new());
        io::copy(&mut file, &mut hash).ok()?;
        if format!("{:x}", hash.finalize()) != sha256 {
            tracing::warn!("{path:?} is damaged, so it is pulled again");
            std::fs::remove_file(path).ok();
            return None;
        }
        // The time marks the entry as in use. A read-only cache is still a good one.
        file.set_modified(SystemTime::now()).ok();
        file.rewind().ok().map(|()| file)
    }

    fn keep(&self, sha256: &str, contents: impl Read + Seek) -> anyhow::Result<()> {
        if let Some(folder) = &self.0
            && let Err(error) = write(folder, sha256, contents)
        {
            tracing::warn!("cannot keep pulled plugins in {folder:?} (`SPOUT_CACHE`): {error}");
        }
        Ok(())
    }
}

fn entry(folder: &Path, sha256: &str) -> PathBuf {
    folder.join(sha256).with_extension(EXTENSION)
}

fn write(folder: &Path, sha256: &str, mut contents: impl Read) -> io::Result<()> {
    cache::make_private(folder)?;
    let mut draft = cache::draft(folder, EXTENSION)?;
    io::copy(&mut contents, &mut draft)?;
    draft.persist(entry(folder, sha256))?;
    cache::prune(folder, EXTENSION, cache::MAX_BYTES)
}
