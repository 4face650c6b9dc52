//! A compiled plugin.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use bytesize::ByteSize;
use sha2::{Digest, Sha256};
use wasmtime::component::InstancePre;

use super::cache;
use super::cell::State;
use super::engine::Engine;
use crate::invalid;
use crate::transform::printable;

const MAX_BYTES: usize = 256 << 20;

const HOW_TO_BUILD: &str = "A plugin is a WebAssembly component of the package spout:plugin@1.0.0. In Rust, use \
    spouthost-sdk in a `cdylib`, and build it with `cargo build --release --target wasm32-wasip2`";

/// A compiled component whose imports are resolved. It is cheap to clone, and runs nothing until it is instantiated.
#[derive(Clone)]
pub struct Plugin {
    pub(super) engine: &'static Engine,
    pub(super) linked: InstancePre<State>,
    sha256: String,
}

impl Plugin {
    /// Compiles the bytes of a `.wasm` file of at most 256 MiB, or finds them in the cache of compiled code.
    pub fn compile(wasm: &[u8]) -> anyhow::Result<Self> {
        match wasm {
            _ if wasm.len() > MAX_BYTES => return Err(invalid!("it is over {}", ByteSize(MAX_BYTES as u64))),
            [0, b'a', b's', b'm', _, _, 1, 0, ..] => {}
            [0, b'a', b's', b'm', _, _, 0, 0, ..] => {
                return Err(invalid!("it is a core WebAssembly module, not a component. {HOW_TO_BUILD}"));
            }
            _ => return Err(invalid!("it is not a WebAssembly component. {HOW_TO_BUILD}")),
        }
        let engine = Engine::shared()?;
        let sha256 = format!("{:x}", Sha256::digest(wasm));
        let component = cache::compile(&engine.wasmtime, wasm, &sha256).map_err(|error| {
            let cause = printable(&error.root_cause().to_string());
            invalid!("it is damaged, or uses a feature that Spout lacks ({cause}). {HOW_TO_BUILD}")
        })?;
        Ok(Self { engine, linked: engine.link(&component)?, sha256 })
    }

    /// Reads a `.wasm` file and compiles it.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Self::compile(&read_file(path, MAX_BYTES)?)
    }

    /// The SHA-256 of its file, in hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }

    /// Checks that it exports `interface` of Spout's package, as a plugin of `world` does.
    pub(super) fn require(&self, interface: &str, world: &str) -> anyhow::Result<()> {
        let (wanted, component) = (format!("spout:plugin/{interface}@1.0.0"), self.linked.component());
        if component.get_export_index(None, wanted.as_str()).is_some() {
            return Ok(());
        }
        let kind = component.component_type();
        let exports: Vec<_> = kind.exports(&self.engine.wasmtime).map(|(name, _)| format!("`{name}`")).collect();
        let exports = if exports.is_empty() { "nothing".to_owned() } else { printable(&exports.join(", ")) };
        Err(invalid!(
            "it is of another world or version: a {world} exports `{wanted}`, and this exports {exports}. {HOW_TO_BUILD}"
        ))
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Plugin").field(&self.sha256).finish()
    }
}

/// Reads a file, and stops early at one that is too large or has no end.
pub(super) fn read_file(path: &Path, max_bytes: usize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take((max_bytes as u64).saturating_add(1)).read_to_end(&mut bytes))
        .map_err(|error| invalid!("cannot read {path:?}: {error}"))?;
    if bytes.len() > max_bytes {
        return Err(invalid!("{path:?} is over the limit of {}", ByteSize(max_bytes as u64)));
    }
    Ok(bytes)
}
