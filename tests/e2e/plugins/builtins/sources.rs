//! The `.wasm` files that are checked in come from their sources. With `SPOUT_REGENERATE`, this writes them anew.
//!
//! Another compiler makes other bytes. So `sources.toml` records what each file was built from, and with which compiler.
//! Under any compiler, the sources must be those, and the file must do what a new build does. Under that compiler, the
//! file must be the new build, byte for byte.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use spouthost::config::BUILTINS;
use spouthost_tests::{plugin, root};

use crate::support::author::{AuthorDir, printed};

const FOLDER: &str = "host/runtime/src/sandbox/builtins";
const FIX: &str = "run `tests/run builtins`, and commit what it changes";

/// What `sources.toml` says of one file.
#[derive(Deserialize, Serialize)]
struct Origin {
    sources: String,
    file: String,
    compiler: String,
}

#[test]
fn the_embedded_files_come_from_their_sources() {
    let names = || BUILTINS.into_iter().chain(["demo"]);
    let record = root().join(FOLDER).join("sources.toml");
    if std::env::var_os("SPOUT_REGENERATE").is_some() {
        let origins: BTreeMap<_, _> = names().map(|name| (name, embed(name))).collect();
        let text = format!("# `tests/run builtins` writes this file.\n\n{}", toml::to_string(&origins).unwrap());
        return fs::write(record, text).unwrap();
    }
    let origins: BTreeMap<String, Origin> = toml::from_str(&fs::read_to_string(record).unwrap()).unwrap();
    for name in names() {
        let origin = origins.get(name).unwrap_or_else(|| panic!("{name} has never been built: {FIX}"));
        assert!(sources_digest(name) == origin.sources, "the sources of {name} have changed: {FIX}");
        assert!(file_digest(&embedded(name)) == origin.file, "{name}.wasm is not the file that was built: {FIX}");
        assert_eq!(behaviour(name, &embedded(name)), behaviour(name, &plugin(name)), "{name}.wasm differs: {FIX}");
        if compiler() == origin.compiler {
            assert!(file_digest(&plugin(name)) == origin.file, "{name}.wasm is not what its sources build: {FIX}");
        }
    }
}

fn embedded(name: &str) -> PathBuf {
    root().join(if name == "demo" { "host/cli/src" } else { FOLDER }).join(format!("{name}.wasm"))
}

/// A file that would not change is left alone, so that the host is not compiled again.
fn embed(name: &str) -> Origin {
    let built = fs::read(plugin(name)).unwrap();
    if fs::read(embedded(name)).ok().as_ref() != Some(&built) {
        fs::write(embedded(name), built).unwrap();
    }
    Origin { sources: sources_digest(name), file: file_digest(&embedded(name)), compiler: compiler() }
}

fn file_digest(file: &Path) -> String {
    format!("{:x}", Sha256::digest(fs::read(file).unwrap()))
}

/// Covers the plugin, the SDK, the WIT, the profile that they are built with, and the version of each dependency.
fn sources_digest(name: &str) -> String {
    let mut files = BTreeSet::new();
    for package in [name, "sdk"] {
        files.insert(PathBuf::from(format!("plugins/{package}/Cargo.toml")));
        add_files(format!("plugins/{package}/src").as_ref(), &mut files);
    }
    add_files("wit".as_ref(), &mut files);
    let mut lines: Vec<_> =
        files.iter().map(|file| format!("{} {}", file.display(), file_digest(&root().join(file)))).collect();
    let workspace: toml::Table = fs::read_to_string(root().join("Cargo.toml")).unwrap().parse().unwrap();
    lines.push(json!(workspace["profile"]["plugin"]).to_string());
    lines.extend(dependencies(name));
    format!("{:x}", Sha256::digest(lines.join("\n")))
}

/// Leaves out unit tests, and the hidden files that editors leave.
fn add_files(folder: &Path, files: &mut BTreeSet<PathBuf>) {
    for entry in root().join(folder).read_dir().unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        match &*name {
            "tests" | "tests.rs" => {}
            _ if name.starts_with('.') => {}
            _ if entry.path().is_dir() => add_files(&folder.join(name), files),
            _ => drop(files.insert(folder.join(name))),
        }
    }
}

/// The name and version of each crate that is linked into the plugin.
fn dependencies(name: &str) -> BTreeSet<String> {
    let flags = "tree --locked --target wasm32-wasip2 --edges normal,no-proc-macro --prefix none --package";
    let tree = stdout(Command::new(env!("CARGO")).args(flags.split(' ')).arg(name));
    tree.lines().map(|line| line.split(' ').take(2).collect()).collect()
}

/// The compiler's version and its own platform, both of which go into the names of symbols.
fn compiler() -> String {
    let facts = stdout(Command::new("rustc").arg("-vV"));
    let facts = facts.lines().filter(|line| line.starts_with("rustc ") || line.starts_with("host: "));
    facts.collect::<Vec<_>>().join(", ")
}

fn stdout(command: &mut Command) -> String {
    let output = command.current_dir(root()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// What `wasm` makes of samples that each of the plugins has work to do on.
fn behaviour(name: &str, wasm: &Path) -> Vec<Value> {
    let flags = match name {
        "debezium" => "--set route=table",
        "filter" => "--set field=op --set values=d",
        "jq" => "--set jq.value=.items[]|.hash=(.sku|sha256) --set jq.key=.sku",
        "lookup" => "--set lookup.topic=rows --set lookup.into=row --answers answers.json",
        "redact" => "--set fields=email,items.0.sku",
        "route" => "--set field=op --set streams=c",
        "split" => "--set field=items --set key=sku",
        _ => "",
    };
    let source = json!({"table": "users"});
    let values = [
        json!({"op": "c", "source": source, "after": {"email": "a@b.c"}, "items": [{"sku": "x"}, {"sku": "straße"}]}),
        json!({"op": "d", "source": source, "items": []}),
        Value::Null,
        json!("flaky, and not JSON"),
    ];
    let samples = values.map(|value| json!({"key": "k", "value": value}).to_string()).join("\n");
    // Only the very file that is in the binary may look things up.
    let wasm = if name == "lookup" { Path::new("builtin:lookup") } else { wasm };
    let dir = AuthorDir::new();
    dir.write("answers.json", r#"{"k": 1}"#);
    let lines = printed(&dir.test(wasm, flags, samples));
    assert!(lines.iter().any(|line| line.get("fields").is_some()), "{name} made no tuple: {lines:?}");
    lines
}
