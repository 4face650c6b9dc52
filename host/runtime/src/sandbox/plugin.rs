//! A compiled plugin.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Weak};

use bytesize::ByteSize;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmtime::component::InstancePre;

use super::code::Loaded;
use super::description::CodeDescription;
use super::engine::Engine;
use super::store::StoreData;
use super::{Compiler, PluginSpec, builtin_wasm, cache, pulled};
use crate::config::OciReference;
use crate::invalid;
use crate::model::printable;

pub(super) const MAX_BYTES: usize = 256 << 20;

const HOW_TO_BUILD: &str = "A plugin is a WebAssembly component of the package spout:plugin@1.0.0. In Rust, use \
    spouthost-sdk in a `cdylib`, and build it with `cargo build --release --target wasm32-wasip2`";

/// The code of the plugins that are in use, by SHA-256, so that all who run one share it.
static IN_USE: Mutex<BTreeMap<String, Weak<Linked>>> = Mutex::new(BTreeMap::new());

/// A compiled component whose imports are resolved. It is cheap to clone, and runs nothing until it is instantiated.
#[derive(Clone)]
pub struct Plugin {
    pub(super) engine: &'static Engine,
    linked: Arc<Linked>,
    sha256: String,
    size: u64,
    /// Whether the host may call its `transform-batch`.
    pub(super) may_pack: bool,
}

struct Linked {
    instance: InstancePre<StoreData>,
    description: CodeDescription,
}

impl Plugin {
    /// Compiles the bytes of a `.wasm` file of at most 256 MiB, or finds them in the cache of compiled code.
    pub fn compile(wasm: &[u8]) -> anyhow::Result<Self> {
        Self::find_or_compile(Cursor::new(wasm), None)
    }

    /// Like [`compile`](Self::compile), for a file that is not trusted: a child process does the work, within limits.
    #[doc(hidden)]
    pub fn compile_with(wasm: &[u8], compiler: &Compiler) -> anyhow::Result<Self> {
        Self::compile_from(Cursor::new(wasm), compiler)
    }

    /// Like [`compile_with`](Self::compile_with), and holds no copy of the file, which must not change meanwhile.
    #[doc(hidden)]
    pub fn compile_from(wasm: impl Read + Seek + Send, compiler: &Compiler) -> anyhow::Result<Self> {
        Self::find_or_compile(wasm, Some(compiler))
    }

    fn find_or_compile(mut wasm: impl Read + Seek + Send, child: Option<&Compiler>) -> anyhow::Result<Self> {
        let size = wasm.seek(SeekFrom::End(0))?;
        let mut start = Vec::new();
        wasm.rewind()?;
        wasm.by_ref().take(8).read_to_end(&mut start)?;
        match start[..] {
            _ if size > MAX_BYTES as u64 => return Err(invalid!("it is over {}", ByteSize(MAX_BYTES as u64))),
            [0, b'a', b's', b'm', _, _, 1, 0, ..] => {}
            [0, b'a', b's', b'm', _, _, 0, 0, ..] => {
                return Err(invalid!("it is a core WebAssembly module, not a component. {HOW_TO_BUILD}"));
            }
            _ => return Err(invalid!("it is not a WebAssembly component. {HOW_TO_BUILD}")),
        }
        let engine = Engine::shared()?;
        let mut hash = Sha256::new_with_prefix(start);
        io::copy(&mut wasm, &mut hash)?;
        wasm.rewind()?;
        let sha256 = format!("{:x}", hash.finalize());
        if let Some(linked) = IN_USE.lock().get(&sha256).and_then(Weak::upgrade) {
            return Ok(Self { engine, linked, sha256, size, may_pack: true });
        }
        let Loaded { component, description } = cache::compile(&engine.wasmtime, wasm, &sha256, child)?;
        let linked = Arc::new(Linked { instance: engine.link(&component)?, description });
        let mut in_use = IN_USE.lock();
        in_use.retain(|_, code| code.strong_count() > 0);
        in_use.insert(sha256.clone(), Arc::downgrade(&linked));
        Ok(Self { engine, linked, sha256, size, may_pack: true })
    }

    /// Reads a `.wasm` file, takes `builtin:NAME` from the binary or pulls `oci://HOST/NAME:TAG`, and compiles it.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Self::compile(&read_wasm(path)?)
    }

    /// Like [`read`](Self::read), and has a child process compile it.
    #[doc(hidden)]
    pub fn read_with(path: &Path, compiler: &Compiler) -> anyhow::Result<Self> {
        Self::compile_with(&read_wasm(path)?, compiler)
    }

    /// The same code, to be called only through `transform`, so that a test can compare its two exports.
    #[doc(hidden)]
    pub fn unpacked(&self) -> Self {
        Self { may_pack: false, ..self.clone() }
    }

    /// The SHA-256 of its file, in hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }

    /// The size of its file, in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// How much of its compiled code describes its functions, types and names. That takes some 15 times as much memory.
    pub fn description_bytes(&self) -> u64 {
        self.description().bytes
    }

    pub(super) fn description(&self) -> CodeDescription {
        self.linked.description
    }

    pub(super) fn linked(&self) -> &InstancePre<StoreData> {
        &self.linked.instance
    }

    /// Checks that it exports `interface` of Spout's package, as a plugin of `world` does.
    pub(super) fn require(&self, interface: &str, world: &str) -> anyhow::Result<()> {
        let wanted = format!("spout:plugin/{interface}@1.0.0");
        let component = self.linked().component();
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

/// The error of a file that the compiler refuses.
pub(super) fn damaged(cause: &str) -> anyhow::Error {
    invalid!("it is damaged, or uses a feature that Spout lacks ({}). {HOW_TO_BUILD}", printable(cause))
}

fn read_wasm(path: &Path) -> anyhow::Result<Cow<'static, [u8]>> {
    if let Some(reference) = OciReference::parse(path).map_err(crate::Invalid)? {
        return Ok(Cow::Owned(pulled::pull(&reference)?.1));
    }
    match PluginSpec::new(path).builtin() {
        Some(name) => builtin_wasm(name).map(Cow::Borrowed),
        None => read_file(path, MAX_BYTES).map(Cow::Owned),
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
