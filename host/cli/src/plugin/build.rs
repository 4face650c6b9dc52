//! `spout plugin build`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use bytesize::ByteSize;
use clap::{Args, ValueEnum};
use spouthost::invalid;

use super::languages::{Language, Toolchain};
use super::project::Project;
use super::sdk::Update;
use super::undo::Undo;
use crate::output::print;

/// Build the project in a folder into NAME.wasm, with cargo, componentize-py or jco
#[derive(Args)]
#[command(after_help = "Examples:\n  spout plugin build large-orders\n  spout plugin build --update-sdk")]
pub(super) struct BuildCommand {
    /// The project's folder
    #[arg(default_value = ".")]
    folder: PathBuf,

    /// First bring the project's sdk/ up to date with this Spout
    #[arg(long)]
    update_sdk: bool,

    /// Also replace the files in sdk/ that you have edited, and keep each as NAME.orig
    #[arg(long, requires = "update_sdk")]
    force: bool,
}

impl BuildCommand {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let toolchain = find_toolchain(&self.folder)?;
        let project = Project::read(&self.folder, toolchain.manifest)?;
        let update = Update::plan(&project.folder, toolchain)?;
        let output = self.folder.join(format!("{}.wasm", project.name));
        let updated = Undo::on_failure(|undo| {
            let updated = self.update(update, undo)?;
            // A watcher of the plugin's file must never find half of it.
            let partial = project.folder.join(format!(".{}.partial.wasm", project.name));
            undo.keep(&partial)?;
            (toolchain.build)(&project, &partial)?;
            fs::rename(&partial, &output).with_context(|| format!("cannot write {output:?}"))?;
            Ok(updated)
        })?;
        updated.map_or(Ok(()), print)?;
        print(format_args!("Built {} ({})", output.display(), ByteSize(output.metadata()?.len())))
    }

    /// Updates the SDK if that was asked for, and returns what to say of it.
    fn update(&self, update: Option<Update>, undo: &mut Undo) -> anyhow::Result<Option<String>> {
        if self.update_sdk {
            let update = update.ok_or_else(|| {
                invalid!(
                    "{:?} has no sdk/ to update: copy one from a project that `spout plugin new` writes",
                    self.folder
                )
            })?;
            return update.apply(self.force, undo).map(Some);
        }
        if update.is_some_and(|update| update.is_needed()) {
            eprintln!("hint: sdk/ is not this Spout's; `spout plugin build --update-sdk` brings it up to date");
        }
        Ok(None)
    }
}

fn find_toolchain(folder: &Path) -> anyhow::Result<&'static Toolchain> {
    let mut toolchains = Language::value_variants().iter().map(|language| language.toolchain());
    toolchains.find(|it| [it.manifest, it.source].iter().all(|file| folder.join(file).is_file())).ok_or_else(|| {
        invalid!(
            "{folder:?} has no Cargo.toml with src/lib.rs, pyproject.toml with plugin.py, or package.json with \
                 plugin.js or plugin.ts: name a project's folder, or start one with `spout plugin new`"
        )
    })
}
