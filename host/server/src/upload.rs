//! A pipeline's text and files, from their arrival until they are stored or refused.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use spouthost::config::Bundle;
use spouthost::invalid;

use crate::spool::Spool;

/// Base64 is decoded this much at a time, which is a whole number of its groups.
const CHUNK_BYTES: usize = 64 << 10;

pub(crate) struct Upload {
    spool: Spool,
    text: Range<u64>,
    /// Where each file is in the spool, by the path that the text writes.
    files: BTreeMap<String, Range<u64>>,
}

impl Upload {
    /// An empty upload, which keeps what it is given in `spool`.
    pub(crate) fn new(spool: Spool) -> Self {
        Self { spool, text: 0..0, files: BTreeMap::new() }
    }

    /// The bundle's files are in `spool`.
    pub(crate) fn from_bundle(bundle: Bundle<Range<u64>>, mut spool: Spool) -> anyhow::Result<Self> {
        Ok(Self { text: spool.append(bundle.text.as_bytes())?, files: bundle.files, spool })
    }

    pub(crate) fn text_bytes(&self) -> usize {
        (self.text.end - self.text.start) as usize
    }

    pub(crate) fn text(&mut self) -> io::Result<String> {
        io::read_to_string(self.spool.part(self.text.clone())?)
    }

    pub(crate) fn file_bytes(&self, path: &str) -> Option<u64> {
        self.files.get(path).map(|range| range.end - range.start)
    }

    pub(crate) fn file(&mut self, path: &str) -> io::Result<impl Read> {
        self.spool.part(self.files.get(path).ok_or(io::ErrorKind::NotFound)?.clone())
    }

    pub(crate) fn set_text(&mut self, text: &str) -> anyhow::Result<()> {
        if text.len() > Bundle::MAX_TEXT_BYTES {
            let most = Bundle::MAX_TEXT_BYTES >> 20;
            return Err(invalid!("the pipeline's text is larger than {most} MiB: give large settings in `files`"));
        }
        self.text = self.spool.append(text.as_bytes())?;
        Ok(())
    }

    /// Adds a file that the server had already.
    pub(crate) fn add_stored(&mut self, path: String, file: File) -> anyhow::Result<()> {
        check_total(self.spool.size() + file.metadata()?.len())?;
        self.files.insert(path, self.spool.append_all(file)?);
        Ok(())
    }

    pub(crate) fn add_file(&mut self, path: String, base64: &str) -> anyhow::Result<()> {
        let start = self.spool.size();
        for chunk in base64.as_bytes().chunks(CHUNK_BYTES) {
            let bytes = BASE64_STANDARD.decode(chunk).map_err(|_| invalid!("the file {path:?} is not in Base64"))?;
            self.spool.append(&bytes)?;
        }
        self.files.insert(path, start..self.spool.size());
        Ok(())
    }
}

/// Refuses a pipeline whose plugins and files, uploaded or pulled, come to so many bytes.
pub(crate) fn check_total(bytes: u64) -> anyhow::Result<()> {
    if bytes > Bundle::MAX_UPLOADED_BYTES as u64 {
        return Err(invalid!("a pipeline's files may hold {} MiB together", Bundle::MAX_UPLOADED_BYTES >> 20));
    }
    Ok(())
}
