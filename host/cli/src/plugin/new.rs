//! `spout plugin new`

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use spouthost::invalid;

use super::project::{Kind, Language, check_name};
use crate::output::print;

/// A file's path in the project, and its text.
type ProjectFile = (&'static str, &'static str);

macro_rules! template {
    ($($path:expr),+) => {
        include_str!(concat!("../../templates/", $($path),+))
    };
}

/// The files of a folder of the templates, under another folder's name.
macro_rules! folder {
    ($to:literal, $from:literal, [$($name:literal),+]) => {
        [$((concat!($to, $name), template!($from, $name))),+]
    };
}

/// Write a small project with a working plugin, sample records, expected output and a pipeline file
#[derive(Args)]
#[command(after_help = "Examples:\n  spout plugin new large-orders --lang rust\n  \
    spout plugin new by-region --lang javascript --kind provider")]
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
        let source = language.source();
        let [(samples, _), ..] = test_files(kind);
        let blanks = [
            ("{{name}}", &*name),
            ("{{source}}", source),
            ("{{samples}}", samples),
            ("{{version}}", env!("CARGO_PKG_VERSION")),
        ];
        for (path, template) in files(language, kind) {
            let text = blanks.iter().fold(template.to_owned(), |text, (blank, value)| text.replace(blank, value));
            let path = folder.join(path);
            let made = path.parent().map_or(Ok(()), fs::create_dir_all);
            made.and_then(|()| fs::write(&path, text)).with_context(|| format!("cannot write {path:?}"))?;
        }
        print(format_args!(
            "Wrote {}. In that folder, edit {source} and run:\n  spout plugin build\n  \
             spout plugin test {name}.wasm --input {samples} --expect expected.jsonl",
            folder.display()
        ))
    }
}

fn files(language: Language, kind: Kind) -> Vec<ProjectFile> {
    let readme = [("README.md", template!("README.md.in"))];
    [&readme[..], &wit(language), &test_files(kind), &scaffold(language), &code(language, kind)].concat()
}

/// Rust's bindings take each package by itself. The other tools need one world that joins them.
fn wit(language: Language) -> Vec<ProjectFile> {
    let (plugin, state) = (include_str!("../../wit/plugin.wit"), include_str!("../../wit/state/state.wit"));
    match language {
        Language::Rust => vec![("sdk/wit/plugin.wit", plugin), ("sdk/wit/state/state.wit", state)],
        Language::Python | Language::Javascript => vec![
            ("sdk/wit/world.wit", template!("world.wit")),
            ("sdk/wit/deps/plugin.wit", plugin),
            ("sdk/wit/deps/state.wit", state),
        ],
    }
}

/// The files to test the plugin with. The samples come first.
fn test_files(kind: Kind) -> [ProjectFile; 3] {
    match kind {
        Kind::Transformer => folder!("", "transformer/", ["samples.jsonl", "expected.jsonl", "pipeline.toml"]),
        Kind::Provider => folder!("", "provider/", ["samples.txt", "expected.jsonl", "pipeline.toml"]),
    }
}

/// The files that both kinds of plugin need. A manifest has another name here, as `cargo package` would take its folder for a package.
fn scaffold(language: Language) -> Vec<ProjectFile> {
    let (manifest, ignored, sdk): (_, _, &[ProjectFile]) = match language {
        Language::Rust => (template!("rust/Cargo.toml.in"), template!("rust/gitignore"), &rust_sdk()),
        Language::Python => (
            template!("python/pyproject.toml.in"),
            template!("python/gitignore"),
            &folder!("sdk/", "python/sdk/", ["spout.py", "spout_formats.py", "spout_wire.py"]),
        ),
        Language::Javascript => (
            template!("javascript/package.json.in"),
            template!("javascript/gitignore"),
            &folder!("sdk/", "javascript/sdk/", ["formats.js", "spout.js", "wire.js"]),
        ),
    };
    [&[(language.manifest(), manifest), (".gitignore", ignored)], sdk].concat()
}

fn rust_sdk() -> Vec<ProjectFile> {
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
    [&[("sdk/Cargo.toml", template!("rust/sdk.toml.in"))][..], &top, &json].concat()
}

/// The author's file, and what exports it.
fn code(language: Language, kind: Kind) -> Vec<ProjectFile> {
    let (source, exports): (_, &[ProjectFile]) = match (language, kind) {
        (Language::Rust, Kind::Transformer) => (template!("rust/transformer.rs"), &[]),
        (Language::Rust, Kind::Provider) => (template!("rust/provider.rs"), &[]),
        (Language::Python, Kind::Transformer) => {
            (template!("python/transformer.py"), &folder!("sdk/", "python/sdk/", ["spout_transformer.py"]))
        }
        (Language::Python, Kind::Provider) => {
            (template!("python/provider.py"), &folder!("sdk/", "python/sdk/", ["spout_provider.py"]))
        }
        (Language::Javascript, Kind::Transformer) => {
            (template!("javascript/transformer.js"), &folder!("sdk/", "javascript/sdk/", ["transformer.js"]))
        }
        (Language::Javascript, Kind::Provider) => {
            (template!("javascript/provider.js"), &folder!("sdk/", "javascript/sdk/", ["provider.js"]))
        }
    };
    [&[(language.source(), source)], exports].concat()
}
