//! Runs WebAssembly plugins, within limits. This is the only module that uses wasmtime.
//!
//! Call it from plain threads, never from an async task: plugins block, and WASI starts a runtime of its own.

mod bindings;
mod cache;
mod cell;
mod clock;
mod console;
mod engine;
mod fault;
mod instance;
mod pace;
mod plugin;
mod provider;
mod recipe;
mod spare;
mod spec;
mod transformer;
mod typed;

pub use plugin::Plugin;
pub use provider::WasmProvider;
pub use spec::{Limits, PluginSpec};
pub use transformer::WasmTransformer;
