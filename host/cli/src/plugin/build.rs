//! `spout plugin build`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use bytesize::ByteSize;
use clap::{Args, ValueEnum};
use spouthost::invalid;

use super::languages::{Language, Toolchain};
use super::project::Project;
use crate::output::print;

/// Build the project in a folder into NAME.wasm, with cargo, componentize-py or jco
#[derive(Args)]
#[command(after_help = "Example:\n  spout plugin build large-orders")]
pub(super) struct BuildCommand {
    /// The project's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
}

impl BuildCommand {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let toolchain = find_toolchain(&self.folder)?;
        let project = Project::read(&self.folder, toolchain.manifest)?;
        // A watcher of the plugin's file must never find half of it.
        let partial = project.folder.join(format!(".{}.partial.wasm", project.name));
        let built = (toolchain.build)(&project, &partial);
        if built.is_err() {
            let _ = fs::remove_file(&partial);
            return built;
        }
        let output = self.folder.join(format!("{}.wasm", project.name));
        fs::rename(&partial, &output).with_context(|| format!("cannot write {output:?}"))?;
        print(format_args!("Built {} ({})", output.display(), ByteSize(output.metadata()?.len())))
    }
}

fn find_toolchain(folder: &Path) -> anyhow::Result<&'static Toolchain> {
    let mut toolchains = Language::value_variants().iter().map(|language| language.toolchain());
    toolchains.find(|it| [it.manifest, it.source].iter().all(|file| folder.join(file).is_file())).ok_or_else(|| {
        invalid!(
            "{folder:?} has no Cargo.toml with src/lib.rs, pyproject.toml with plugin.py, or package.json with \
                 plugin.js: name a project's folder, or start one with `spout plugin new`"
        )
    })
}
