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
use wasmtime::Engine;
use wasmtime::component::Component;

use super::Compiler;
use super::plugin::damaged;

const MAGIC: &[u8] = b"spout-compiled 1\n";
const EXTENSION: &str = "compiled";

/// Past this size, the entries that were used longest ago are removed.
const MAX_BYTES: u64 = 1 << 30;

/// The component in `wasm`, whose SHA-256 is `sha256`, from the cache if it is there.
pub(super) fn compile(
    engine: &Engine,
    wasm: &[u8],
    sha256: &str,
    child: Option<&Compiler>,
) -> anyhow::Result<Component> {
    match Cache::find() {
        Some(cache) => cache.compile(engine, wasm, sha256, child),
        None => compile_anew(engine, wasm, child),
    }
}

fn compile_anew(engine: &Engine, wasm: &[u8], child: Option<&Compiler>) -> anyhow::Result<Component> {
    match child {
        Some(child) => load(engine, &child.run(wasm)?).context("the compiler is of another version of Spout"),
        None => Component::from_binary(engine, wasm).map_err(|error| damaged(&error.root_cause().to_string())),
    }
}

#[expect(unsafe_code, reason = "wasmtime cannot check native code")]
fn load(engine: &Engine, code: &[u8]) -> Option<Component> {
    // SAFETY: `code` is what `Component::serialize` gave: it comes from our own child process, or from a file that only
    // this user can write and whose checksum holds.
    // wasmtime itself refuses the code of another version or configuration.
    unsafe { Component::deserialize(engine, code) }.ok()
}

struct Cache(PathBuf);

impl Cache {
    fn find() -> Option<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let base = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        let folder = variable("SPOUT_CACHE").or_else(|| Some(base()?.join("spout")))?;
        Self::open(&folder)
            .inspect_err(|error| tracing::warn!("cannot keep compiled plugins in {folder:?} (`SPOUT_CACHE`): {error}"))
            .ok()
    }

    fn open(folder: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        if !is_private(&folder.metadata()?) {
            return Err(io::Error::other("the folder must be this user's, and writable by nobody else"));
        }
        Ok(Self(folder.to_owned()))
    }

    fn compile(
        &self,
        engine: &Engine,
        wasm: &[u8],
        sha256: &str,
        child: Option<&Compiler>,
    ) -> anyhow::Result<Component> {
        let mut compiler = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compiler);
        let name = format!("{sha256}-{:016x}.{EXTENSION}", compiler.finish());
        if let Some(component) = self.read(&name).and_then(|code| load(engine, &code)) {
            return Ok(component);
        }
        let component = compile_anew(engine, wasm, child)?;
        if let Err(error) = self.write(&name, &component.serialize()?).and_then(|()| self.prune(MAX_BYTES)) {
            tracing::warn!("cannot keep compiled plugins in {:?}: {error}", self.0);
        }
        Ok(component)
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        let mut file = File::open(self.0.join(name)).ok()?;
        file.metadata().ok().filter(is_private)?;
        let (mut head, mut code) = ([0; MAGIC.len() + 32], Vec::new());
        file.read_exact(&mut head).and_then(|()| file.read_to_end(&mut code)).ok()?;
        // The time marks the entry as in use. A read-only cache is still a good one.
        file.set_modified(SystemTime::now()).ok();
        (head.strip_prefix(MAGIC)? == checksum(name, &code)).then_some(code)
    }

    fn write(&self, name: &str, code: &[u8]) -> io::Result<()> {
        // With the extension, pruning also finds a file that a killed process left half written.
        let mut file = tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(&self.0)?;
        [MAGIC, &checksum(name, code), code].iter().try_for_each(|part| file.write_all(part))?;
        file.persist(self.0.join(name))?;
        Ok(())
    }

    fn prune(&self, max_bytes: u64) -> io::Result<()> {
        let mut entries: Vec<_> = fs::read_dir(&self.0)?
            .filter_map(|entry| {
                let path = entry.ok()?.path();
                let metadata = path.metadata().ok().filter(|_| path.extension() == Some(EXTENSION.as_ref()))?;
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
}

fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

fn checksum(name: &str, code: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(name).chain_update(code).finalize().into()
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
            cache.write(name, b"code").unwrap();
            let used = SystemTime::UNIX_EPOCH + Duration::from_secs(age);
            File::open(cache.0.join(name)).unwrap().set_modified(used).unwrap();
        }
        (parent, cache)
    }

    #[test]
    fn a_plugin_is_compiled_only_when_its_entry_is_missing_or_damaged() {
        let ((_parent, cache), engine) = (cache_with(&[]), Engine::default());
        let is_cached = || cache.compile(&engine, b"would not compile", "hash", None).is_ok();
        let compile = || cache.compile(&engine, b"\0asm\x0d\0\x01\0", "hash", None).unwrap();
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
        assert_eq!(cache.read("a").unwrap(), b"code");
        let entry = fs::read(cache.0.join("a")).unwrap();
        fs::copy(cache.0.join("a"), cache.0.join("b")).unwrap();
        assert_eq!(cache.read("b"), None);
        for place in 0..entry.len() {
            let mut flipped = entry.clone();
            flipped[place] ^= 1;
            for damaged in [&flipped, &entry[..place]] {
                fs::write(cache.0.join("a"), damaged).unwrap();
                assert_eq!(cache.read("a"), None);
            }
        }
    }

    #[test]
    fn what_others_can_write_is_not_used() {
        let (_parent, cache) = cache_with(&["a"]);
        fs::set_permissions(cache.0.join("a"), Permissions::from_mode(0o602)).unwrap();
        assert_eq!(cache.read("a"), None);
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
