//! `spout plugin new`

use std::path::PathBuf;

use clap::Args;
use spouthost::invalid;

use super::files;
use super::languages::{Language, folder, template};
use super::project::{Kind, ProjectFile, check_name};
use super::sdk::Sdk;
use crate::output::print;

/// Write a small project with a working plugin, sample records, expected output and a pipeline file
#[derive(Args)]
#[command(after_help = "Examples:\n  spout plugin new large-orders --lang rust\n  \
    spout plugin new by-region --lang typescript --kind provider")]
pub(super) struct NewCommand {
    /// The folder to make, whose last part names the plugin
    #[arg(value_name = "NAME")]
    folder: PathBuf,

    /// The language to write the plugin in
    #[arg(long = "lang", value_name = "LANGUAGE", default_value = "rust", ignore_case = true)]
    language: Language,

    /// What the plugin does
    #[arg(long, default_value = "transformer", ignore_case = true)]
    kind: Kind,
}

impl NewCommand {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let Self { folder, language, kind } = self;
        let absolute = std::path::absolute(&folder)?;
        let name = absolute.file_name().unwrap_or_default().to_string_lossy();
        check_name(&name)?;
        if folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(invalid!("{folder:?} is already there, and is not an empty folder: choose another name"));
        }
        let source = language.toolchain().source;
        let [(samples, _), ..] = test_files(kind);
        let blanks = [("{{name}}", &*name), ("{{source}}", source), ("{{samples}}", samples)];
        for (path, template) in starter(language, kind) {
            let text = blanks.iter().fold(template.to_owned(), |text, (blank, value)| text.replace(blank, value));
            files::write(&folder.join(path), text)?;
        }
        Sdk::new(language.toolchain(), kind).write(&folder)?;
        print(format_args!(
            "Wrote {}. In that folder, edit {source} and run:\n  spout plugin build\n  \
             spout plugin test {name}.wasm --input {samples} --expect expected.jsonl",
            folder.display()
        ))
    }
}

fn starter(language: Language, kind: Kind) -> Vec<ProjectFile> {
    let readme = [("README.md", template!("README.md.in"))];
    [&readme[..], &test_files(kind), &(language.toolchain().starter)(kind)].concat()
}

/// The files to test the plugin with. The samples come first.
fn test_files(kind: Kind) -> [ProjectFile; 3] {
    match kind {
        Kind::Transformer => folder!("", "transformer/", ["samples.jsonl", "expected.jsonl", "pipeline.toml"]),
        Kind::Provider => folder!("", "provider/", ["samples.txt", "expected.jsonl", "pipeline.toml"]),
    }
}
