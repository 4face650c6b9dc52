//! The store that one instance lives in, and the limits that it enforces.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::{Instance, ResourceTable};
use wasmtime::{Error, ResourceLimiter, Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::console::{Console, PluginLog};
use super::engine::Engine;
use super::fault::Fault;
use super::meter::{Lease, Meter};
use super::services::Services;
use super::{Limits, Plugin};
use crate::invalid;
use crate::model::cpu_time;
use crate::model::printable;

/// How many WASI streams and the like an instance may hold. They are the host's memory.
const MAX_HANDLES: usize = 1024;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// Each linear memory reserves 4 GiB of address space, however little it uses.
const MAX_MEMORIES: usize = 4;

/// What a call may copy out besides its tuples: an error's message, or a write to the log.
const SPARE_OUTPUT: usize = 128 << 10;

/// The most bytes that `configure` may return.
const MAX_DECLARATION: usize = 4 << 20;

/// A wasmtime store that holds one instance. After any fault it must be dropped.
pub(super) struct LimitedStore {
    engine: &'static Engine,
    store: Store<StoreData>,
    limits: Limits,
    /// The CPU time that the thread had used when it made the store.
    made: Duration,
    stdout: Console,
    stderr: Console,
}

/// What the host keeps inside a store.
pub(super) struct StoreData {
    wasi: WasiCtx,
    handles: ResourceTable,
    memory: Memory,
    time: CallTime,
    pub(super) services: Services,
}

/// When the call in progress started and how long it may take, in CPU time, with the key that sets that limit.
#[derive(Default)]
struct CallTime {
    started: Duration,
    limit: Duration,
    key: &'static str,
}

/// Counts all of an instance's memories and tables together, where wasmtime's own limiter would count each alone.
struct Memory {
    lease: Lease,
    limit: usize,
}

impl LimitedStore {
    pub(super) fn new(engine: &'static Engine, limits: Limits, log: &Arc<PluginLog>, meter: &Arc<Meter>) -> Self {
        let (stdout, stderr) = (Console::new(log), Console::new(log));
        let mut wasi = WasiCtx::builder();
        wasi.stdout(stdout.clone()).stderr(stderr.clone()).max_random_size(MAX_RANDOM_BYTES);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_HANDLES);
        let memory = Memory { lease: Lease::new(meter), limit: limits.memory };
        let state =
            StoreData { wasi: wasi.build(), handles, memory, time: CallTime::default(), services: Services::default() };

        let mut store = Store::new(&engine.wasmtime, state);
        store.set_max_component_handles(MAX_HANDLES);
        store.limiter(|state| &mut state.memory);
        store.epoch_deadline_callback(|store| {
            let CallTime { started, limit, key } = store.data().time;
            let now = cpu_time();
            store.data().memory.lease.meter.catch_up(now);
            if now.saturating_sub(started) > limit {
                return Err(Error::new(Fault::Time { limit, key }));
            }
            Ok(UpdateDeadline::Continue(1))
        });
        Self { engine, store, limits, made: cpu_time(), stdout, stderr }
    }

    /// Makes the store's one instance.
    pub(super) fn instantiate(&mut self, plugin: &Plugin) -> Result<Instance, Fault> {
        self.start(|store| {
            store.data_mut().memory.grow(plugin.description().instance_bytes)?;
            plugin.linked().instantiate(store)
        })
    }

    /// Starts or configures the plugin. All such calls share one limit, from when the store was made.
    pub(super) fn start<T>(
        &mut self,
        start: impl FnOnce(&mut Store<StoreData>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        let time = CallTime { started: self.made, limit: self.limits.configure, key: "configure" };
        self.run(time, MAX_DECLARATION, start)
    }

    /// Finds an instance's functions and checks their types, which runs none of them.
    pub(super) fn bind<T>(
        &mut self,
        bind: impl FnOnce(&mut Store<StoreData>) -> wasmtime::Result<T>,
    ) -> anyhow::Result<T> {
        bind(&mut self.store).map_err(|error| {
            let cause = printable(&format!("{error:#}"));
            invalid!("its exports do not match spout:plugin@1.0.0 ({cause}). Build it against this Spout's plugin.wit")
        })
    }

    /// Calls the plugin, under one record's limits.
    pub(super) fn call<T>(
        &mut self,
        call: impl FnOnce(&mut Store<StoreData>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        self.run(CallTime { started: cpu_time(), limit: self.limits.time, key: "time" }, self.limits.output, call)
    }

    pub(super) fn services(&mut self) -> &mut Services {
        &mut self.store.data_mut().services
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.limits
    }

    fn run<T>(
        &mut self,
        time: CallTime,
        output: usize,
        call: impl FnOnce(&mut Store<StoreData>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        self.store.data_mut().time = time;
        self.store.set_epoch_deadline(1);
        // This bounds what is copied out of the plugin. Typed results are bulkier than the packed form that the limit
        // is measured in, and that is checked afterwards.
        self.store.set_hostcall_fuel(output.saturating_mul(2).saturating_add(SPARE_OUTPUT));
        let ticking = self.engine.ticker.run();
        let result = call(&mut self.store);
        drop(ticking);
        self.stdout.finish();
        let last_lines = self.stderr.finish();
        result.map_err(|error| Fault::explain(error, output, &last_lines))
    }
}

impl WasiView for StoreData {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.handles }
    }
}

impl Memory {
    /// Traps, since a plugin that is merely refused memory dies with a message that hides the cause.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        if self.lease.bytes().saturating_add(bytes) > self.limit {
            return Err(Error::new(Fault::Memory(self.limit)));
        }
        self.lease.extend(bytes).map(|()| true).map_err(Error::new)
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}
