//! The imports among the top-level modules of each host crate run one way. Unit tests count as their module's code.

mod imports;

use std::collections::BTreeSet;
use std::path::Path;

use imports::{Crate, Import};

/// The modules of `spouthost`, from the bottom up. A module imports only from the rows before its own.
const RUNTIME_LAYERS: &[&[&str]] = &[
    &["model"],
    &["transform", "inspection"],
    &["config"],
    &["tenant", "oci"],
    &["kafka", "registry", "sandbox", "store"],
    &["sink", "state", "lookup"],
    &["swap"],
    &["stages"],
    &["driver"],
    &["spout", "dead_letter"],
    &["multilang"],
];

/// The modules of `spouthost-server`, likewise.
const SERVER_LAYERS: &[&[&str]] = &[
    &["compile", "descriptors", "error", "pipeline_id", "poller", "release", "spool", "unique"],
    &["history", "log"],
    &["tenants", "upload"],
    &["store"],
    &["fleet"],
    &["storage"],
    &["pulling"],
    &["supervisor"],
    &["server"],
    &["folder", "follower", "console"],
    &["api"],
    &["hosting", "single"],
];

/// Libraries that stay behind one module of `spouthost`. A name also stands for its family, such as `wasmtime_wasi`.
const CONFINED_LIBRARIES: &[(&str, &str)] = &[("rdkafka", "kafka"), ("wasmtime", "sandbox"), ("redb", "store")];

const HOST_CRATES: [&str; 6] = ["core", "formats", "wire", "runtime", "server", "cli"];

fn host_crate(name: &str) -> Crate {
    Crate::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../host").join(name).join("src"))
}

#[track_caller]
fn assert_none<'a>(complaint: &str, imports: impl IntoIterator<Item = &'a Import>) {
    let lines: Vec<_> = imports.into_iter().map(Import::to_string).collect();
    assert!(lines.is_empty(), "{complaint}:\n{}", lines.join("\n"));
}

/// The imports that lead from `from` to `goal`, if any do.
fn chain<'a>(imports: &'a [Import], from: &str, goal: &str, seen: &mut BTreeSet<&'a str>) -> Option<Vec<&'a Import>> {
    for import in imports.iter().filter(|import| import.from == from) {
        if import.to == goal {
            return Some(vec![import]);
        }
        if seen.insert(&import.to)
            && let Some(mut rest) = chain(imports, &import.to, goal, seen)
        {
            rest.insert(0, import);
            return Some(rest);
        }
    }
    None
}

/// The imports of one cycle, or none.
fn cycle(source: &Crate) -> Vec<&Import> {
    let through = |module: &String| chain(&source.imports, module, module, &mut BTreeSet::new());
    source.modules.iter().find_map(through).unwrap_or_default()
}

#[test]
fn no_host_crate_has_an_import_cycle() {
    let crates = HOST_CRATES.map(host_crate);
    assert_none("these imports go round in a cycle", crates.iter().flat_map(cycle));
}

/// `table` is the name of `layers` in this file.
#[track_caller]
fn assert_layered(source: &Crate, table: &str, layers: &[&[&str]]) {
    let layer = |module: &str| layers.iter().position(|row| row.contains(&module));
    let goes_down = |import: &Import| layer(&import.to).is_some_and(|to| Some(to) < layer(&import.from));
    let of_modules = source.imports.iter().filter(|import| source.modules.contains(&import.from));
    assert_none(&format!("these imports go against {table}"), of_modules.filter(|import| !goes_down(import)));

    let listed: BTreeSet<_> = layers.concat().into_iter().map(String::from).collect();
    assert_eq!(listed, source.modules, "{table} must list each top-level module");
}

#[test]
fn the_runtime_keeps_to_its_layers() {
    assert_layered(&host_crate("runtime"), "RUNTIME_LAYERS", RUNTIME_LAYERS);
}

#[test]
fn the_server_keeps_to_its_layers() {
    assert_layered(&host_crate("server"), "SERVER_LAYERS", SERVER_LAYERS);
}

#[test]
fn only_the_api_and_the_console_know_http() {
    let server = host_crate("server");
    let is_http = |library: &str| ["axum", "hyper", "http"].iter().any(|family| library.starts_with(family));
    let uses = server.other_paths.iter().filter(|path| is_http(&path.to));
    assert_none(
        "only `api` and `console` may know HTTP",
        uses.filter(|path| path.from != "api" && path.from != "console"),
    );
}

#[test]
fn rdkafka_and_wasmtime_stay_behind_one_module_each() {
    for name in HOST_CRATES {
        let source = host_crate(name);
        for &(library, home) in CONFINED_LIBRARIES {
            let uses = source.other_paths.iter().filter(|path| path.to.starts_with(library));
            let strays = uses.filter(|path| name != "runtime" || path.from != home);
            assert_none(&format!("only the runtime's `{home}` may name {library}"), strays);
        }
    }
}

#[test]
fn an_import_is_found_however_it_is_written() {
    let root = "mod a; mod b; mod c; pub use b::{Thing as Renamed, inner}; pub use std::vec::Vec;";
    let b = "#[macro_export] macro_rules! exported { () => {} } fn back() { crate::a::f() }";
    for (text, imports_b) in [
        ("use crate::b;", true),
        ("use crate::{c, b::{self, Thing}};", true),
        ("fn f() { println!(\"{}\", crate::b::f()) }", true),
        ("struct S { field: Option<crate::Renamed> }", true),
        ("use crate::inner::Thing;", true),
        ("use crate::exported;", true),
        ("use super::super::b::*;", true),
        ("mod tests { use super::super::super::b::Thing; }", true),
        ("mod tests { use super::super::b::Thing; }", false),
        ("use super::b; use crate::{Vec, c::b};", false),
        ("/// See [`crate::b`].\npub(crate) const TEXT: &str = \"crate::b\";", false),
    ] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("a")).unwrap();
        for (name, text) in [("lib.rs", root), ("a/mod.rs", ""), ("a/file.rs", text), ("b.rs", b), ("c.rs", "")] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        assert_eq!(cycle(&Crate::read(folder.path())).len(), if imports_b { 2 } else { 0 }, "{text}");
    }
}
