//! Bytes that wait on the disk, so that neither their size nor their number costs memory.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use anyhow::Context;
use tempfile::SpooledTempFile;

/// A spool of up to this size stays in memory.
const SMALL_BYTES: usize = 16 << 10;

/// A spool's file has no name, so nothing is left of it however the process ends.
pub(crate) struct Spool {
    file: SpooledTempFile,
    size: u64,
    place: &'static str,
}

impl Spool {
    pub(crate) fn in_state_folder(folder: &Path) -> Self {
        Self { file: SpooledTempFile::new_in(SMALL_BYTES, folder), size: 0, place: "the server's state folder" }
    }

    /// The whole spool stays in memory if there is no temporary folder to write to, as in many containers.
    pub(crate) fn in_temporary_folder() -> Self {
        let in_memory = if tempfile::tempfile().is_ok() { SMALL_BYTES } else { usize::MAX };
        Self { file: SpooledTempFile::new(in_memory), size: 0, place: "the temporary folder (`TMPDIR`)" }
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// Adds `bytes` at the end, and returns where they are.
    pub(crate) fn append(&mut self, bytes: &[u8]) -> anyhow::Result<Range<u64>> {
        self.append_all(bytes)
    }

    /// Adds all of `contents` at the end, and returns where it is.
    pub(crate) fn append_all(&mut self, mut contents: impl Read) -> anyhow::Result<Range<u64>> {
        let start = self.size;
        let written = self.file.seek(SeekFrom::Start(start)).and_then(|_| io::copy(&mut contents, &mut self.file));
        self.size += written.with_context(|| format!("cannot write to {}", self.place))?;
        Ok(start..self.size)
    }

    pub(crate) fn part(&mut self, range: Range<u64>) -> io::Result<impl Read> {
        self.file.seek(SeekFrom::Start(range.start))?;
        Ok((&mut self.file).take(range.end - range.start))
    }

    pub(crate) fn whole(&mut self) -> io::Result<impl Read + Seek + Send> {
        self.file.rewind()?;
        Ok(&mut self.file)
    }
}
