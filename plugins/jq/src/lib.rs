//! Runs jq programs on each record. It is the plugin behind `jq = "..."`, which docs/jq.md describes.
//!
//! The settings `jq.value`, `jq.key`, `jq.route` and `jq.headers` are the programs, `jq.raw` writes strings without
//! their quotes, and all the others are `$settings`.
//!
//! jaq parses and runs the programs, over the values in [`value`] and with the functions in [`library`].

mod library;
mod program;
mod stage;
mod value;
mod variables;

/// jaq allocates at each step of a program, and this does so faster than the C library.
#[cfg(target_family = "wasm")]
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

spouthost_sdk::transformer!(stage::Stage);
