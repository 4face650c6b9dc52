//! The process's one compiler, and what plugins may import.

use std::sync::LazyLock;

use anyhow::anyhow;
use wasmtime::component::types::{ComponentInstance, ComponentItem};
use wasmtime::component::{Component, HasSelf, InstancePre, Linker, LinkerInstance, ResourceType};
use wasmtime::{Config, Error};

use super::bindings::imports;
use super::clock::Ticker;
use super::fault::Fault;
use super::store::StoreData;
use crate::invalid;
use crate::model::printable;

/// Must be the version that wasmtime-wasi defines, or its clock stays in place beside ours.
const MONOTONIC_CLOCK: &str = "wasi:clocks/monotonic-clock@0.2.12";

/// The packages of WASI 0.2 that are linked, to a context that holds nothing.
const LINKED: [&str; 6] = ["wasi:cli", "wasi:clocks", "wasi:filesystem", "wasi:io", "wasi:random", "wasi:sockets"];

/// The interfaces of Spout's own that are linked.
const SERVICES: [&str; 3] = ["spout:state/store@1.0.0", "spout:state/batch@1.0.0", "spout:lookup/source@0.1.0"];

pub(super) struct Engine {
    pub(super) wasmtime: wasmtime::Engine,
    pub(super) ticker: Ticker,
    linker: Linker<StoreData>,
}

impl Engine {
    pub(super) fn shared() -> anyhow::Result<&'static Self> {
        static ENGINE: LazyLock<wasmtime::Result<Engine>> = LazyLock::new(Engine::new);
        ENGINE.as_ref().map_err(|error| anyhow!("cannot start the WebAssembly engine: {error:#}"))
    }

    fn new() -> wasmtime::Result<Self> {
        let mut config = Config::new();
        config
            .epoch_interruption(true)
            .wasm_memory64(false)
            .wasm_backtrace_max_frames(None)
            .generate_address_map(false);
        let wasmtime = wasmtime::Engine::new(&config)?;
        let mut linker = Linker::new(&wasmtime);
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
        imports::Services::add_to_linker::<_, HasSelf<_>>(&mut linker, |data: &mut StoreData| &mut data.services)?;

        // The time limit cannot interrupt a plugin that waits inside the host, and these are its only ways to wait.
        let mut clock = linker.allow_shadowing(true).instance(MONOTONIC_CLOCK)?;
        for name in ["subscribe-duration", "subscribe-instant"] {
            clock.func_new(name, |_, _, _, _| Err(Error::new(Fault::Slept)))?;
        }

        let ticked = wasmtime.clone();
        Ok(Self { ticker: Ticker::start(move || ticked.increment_epoch())?, wasmtime, linker })
    }

    /// Resolves a component's imports. Tools add WASI interfaces that a plugin never calls, so those that the host
    /// lacks become stubs that trap. Any other import that it lacks is refused.
    pub(super) fn link(&self, component: &Component) -> anyhow::Result<InstancePre<StoreData>> {
        let mut linker = self.linker.clone();
        let mut resources = Vec::new();
        for (name, import) in component.component_type().imports(&self.wasmtime) {
            match import.ty {
                ComponentItem::ComponentInstance(interface) if is_linked(name) => {
                    resources.extend(interface.exports(&self.wasmtime).filter_map(|(_, export)| match export.ty {
                        ComponentItem::Resource(resource) => Some(resource),
                        _ => None,
                    }));
                }
                ComponentItem::ComponentInstance(interface) if name.starts_with("wasi:") => {
                    self.stub(&mut linker.instance(name)?, name, &interface, &mut resources)?;
                }
                _ if SERVICES.contains(&name) => {}
                item if self.is_only_types(&item) => {}
                _ => {
                    return Err(invalid!(
                        "it imports `{}`, which Spout does not provide: a plugin may import only WASI and spout:state@1.0.0",
                        printable(name)
                    ));
                }
            }
        }
        linker
            .instantiate_pre(component)
            .map_err(|error| invalid!("it imports what Spout does not provide: {}", printable(&format!("{error:#}"))))
    }

    /// `resources` holds those of earlier imports, which a later one may name but must not define again.
    fn stub(
        &self,
        stubs: &mut LinkerInstance<'_, StoreData>,
        interface_name: &str,
        interface: &ComponentInstance,
        resources: &mut Vec<ResourceType>,
    ) -> wasmtime::Result<()> {
        for (name, export) in interface.exports(&self.wasmtime) {
            match export.ty {
                ComponentItem::ComponentFunc(_) => {
                    let function = printable(&format!("{interface_name}#{name}"));
                    stubs.func_new(name, move |_, _, _, _| Err(Error::new(Fault::Unavailable(function.clone()))))?;
                }
                ComponentItem::Resource(resource) if !resources.contains(&resource) => {
                    resources.push(resource);
                    stubs.resource(name, ResourceType::host::<()>(), |_, _| Ok(()))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn is_only_types(&self, item: &ComponentItem) -> bool {
        match item {
            ComponentItem::ComponentInstance(interface) => {
                interface.exports(&self.wasmtime).all(|(_, export)| matches!(export.ty, ComponentItem::Type(_)))
            }
            item => matches!(item, ComponentItem::Type(_)),
        }
    }
}

fn is_linked(import: &str) -> bool {
    import.split_once('/').is_some_and(|(package, interface)| {
        LINKED.contains(&package) && interface.contains("@0.2.") && !interface.starts_with("timezone@")
    })
}
