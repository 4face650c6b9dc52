//! Runs WebAssembly plugins, within limits. This is the only module that uses wasmtime.
//!
//! Call it from plain threads, never from an async task: plugins block, and WASI starts a runtime of its own.

mod bindings;
mod builtins;
mod cache;
mod clock;
mod code;
mod compiler;
mod console;
mod description;
mod engine;
mod factory;
mod fault;
mod instance;
mod instance_config;
mod interfaces;
mod meter;
mod pace;
mod plugin;
mod provider;
mod pulled;
mod services;
mod spare;
mod store;
mod transformer;
mod typed;

#[doc(hidden)]
pub use builtins::builtin_wasm;
pub(crate) use cache::cache_folder;
pub(crate) use clock::lower_priority;
#[doc(hidden)]
pub use code::{Turn, tune_allocator};
#[doc(hidden)]
pub use compiler::Compiler;
pub(crate) use factory::InstanceFactory;
pub(crate) use meter::Meter;
pub use meter::StageUsage;
pub use plugin::Plugin;
pub use provider::WasmProvider;
#[doc(hidden)]
pub use pulled::pull;
pub use transformer::WasmTransformer;

pub use crate::config::{Limits, PluginSpec};

/// The stack size for a thread that runs plugins, as a guest's stack is part of its thread's.
pub(crate) const STACK_BYTES: usize = 8 << 20;
