//! Python projects, which componentize-py builds.

use std::path::Path;

use super::{JOINED_WIT, Toolchain};
use crate::plugin::project::{Kind, Project, ProjectFile};
use crate::plugin::tool::Tool;

pub(super) const TOOLCHAIN: Toolchain =
    Toolchain { manifest: "pyproject.toml", source: "plugin.py", starter, sdk, build };

const COMPONENTIZE_PY: Tool =
    Tool { program: "componentize-py", local: Some(".venv/bin"), install: "run `pip install componentize-py==0.25.1`" };

fn starter(kind: Kind) -> Vec<ProjectFile> {
    let source = match kind {
        Kind::Transformer => template!("python/transformer.py"),
        Kind::Provider => template!("python/provider.py"),
    };
    vec![
        (TOOLCHAIN.manifest, template!("python/pyproject.toml.in")),
        (TOOLCHAIN.source, source),
        (".gitignore", template!("python/gitignore")),
    ]
}

fn sdk(kind: Kind) -> Vec<ProjectFile> {
    let common = folder!("sdk/", "python/sdk/", ["spout.py", "spout_formats.py", "spout_wire.py"]);
    let exports: &[ProjectFile] = match kind {
        Kind::Transformer => &folder!("sdk/", "python/sdk/", ["spout_transformer.py"]),
        Kind::Provider => &folder!("sdk/", "python/sdk/", ["spout_provider.py"]),
    };
    [&JOINED_WIT[..], &common, exports].concat()
}

fn build(project: &Project, output: &Path) -> anyhow::Result<()> {
    let kind = project.kind(|kind| format!("sdk/spout_{kind}.py"))?;
    let world = project.world(kind, "sdk/spout_packed.py");
    let mut tool = COMPONENTIZE_PY.command(&project.folder);
    // This is where it looks for the packages that the plugin imports.
    if project.folder.join(".venv").is_dir() {
        tool.env("VIRTUAL_ENV", project.folder.join(".venv"));
    }
    tool.args(["--wit-path", "sdk/wit", "--world", world, "componentize", "-p", ".", "-p", "sdk"]);
    COMPONENTIZE_PY.run(tool.arg(format!("spout_{}", kind.name())).arg("--output").arg(output)).map(drop)
}
