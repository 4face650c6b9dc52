//! Compiling in a child process.

use std::time::Duration;

use spouthost::sandbox::{Compiler, WasmProvider};
use spouthost_tests::{Spout, unique};

use super::*;

/// A plugin that no cache has.
fn unseen() -> Vec<u8> {
    let name = unique("section").into_bytes();
    let section = [0, name.len() as u8 + 1, name.len() as u8];
    [&std::fs::read(plugin("scripted-provider")).unwrap()[..], &section, &name].concat()
}

#[test]
fn the_child_compiles_within_its_limits_or_says_why_not() {
    let (compiler, wasm) = (Compiler::new(Spout::binary(), &["compile-plugin"]), unseen());
    let (mut hasty, mut small) = (compiler.clone(), compiler.clone());
    (hasty.time, small.memory) = (Duration::from_millis(1), 1 << 20);
    assert_refused(Plugin::compile_with(&wasm, &hasty), "longer than the limit of 1ms");
    assert_refused(Plugin::compile_with(&wasm, &small), "of memory");
    assert_refused(Plugin::compile_with(&wasm[..wasm.len() / 2], &compiler), "damaged");

    let compiled = Plugin::compile_with(&wasm, &compiler).unwrap();
    WasmProvider::new(&compiled, &spec(&[])).unwrap();
    assert_eq!(Plugin::compile_with(&wasm, &hasty).unwrap().sha256(), compiled.sha256());
}
