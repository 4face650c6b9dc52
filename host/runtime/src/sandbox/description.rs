//! The part of compiled code that describes its functions, types and names. It tells what wasmtime's limiter cannot see.

use bytesize::ByteSize;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use object::{NativeEndian, ReadRef};
use wasmtime::ValRaw;
use wasmtime_environ::component::{ComponentArtifacts, GlobalInitializer, InstantiateModule};
use wasmtime_environ::obj::ELF_WASMTIME_INFO;
use wasmtime_environ::{HostPtr, Module, VMOffsets};

use crate::invalid;

/// Ordinary plugins stay below this much bookkeeping, so their limits are for their memories and tables alone.
const FREE_INSTANCE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct CodeDescription {
    /// The encoded size. wasmtime decodes a description into many times that, and uses the rest of the code in place.
    pub(super) bytes: u64,
    /// What each instance is charged for its globals, references and elements. A module counts each time that it is
    /// instantiated, so a small file can come to gigabytes.
    pub(super) instance_bytes: usize,
}

impl CodeDescription {
    /// The encoded description in `code`, if there is one. One of over `max_bytes` is refused unread.
    pub(super) fn find<'a>(code: impl ReadRef<'a>, max_bytes: u64) -> anyhow::Result<Option<&'a [u8]>> {
        let sections = FileHeader64::<NativeEndian>::parse(code).and_then(|file| file.sections(NativeEndian, code));
        let found = sections.ok().and_then(|all| all.section_by_name(NativeEndian, ELF_WASMTIME_INFO.as_bytes()));
        let Some((_, section)) = found else { return Ok(None) };
        let bytes = section.sh_size(NativeEndian);
        if bytes > max_bytes {
            return Err(invalid!(
                "compiled, its functions, types and names take {} to describe, and there is room for {}: leave out \
                 libraries, or use fewer plugins",
                ByteSize(bytes),
                ByteSize(max_bytes)
            ));
        }
        Ok(section.data(NativeEndian, code).ok())
    }

    /// Returns `None` if another version of wasmtime wrote it.
    pub(super) fn decode(encoded: &[u8]) -> Option<Self> {
        let artifacts = postcard::from_bytes(encoded).ok()?;
        Some(Self { bytes: encoded.len() as u64, instance_bytes: instance_bytes(&artifacts) })
    }
}

fn instance_bytes(artifacts: &ComponentArtifacts) -> usize {
    let modules: Vec<_> = artifacts.static_modules.values().map(|compiled| module_bytes(&compiled.module)).collect();
    let instances = artifacts.info.component.initializers.iter().filter_map(|step| match step {
        GlobalInitializer::InstantiateModule(InstantiateModule::Static(index, _), _) => {
            modules.get(index.as_u32() as usize)
        }
        _ => None,
    });
    instances.sum::<usize>().saturating_sub(FREE_INSTANCE_BYTES)
}

fn module_bytes(module: &Module) -> usize {
    // A segment's own record is about as large as two of its elements.
    let elements: usize = module.passive_elements.values().map(|(_, length)| *length as usize + 2).sum();
    VMOffsets::new(HostPtr, module).size_of_vmctx() as usize + elements * size_of::<ValRaw>()
}
