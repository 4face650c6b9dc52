//! TypeScript projects. They have JavaScript's SDK, whose comments carry its types, and jco builds them alike.

use super::{Toolchain, javascript};
use crate::plugin::project::{Kind, ProjectFile};

pub(super) const TOOLCHAIN: Toolchain = Toolchain { source: "plugin.ts", starter, ..javascript::TOOLCHAIN };

fn starter(kind: Kind) -> Vec<ProjectFile> {
    let source = match kind {
        Kind::Transformer => template!("typescript/transformer.ts"),
        Kind::Provider => template!("typescript/provider.ts"),
    };
    vec![
        (TOOLCHAIN.manifest, template!("typescript/package.json.in")),
        (TOOLCHAIN.source, source),
        ("tsconfig.json", template!("typescript/tsconfig.json.in")),
        (".gitignore", template!("javascript/gitignore")),
    ]
}
