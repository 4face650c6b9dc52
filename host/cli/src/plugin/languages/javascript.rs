//! JavaScript projects, which jco builds.

use std::path::Path;

use super::{JOINED_WIT, Toolchain};
use crate::plugin::project::{Kind, Project, ProjectFile};
use crate::plugin::tool::Tool;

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
    let common = folder!("sdk/", "javascript/sdk/", ["formats.js", "spout.js", "wire.js"]);
    let exports: &[ProjectFile] = match kind {
        Kind::Transformer => &folder!("sdk/", "javascript/sdk/", ["transformer.js"]),
        Kind::Provider => &folder!("sdk/", "javascript/sdk/", ["provider.js"]),
    };
    [&JOINED_WIT[..], &common, exports].concat()
}

fn build(project: &Project, output: &Path) -> anyhow::Result<()> {
    let entry = |kind: &str| format!("sdk/{kind}.js");
    let kind = project.kind(entry)?;
    let world = project.world(kind, "sdk/packed.js");
    let mut tool = JCO.command(&project.folder);
    tool.args(["componentize", &entry(kind.name()), "--bundle", "--wit", "sdk/wit", "--world-name", world]);
    JCO.run(tool.args(["--disable", "http", "fetch-event", "--out"]).arg(output)).map(drop)
}
