//! Reading a text file however it was saved.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::model::escape_invisible;

/// A file has room for a start and an end offset for each of 100,000 partitions.
pub(super) const MAX_BYTES: usize = 4 << 20;

pub(crate) fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())
        .and_then(|_| decode(&bytes))
        .map_err(|why| format!("cannot read {}: {why}", label(path)))
}

/// Decodes UTF-8, UTF-16 or, failing those, Windows-1252, and ends every line with `\n`.
pub(super) fn decode(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() > MAX_BYTES {
        return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20));
    }
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or_else(|| match bytes {
        [_, 0, ..] => (UTF_16LE, 0),
        [0, ..] => (UTF_16BE, 0),
        _ if str::from_utf8(bytes).is_ok() => (UTF_8, 0),
        _ => (WINDOWS_1252, 0),
    });
    let (text, damaged) = encoding.decode_without_bom_handling(&bytes[mark..]);
    if damaged || text.contains('\0') {
        return Err("it is not text; save it as UTF-8".into());
    }
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    Ok(text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n"))
}

/// How messages name a file.
pub(super) fn label(path: &Path) -> String {
    escape_invisible(&path.to_string_lossy())
}

/// The folder that the paths inside a file are relative to.
pub(super) fn folder_of(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    path.parent().map(Into::into).unwrap_or_default()
}
