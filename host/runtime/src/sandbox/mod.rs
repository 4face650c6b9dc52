//! Runs WebAssembly plugins, within limits. This is the only module that uses wasmtime.

mod spec;

pub use spec::{Limits, PluginSpec};
