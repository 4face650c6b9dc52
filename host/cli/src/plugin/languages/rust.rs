//! Rust projects, which cargo builds.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context;
use serde_json::Value;
use spouthost::invalid;

use super::{PLUGIN_WIT, STATE_WIT, Toolchain};
use crate::plugin::project::{Kind, Project, ProjectFile};
use crate::plugin::tool::Tool;
use crate::plugin::undo::Undo;

pub(super) const TOOLCHAIN: Toolchain = Toolchain { manifest: "Cargo.toml", source: "src/lib.rs", starter, sdk, build };

const TARGET: &str = "wasm32-wasip2";

const CARGO: Tool = Tool {
    program: "cargo",
    local: None,
    install: "install Rust with rustup, then run `rustup target add wasm32-wasip2`",
};

fn starter(kind: Kind) -> Vec<ProjectFile> {
    let source = match kind {
        Kind::Transformer => template!("rust/transformer.rs"),
        Kind::Provider => template!("rust/provider.rs"),
    };
    vec![
        (TOOLCHAIN.manifest, template!("rust/Cargo.toml.in")),
        (TOOLCHAIN.source, source),
        (".gitignore", template!("rust/gitignore")),
    ]
}

fn sdk(_: Kind) -> Vec<ProjectFile> {
    let top = folder!(
        "sdk/src/",
        "rust/sdk-src/",
        ["bindings.rs", "export.rs", "layout.rs", "lib.rs", "output.rs", "record.rs", "settings.rs", "state.rs"]
    );
    let json = folder!(
        "sdk/src/json/",
        "rust/sdk-src/json/",
        ["malformed.rs", "mod.rs", "path.rs", "replace.rs", "scan.rs", "set.rs", "tests.rs", "text.rs", "view.rs"]
    );
    // Rust's bindings take each package by itself.
    let wit = [("sdk/wit/plugin.wit", PLUGIN_WIT), ("sdk/wit/state/state.wit", STATE_WIT)];
    [&[("sdk/Cargo.toml", template!("rust/sdk.toml.in"))][..], &top, &json, &wit].concat()
}

fn build(project: &Project, output: &Path) -> anyhow::Result<()> {
    check_target(project)?;
    Undo::on_failure(|undo| {
        undo.keep(&project.folder.join("Cargo.lock"))?;
        run_cargo(project, output)
    })
}

fn run_cargo(project: &Project, output: &Path) -> anyhow::Result<()> {
    let mut cargo = CARGO.command(&project.folder);
    cargo.args(["build", "--target", TARGET, "--message-format", "json-render-diagnostics"]);
    // A project that does not define the profile gets its release one.
    cargo.args(["--profile", "plugin", "--config", "profile.plugin.inherits='release'"]);
    let messages = CARGO.run(cargo.stdout(Stdio::piped()))?;
    let messages = serde_json::Deserializer::from_slice(&messages).into_iter::<Value>().map_while(Result::ok);
    let files = messages.flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default());
    let built = files.filter_map(|file| file.as_str().filter(|file| file.ends_with(".wasm")).map(PathBuf::from));
    let built = built
        .last()
        .ok_or_else(|| invalid!("cargo made no .wasm file: set `crate-type = [\"cdylib\"]` under [lib]"))?;
    fs::copy(built, output).map(drop).with_context(|| format!("cannot write {output:?}"))
}

/// If rustc cannot be asked, cargo will say what is wrong.
fn check_target(project: &Project) -> anyhow::Result<()> {
    let mut rustc = Command::new("rustc");
    rustc.current_dir(&project.folder).args(["--print", "target-libdir", "--target", TARGET]);
    match rustc.output() {
        Ok(said) if said.status.success() && !Path::new(String::from_utf8_lossy(&said.stdout).trim()).exists() => {
            Err(invalid!("Rust's WebAssembly target is not installed: run `rustup target add {TARGET}`"))
        }
        _ => Ok(()),
    }
}
