//! A pipeline file with all that it needs, ready to run on another machine.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use toml::de::{DeTable, DeValue};

use super::document::{Document, expand};
use super::file::{Encoding, File, SchemaChoice};
use super::load::format_of;
use super::secrets::SecretSource;
use super::spelling::quote;
use super::{PluginSpec, Variables, oci, rewrite, shape, text};
use crate::{Invalid, invalid};

const MAX_FILES: usize = 4096;
const MAX_PATH_BYTES: usize = 1024;

/// A pipeline's text, with its variables filled in and its secrets not, and the plugins, schemas and other files that it names.
#[derive(Clone)]
#[non_exhaustive]
pub struct Bundle<F = Vec<u8>> {
    /// The pipeline's name.
    pub name: String,
    /// The pipeline's text, whose lines are those of its file.
    pub text: String,
    /// The contents of each file, by its path as the text writes it.
    pub files: BTreeMap<String, F>,
}

impl Bundle {
    /// The most that one of its files may hold, and all of them together in [`read_inside`](Self::read_inside).
    pub const MAX_BYTES: usize = 64 << 20;
    /// The most that its files may hold together on a server, which takes them one by one.
    pub const MAX_UPLOADED_BYTES: usize = 512 << 20;
    /// The most that its text may hold.
    pub const MAX_TEXT_BYTES: usize = text::MAX_BYTES;

    /// Reads a pipeline file with this process's environment, and the files that it names, wherever they are.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text = text::read(path).map_err(Invalid)?;
        let folder = text::folder_of(path);
        let open = |name: &Path| fs::File::open(folder.join(name));
        Self::gather(path, &text, Variables::Environment, Self::MAX_UPLOADED_BYTES, open, read_all)
    }

    /// Reads the pipeline file called `file` in `folder`, for an author who may see nothing but that folder.
    ///
    /// `${VAR}` is refused, and so is any path that leads outside. `opening` is told of each path before it is tried.
    pub fn read_inside(folder: &Path, file: &Path, opening: impl FnMut(PathBuf)) -> anyhow::Result<Self> {
        Self::copy_inside(folder, file, Self::MAX_BYTES, opening, read_all)
    }

    /// Like [`read_inside`](Self::read_inside), and holds no file in memory: `keep` reads each, and says where it is.
    pub fn copy_inside<F>(
        folder: &Path,
        file: &Path,
        max_bytes: usize,
        mut opening: impl FnMut(PathBuf),
        keep: impl FnMut(&mut dyn Read) -> io::Result<F>,
    ) -> anyhow::Result<Bundle<F>> {
        let mut open = |name: &Path| {
            opening(folder.join(name));
            open_inside(folder, name)
        };
        let bytes = open(file).and_then(|file| read_all(&mut file.take(text::MAX_BYTES as u64 + 1)));
        let text = bytes.map_err(|error| error.to_string()).and_then(|bytes| text::decode(&bytes));
        let text = text.and_then(|text| shape::check(&text).map(|()| text));
        let text = text.map_err(|why| invalid!("cannot read {}: {why}", text::label(file)))?;
        Self::gather(file, &text, Variables::Refused, max_bytes, open, keep)
    }

    /// Refuses a pipeline's file with this path, if it makes `count` files and that or the path is over its limit.
    pub fn check_file(path: &str, count: usize) -> Result<(), Invalid> {
        if count > MAX_FILES {
            Err(Invalid(format!("a pipeline may have {MAX_FILES} files: join some")))
        } else if path.len() > MAX_PATH_BYTES {
            Err(Invalid(format!("a file's path may have {MAX_PATH_BYTES} bytes: shorten {}", quote(path))))
        } else {
            Ok(())
        }
    }

    fn gather<F>(
        path: &Path,
        text: &str,
        variables: Variables,
        max_bytes: usize,
        mut open: impl FnMut(&Path) -> io::Result<fs::File>,
        mut keep: impl FnMut(&mut dyn Read) -> io::Result<F>,
    ) -> anyhow::Result<Bundle<F>> {
        let label = text::label(path);
        let (document, file) =
            Document::parse_with_secrets::<File>(&label, text, variables, Some(SecretSource::Later))?;
        let name = file.name.clone().unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into());
        let paths = paths(&file).map_err(|(key, why)| document.error(&key, why))?;
        let text = fill_in(text, variables)?;
        let mut files = BTreeMap::new();
        let mut room = max_bytes;
        for (key, name) in paths {
            // One byte past the limit shows that there are more.
            let most = room.min(Self::MAX_BYTES) as u64 + 1;
            let kept = open(name.as_ref()).and_then(|file| {
                let mut file = file.take(most);
                Ok((keep(&mut file)?, (most - file.limit()) as usize))
            });
            let (kept, bytes) =
                kept.map_err(|why| document.error(&key, format!("cannot read {}: {why}", text::label(name.as_ref()))))?;
            room = room.checked_sub(bytes).ok_or_else(|| {
                document.error(&key, format!("a pipeline's files may hold {} MiB together", max_bytes >> 20))
            })?;
            if bytes > Self::MAX_BYTES {
                return Err(document.error(&key, format!("a plugin or a file may hold {} MiB", Self::MAX_BYTES >> 20)));
            }
            files.insert(name, kept);
        }
        Ok(Bundle { name: name.trim().into(), text, files })
    }
}

/// The path of every file that a server needs, each once. A path or an error follows its key.
fn paths(file: &File) -> Result<Vec<(String, String)>, (String, String)> {
    let mut paths = Vec::new();
    let mut seen = BTreeSet::new();
    for (key, path) in plugin_paths(file)?.into_iter().chain(schema_paths(file)?) {
        if !seen.insert(path.clone()) {
            continue;
        }
        if let Err(why) =
            Bundle::check_file(&path, seen.len()).map_err(|why| why.0).and(oci::require_file(path.as_ref()))
        {
            return Err((key, why));
        }
        paths.push((key, path));
    }
    Ok(paths)
}

/// The paths of the plugins that are files, and of the files that any plugin is handed.
fn plugin_paths(file: &File) -> Result<Vec<(String, String)>, (String, String)> {
    let transforms = file.transform.iter().enumerate().map(|(index, plugin)| (format!("transform[{index}]"), plugin));
    let provider = file.source.provider.iter().map(|plugin| ("source.provider".to_owned(), plugin));
    let text = |path: &Path| path.to_string_lossy().trim().to_owned();
    let mut paths = Vec::new();
    for (key, plugin) in transforms.chain(provider) {
        if let Some(path) = &plugin.plugin {
            let key = format!("{key}.plugin");
            if PluginSpec::named(path).map_err(|why| (key.clone(), why))?.is_file() {
                paths.push((key, text(path)));
            }
        }
        paths.extend(plugin.files.iter().map(|(name, path)| (format!("{key}.files.{name}"), text(path))));
    }
    Ok(paths)
}

fn schema_paths(file: &File) -> Result<Vec<(String, String)>, (String, String)> {
    let mut paths = Vec::new();
    for (index, sink) in file.sink.iter().enumerate() {
        for (part, encoding) in sink.encode.iter().flat_map(|encode| encode.parts()) {
            if let Some(SchemaChoice::File(path)) = encoding.as_ref().and_then(Encoding::choice) {
                let key = format!("sink[{index}].encode.{part}");
                format_of(path).map_err(|why| (key.clone(), why))?;
                paths.push((key, path.into()));
            }
        }
    }
    Ok(paths)
}

fn read_all(file: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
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
    let filled = strings.into_iter().map(|(span, string)| {
        let value = expand(&string, variables, true).map_err(Invalid)?;
        Ok((span.clone(), rewrite::string_in_place_of(&text[span], &value)))
    });
    Ok(rewrite::replace_spans(text, filled.collect::<anyhow::Result<_>>()?))
}

fn find_variables(span: Range<usize>, value: &DeValue<'_>, found: &mut Vec<(Range<usize>, String)>) {
    match value {
        DeValue::String(text) if text.contains("${") => found.push((span, text.to_string())),
        DeValue::Table(table) => table.iter().for_each(|(_, item)| find_variables(item.span(), item.get_ref(), found)),
        DeValue::Array(items) => items.iter().for_each(|item| find_variables(item.span(), item.get_ref(), found)),
        _ => {}
    }
}
