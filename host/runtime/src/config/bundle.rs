//! A pipeline file with all that it needs, ready to run on another machine.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use toml::de::{DeTable, DeValue};

use super::document::{Document, expand};
use super::file::File;
use super::{Variables, text};
use crate::invalid;

/// A pipeline's text, with its variables filled in, and the plugins and files that it names.
#[derive(Clone)]
#[non_exhaustive]
pub struct Bundle {
    /// The pipeline's name.
    pub name: String,
    /// Its lines are those of the file.
    pub text: String,
    /// By their paths, as the text writes them.
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Bundle {
    /// The most that its files may hold together.
    pub const MAX_BYTES: usize = 64 << 20;

    /// Reads a pipeline file with this process's environment, and the files that it names, wherever they are.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text = text::read(path).map_err(crate::Invalid)?;
        let folder = text::folder_of(path);
        Self::gather(path, &text, Variables::Environment, |name| fs::File::open(folder.join(name)))
    }

    /// Reads the pipeline file called `file` in `folder`, for an author who may see nothing but that folder.
    ///
    /// `${VAR}` is refused, and so is any path that leads outside. `opening` is told of each path before it is tried.
    pub fn read_inside(folder: &Path, file: &Path, mut opening: impl FnMut(PathBuf)) -> anyhow::Result<Self> {
        let mut open = |name: &Path| {
            opening(folder.join(name));
            open_inside(folder, name)
        };
        let bytes = open(file).and_then(|file| read_up_to(file, text::MAX_BYTES)).map_err(|error| error.to_string());
        let text = bytes.and_then(|bytes| text::decode(&bytes));
        let text = text.map_err(|why| invalid!("cannot read {}: {why}", text::label(file)))?;
        Self::gather(file, &text, Variables::Refused, open)
    }

    fn gather(
        path: &Path,
        text: &str,
        variables: Variables,
        mut open: impl FnMut(&Path) -> io::Result<fs::File>,
    ) -> anyhow::Result<Self> {
        let label = text::label(path);
        let (document, file) = Document::parse::<File>(&label, text, variables)?;
        let (mut files, mut room) = (BTreeMap::new(), Self::MAX_BYTES);
        for (key, name) in paths(&file) {
            if files.contains_key(&name) {
                continue;
            }
            let bytes = open(name.as_ref()).and_then(|file| read_up_to(file, room));
            let bytes = bytes
                .map_err(|why| document.error(&key, format!("cannot read {}: {why}", text::label(name.as_ref()))))?;
            room = room.checked_sub(bytes.len()).ok_or_else(|| {
                document.error(&key, format!("a pipeline's files may hold {} MiB together", Self::MAX_BYTES >> 20))
            })?;
            files.insert(name, bytes);
        }
        let name = file.name.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into());
        Ok(Self { name: name.trim().into(), text: fill_in(text, variables)?, files })
    }
}

/// The key and the path of every plugin, and of every file that one is handed.
fn paths(file: &File) -> Vec<(String, String)> {
    let transforms = file.transform.iter().enumerate().map(|(index, plugin)| (format!("transform[{index}]"), plugin));
    let provider = file.source.provider.iter().map(|plugin| ("source.provider".to_owned(), plugin));
    let mut paths = Vec::new();
    for (key, plugin) in transforms.chain(provider) {
        paths.extend(plugin.plugin.iter().map(|path| (format!("{key}.plugin"), path)));
        paths.extend(plugin.files.iter().map(|(name, path)| (format!("{key}.files.{name}"), path)));
    }
    paths.into_iter().map(|(key, path)| (key, path.to_string_lossy().trim().to_owned())).collect()
}

/// Reads one byte more than `limit`, if there is one.
fn read_up_to(file: fs::File, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The error is the same for a missing file and a forbidden one, so that it tells nothing of what is outside.
fn open_inside(folder: &Path, name: &Path) -> io::Result<fs::File> {
    let open = || {
        let folder = folder.canonicalize().ok()?;
        let target = folder.join(name).canonicalize().ok()?;
        let mut handle = rustix::fs::open(&folder, OFlags::CLOEXEC, Mode::empty()).ok()?;
        // The path had no links just now. Following none keeps it inside, whatever has changed since.
        for part in target.strip_prefix(&folder).ok()? {
            let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            handle = rustix::fs::openat(&handle, part, flags, Mode::empty()).ok()?;
        }
        Some(fs::File::from(handle)).filter(|file| file.metadata().is_ok_and(|metadata| metadata.is_file()))
    };
    open().ok_or_else(|| io::Error::other("it is not a readable file inside the tenant's folder"))
}

/// Rewrites only the strings that hold variables, so that a server's errors have the lines of the author's file.
fn fill_in(text: &str, variables: Variables) -> anyhow::Result<String> {
    let mut strings = Vec::new();
    for (_, value) in DeTable::parse(text)?.get_ref().iter() {
        find_variables(value.span(), value.get_ref(), &mut strings);
    }
    strings.sort_by_key(|(span, _)| span.start);
    let (mut filled, mut done) = (String::new(), 0);
    for (span, string) in strings {
        let value = serde_json::to_string(&expand(&string, variables).map_err(crate::Invalid)?)?;
        // JSON's escapes are TOML's, but for this one. A string of several lines keeps their number.
        let (value, breaks) =
            (value.replace('\x7f', r"\u007f"), "\\\n".repeat(text[span.clone()].matches('\n').count()));
        filled += &text[done..span.start];
        filled += &if breaks.is_empty() { value } else { format!("\"\"{}{breaks}\"\"\"", &value[..value.len() - 1]) };
        done = span.end;
    }
    Ok(filled + &text[done..])
}

fn find_variables(span: Range<usize>, value: &DeValue<'_>, found: &mut Vec<(Range<usize>, String)>) {
    match value {
        DeValue::String(text) if text.contains("${") => found.push((span, text.to_string())),
        DeValue::Table(table) => table.iter().for_each(|(_, item)| find_variables(item.span(), item.get_ref(), found)),
        DeValue::Array(items) => items.iter().for_each(|item| find_variables(item.span(), item.get_ref(), found)),
        _ => {}
    }
}
