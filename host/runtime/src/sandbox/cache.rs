//! Keeps compiled plugins in a private folder. Whatever is wrong with the folder or an entry only costs a compile.
//!
//! An entry is native code that the host will run, so the folder and the entry must be this user's and writable by
//! nobody else. An entry holds [`MAGIC`], the SHA-256 of its name and code, and the code.

use std::fs::{self, DirBuilder, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use wasmtime::Engine;

use super::Compiler;
use super::code::{Code, Loaded};
use super::plugin::damaged;

const MAGIC: &[u8] = b"spout-compiled 1\n";
const EXTENSION: &str = "compiled";

/// Past this size, the entries that were used longest ago are removed.
pub(super) const MAX_BYTES: u64 = 1 << 30;

/// The component in `wasm`, whose SHA-256 is `sha256`, from the cache if it is there.
pub(super) fn compile(
    engine: &Engine,
    wasm: impl Read + Send,
    sha256: &str,
    child: Option<&Compiler>,
) -> anyhow::Result<Loaded> {
    match Cache::find() {
        Some(cache) => cache.compile(engine, wasm, sha256, child),
        None => Ok(compile_anew(engine, wasm, child, None)?.0),
    }
}

/// Where compiled plugins are kept, unless the environment names no place.
pub(crate) fn cache_folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let base = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("SPOUT_CACHE").or_else(|| Some(base()?.join("spout")))
}

fn compile_anew(
    engine: &Engine,
    mut wasm: impl Read + Send,
    child: Option<&Compiler>,
    cache: Option<&Cache>,
) -> anyhow::Result<(Loaded, Code)> {
    let code = match child {
        Some(child) => child.run(wasm, || cache?.draft().ok())?,
        None => {
            let mut bytes = Vec::new();
            wasm.read_to_end(&mut bytes)?;
            Code::Memory(engine.precompile_component(&bytes).map_err(|error| damaged(&error.root_cause().to_string()))?)
        }
    };
    Ok((load(engine, &code, child)?.context("the compiler is of another version of Spout")?, code))
}

fn load(engine: &Engine, code: &Code, child: Option<&Compiler>) -> anyhow::Result<Option<Loaded>> {
    code.load(engine, child.map_or(u64::MAX, |child| child.description))
}

struct Cache(PathBuf);

impl Cache {
    fn find() -> Option<Self> {
        let folder = cache_folder()?;
        match Self::open(&folder) {
            Ok(cache) => Some(cache),
            Err(error) => {
                tracing::warn!("cannot keep compiled plugins in {folder:?} (`SPOUT_CACHE`): {error}");
                None
            }
        }
    }

    fn open(folder: &Path) -> io::Result<Self> {
        make_private(folder)?;
        Ok(Self(folder.to_owned()))
    }

    fn compile(
        &self,
        engine: &Engine,
        wasm: impl Read + Send,
        sha256: &str,
        child: Option<&Compiler>,
    ) -> anyhow::Result<Loaded> {
        let mut compiler = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compiler);
        let name = format!("{sha256}-{:016x}.{EXTENSION}", compiler.finish());
        if let Some(code) = self.read(&name)
            && let Some(loaded) = load(engine, &code, child)?
        {
            return Ok(loaded);
        }
        let (loaded, code) = compile_anew(engine, wasm, child, Some(self))?;
        if let Err(error) = self.write(&name, &code).and_then(|()| self.prune(MAX_BYTES)) {
            tracing::warn!("cannot keep compiled plugins in {:?}: {error}", self.0);
        }
        Ok(loaded)
    }

    fn read(&self, name: &str) -> Option<Code> {
        let mut file = File::open(self.0.join(name)).ok()?;
        file.metadata().ok().filter(is_private)?;
        let mut head = [0; MAGIC.len() + 32];
        let code = file.read_exact(&mut head).and_then(|()| Code::read(&file, || self.draft().ok())).ok()?;
        // The time marks the entry as in use. A read-only cache is still a good one.
        file.set_modified(SystemTime::now()).ok();
        (head.strip_prefix(MAGIC)? == checksum(name, &code).ok()?).then_some(code)
    }

    fn write(&self, name: &str, code: &Code) -> io::Result<()> {
        let mut file = self.draft()?;
        file.write_all(&[MAGIC, &checksum(name, code)?].concat())?;
        code.copy_to(&mut file)?;
        file.persist(self.0.join(name))?;
        Ok(())
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        draft(&self.0, EXTENSION)
    }

    fn prune(&self, max_bytes: u64) -> io::Result<()> {
        prune(&self.0, EXTENSION, max_bytes)
    }
}

pub(super) fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    if !is_private(&folder.metadata()?) {
        return Err(io::Error::other("the folder must be this user's, and writable by nobody else"));
    }
    Ok(())
}

/// A temporary file. It has the extension of an entry, so that pruning also finds a file that a killed process left half written.
pub(super) fn draft(folder: &Path, extension: &str) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().suffix(&format!(".{extension}")).tempfile_in(folder)
}

pub(super) fn prune(folder: &Path, extension: &str, max_bytes: u64) -> io::Result<()> {
    let mut entries: Vec<_> = fs::read_dir(folder)?
        .filter_map(|entry| {
            let path = entry.ok()?.path();
            let metadata = path.metadata().ok().filter(|_| path.extension() == Some(extension.as_ref()))?;
            Some((metadata.modified().ok()?, metadata.len(), path))
        })
        .collect();
    entries.sort();
    let mut kept = 0;
    for (_, bytes, path) in entries.iter().rev() {
        kept += bytes;
        if kept > max_bytes {
            // Another process may have pruned it first.
            fs::remove_file(path).ok();
        }
    }
    Ok(())
}

fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

fn checksum(name: &str, code: &Code) -> io::Result<[u8; 32]> {
    let mut hash = Sha256::new_with_prefix(name);
    code.copy_to(&mut hash)?;
    Ok(hash.finalize().into())
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;
    use std::time::Duration;

    use super::*;

    fn cache_with(names: &[&str]) -> (tempfile::TempDir, Cache) {
        let parent = tempfile::tempdir().unwrap();
        let cache = Cache::open(&parent.path().join("a/b")).unwrap();
        for (age, name) in (0..).zip(names) {
            cache.write(name, &Code::Memory(b"code".into())).unwrap();
            let used = SystemTime::UNIX_EPOCH + Duration::from_secs(age);
            File::open(cache.0.join(name)).unwrap().set_modified(used).unwrap();
        }
        (parent, cache)
    }

    #[test]
    fn a_plugin_is_compiled_only_when_its_entry_is_missing_or_damaged() {
        let ((_parent, cache), engine) = (cache_with(&[]), Engine::default());
        let is_cached = || cache.compile(&engine, &b"would not compile"[..], "hash", None).is_ok();
        let compile = || cache.compile(&engine, &b"\0asm\x0d\0\x01\0"[..], "hash", None).unwrap();
        for _ in 0..2 {
            assert!(!is_cached());
            compile();
            assert!(is_cached());
            fs::write(fs::read_dir(&cache.0).unwrap().next().unwrap().unwrap().path(), "damaged").unwrap();
        }
        fs::remove_dir_all(&cache.0).unwrap();
        compile();
    }

    #[test]
    fn a_damaged_or_renamed_entry_is_not_used() {
        let (_parent, cache) = cache_with(&["a"]);
        assert!(matches!(cache.read("a"), Some(Code::Memory(code)) if code == b"code"));
        let entry = fs::read(cache.0.join("a")).unwrap();
        fs::copy(cache.0.join("a"), cache.0.join("b")).unwrap();
        assert!(cache.read("b").is_none());
        for place in 0..entry.len() {
            let mut flipped = entry.clone();
            flipped[place] ^= 1;
            for damaged in [&flipped, &entry[..place]] {
                fs::write(cache.0.join("a"), damaged).unwrap();
                assert!(cache.read("a").is_none());
            }
        }
    }

    #[test]
    fn long_code_comes_back_whole_in_a_file_of_its_own() {
        let ((_parent, cache), mut read) = (cache_with(&[]), Vec::new());
        let long: Vec<u8> = (0..=250).cycle().take(9 << 20).collect();
        cache.write("a", &Code::Memory(long.clone())).unwrap();
        let code = cache.read("a").unwrap();
        fs::write(cache.0.join("a"), "damaged").unwrap();
        code.copy_to(&mut read).unwrap();
        assert!(matches!(code, Code::File(_)) && read == long);
    }

    #[test]
    fn what_others_can_write_is_not_used() {
        let (_parent, cache) = cache_with(&["a"]);
        fs::set_permissions(cache.0.join("a"), Permissions::from_mode(0o602)).unwrap();
        assert!(cache.read("a").is_none());
        fs::set_permissions(&cache.0, Permissions::from_mode(0o770)).unwrap();
        assert!(Cache::open(&cache.0).is_err());
    }

    #[test]
    fn pruning_removes_the_entry_used_longest_ago_and_no_other_file() {
        let names = ["notes.txt", "a.compiled", "b.compiled", "c.compiled"];
        let (_parent, cache) = cache_with(&names);
        cache.read("a.compiled").unwrap();
        cache.prune(2 * cache.0.join("a.compiled").metadata().unwrap().len()).unwrap();
        assert_eq!(names.map(|name| cache.0.join(name).exists()), [true, true, false, true]);
    }
}
