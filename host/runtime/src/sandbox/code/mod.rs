//! A plugin's native code, on its way from the compiler or the cache to wasmtime. All `unsafe` of the sandbox is here.

mod allocator;
mod turn;

use std::io::{self, Read, Write};
use std::path::Path;

use object::ReadCache;
use tempfile::NamedTempFile;
use wasmtime::Engine;
use wasmtime::component::Component;

pub use self::allocator::tune_allocator;
pub use self::turn::Turn;
use super::description::CodeDescription;

/// Longer code goes to a file, which is mapped. It then takes memory only for the parts that run.
const CHUNK_BYTES: u64 = 4 << 20;

pub(super) enum Code {
    Memory(Vec<u8>),
    /// Nothing else knows of this file, so it never changes.
    File(NamedTempFile),
}

pub(super) struct Loaded {
    pub(super) component: Component,
    pub(super) description: CodeDescription,
}

impl Code {
    /// Reads all of `source`. `file` is asked for a private file if the code is long, and may have none to give.
    pub(super) fn read(mut source: impl Read, file: impl FnOnce() -> Option<NamedTempFile>) -> io::Result<Self> {
        let mut chunk = Vec::new();
        let is_long = source.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? as u64 == CHUNK_BYTES;
        let Some(mut file) = is_long.then(file).flatten() else {
            return Self::in_memory(chunk.as_slice().chain(source));
        };
        let mut written = 0;
        while !chunk.is_empty() {
            if file.write_all(&chunk).is_err() {
                return Self::in_memory(file.reopen()?.take(written).chain(&*chunk).chain(source));
            }
            written += chunk.len() as u64;
            chunk.clear();
            source.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)?;
        }
        Ok(Self::File(file))
    }

    pub(super) fn copy_to(&self, target: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Memory(code) => target.write_all(code),
            Self::File(file) => io::copy(&mut file.reopen()?, target).map(drop),
        }
    }

    /// Returns `None` if the code is of another version or configuration of wasmtime.
    pub(super) fn load(&self, engine: &Engine, max_description_bytes: u64) -> anyhow::Result<Option<Loaded>> {
        let reader;
        let encoded = match self {
            Self::Memory(code) => CodeDescription::find(code.as_slice(), max_description_bytes)?,
            Self::File(file) => {
                reader = ReadCache::new(file.reopen()?);
                CodeDescription::find(&reader, max_description_bytes)?
            }
        };
        let _turn = encoded.and_then(|encoded| Turn::wait(0, encoded.len() as u64));
        let description = encoded.and_then(CodeDescription::decode);
        let component = match self {
            Self::Memory(code) => load(engine, code),
            // A file system that is mounted `noexec` refuses the mapping.
            Self::File(file) => map(engine, file.path()).or_else(|| load(engine, &std::fs::read(file.path()).ok()?)),
        };
        Ok(component.zip(description).map(|(component, description)| Loaded { component, description }))
    }

    fn in_memory(mut source: impl Read) -> io::Result<Self> {
        let mut code = Vec::new();
        source.read_to_end(&mut code)?;
        Ok(Self::Memory(code))
    }
}

#[expect(unsafe_code, reason = "wasmtime cannot check native code")]
fn load(engine: &Engine, code: &[u8]) -> Option<Component> {
    // SAFETY: `code` is what `Component::serialize` gave: it comes from our own child process, or from a file that only
    // this user can write and whose checksum holds.
    // wasmtime itself refuses the code of another version or configuration.
    unsafe { Component::deserialize(engine, code) }.ok()
}

#[expect(unsafe_code, reason = "wasmtime cannot check native code")]
fn map(engine: &Engine, path: &Path) -> Option<Component> {
    // SAFETY: the code is as trusted as in `load`. Its file is in a folder that only this user can write, and is never
    // written again.
    unsafe { Component::deserialize_file(engine, path) }.ok()
}
