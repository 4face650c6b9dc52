//! JavaScript projects, which jco builds.

use std::path::Path;

use anyhow::Context;
use tempfile::TempDir;

use super::{JOINED_WIT, Toolchain};
use crate::plugin::project::{Kind, Project, ProjectFile};
use crate::plugin::tool::Tool;
use crate::plugin::{files, jco_wit};

pub(super) const TOOLCHAIN: Toolchain =
    Toolchain { manifest: "package.json", source: "plugin.js", starter, sdk, build };

const JCO: Tool = Tool {
    program: "jco",
    local: Some("node_modules/.bin"),
    install: "run `npm install --save-dev @bytecodealliance/jco@1.42.0` in the project",
};

fn starter(kind: Kind) -> Vec<ProjectFile> {
    let source = match kind {
        Kind::Transformer => template!("javascript/transformer.js"),
        Kind::Provider => template!("javascript/provider.js"),
    };
    vec![
        (TOOLCHAIN.manifest, template!("javascript/package.json.in")),
        (TOOLCHAIN.source, source),
        (".gitignore", template!("javascript/gitignore")),
    ]
}

fn sdk(kind: Kind) -> Vec<ProjectFile> {
    let common = folder!(
        "sdk/",
        "javascript/sdk/",
        ["errors.js", "formats.js", "globals.js", "missing.js", "numbers.js", "spout.js", "stack.js", "wire.js"]
    );
    let exports: &[ProjectFile] = match kind {
        Kind::Transformer => {
            &folder!("sdk/", "javascript/sdk/", ["answer.js", "packed.js", "store.js", "transformer.js", "tuples.js"])
        }
        Kind::Provider => &folder!("sdk/", "javascript/sdk/", ["provider.js"]),
    };
    [&JOINED_WIT[..], &common, exports].concat()
}

fn build(project: &Project, output: &Path) -> anyhow::Result<()> {
    let entry = |kind: &str| format!("sdk/{kind}.js");
    let kind = project.kind(entry)?;
    let world = project.world(kind, "sdk/packed.js");
    let scratch = TempDir::with_prefix("spout-jco-").context("cannot make a temporary folder")?;
    write_bundler(scratch.path())?;
    let wit = scratch.path().join("wit");
    jco_wit::copy(&project.folder.join("sdk/wit"), &wit)?;

    let mut tool = JCO.command(&project.folder);
    tool.args(["componentize", &entry(kind.name()), "--world-name", world, "--wit"]).arg(wit);
    tool.args(["--bundle", "--bundle-config"]).arg(scratch.path().join("bundler/config.js"));
    JCO.run(tool.args(["--disable", "http", "fetch-event", "--out"]).arg(output)).map(drop)
}

/// Writes the code that makes jco's errors name the author's lines. It is no part of the SDK, so older projects get it too.
fn write_bundler(folder: &Path) -> anyhow::Result<()> {
    let bundler = folder!("bundler/", "javascript/bundler/", ["config.js", "imports.js", "places.js", "report.js"]);
    let shared = folder!("sdk/", "javascript/sdk/", ["missing.js", "stack.js"]);
    files::write(&folder.join("package.json"), r#"{"type": "module"}"#)?;
    bundler.iter().chain(&shared).try_for_each(|(path, text)| files::write(&folder.join(path), text))
}
