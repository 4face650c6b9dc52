//! `spout plugin build`

use std::fs;
use std::io::{ErrorKind, stderr};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context;
use bytesize::ByteSize;
use clap::{Args, ValueEnum};
use serde_json::Value;
use spouthost::invalid;

use super::input;
use super::project::{Kind, Language, check_name};
use crate::output::print;

const RUST_TARGET: &str = "wasm32-wasip2";

const CARGO: Tool = Tool {
    program: "cargo",
    local: None,
    install: "install Rust with rustup, then run `rustup target add wasm32-wasip2`",
};
const COMPONENTIZE_PY: Tool =
    Tool { program: "componentize-py", local: Some(".venv/bin"), install: "run `pip install componentize-py==0.25.1`" };
const JCO: Tool = Tool {
    program: "jco",
    local: Some("node_modules/.bin"),
    install: "run `npm install --save-dev @bytecodealliance/jco@1.42.0` in the project",
};

/// Build the project in a folder into NAME.wasm, with cargo, componentize-py or jco
#[derive(Args)]
#[command(after_help = "Example:\n  spout plugin build large-orders")]
pub(super) struct BuildCommand {
    /// The project's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
}

struct Project {
    folder: PathBuf,
    language: Language,
    name: String,
}

struct Tool {
    program: &'static str,
    /// Where a project may have a copy of its own, which is used in place of the one on the path.
    local: Option<&'static str>,
    install: &'static str,
}

impl BuildCommand {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let project = Project::find(&self.folder)?;
        // A watcher of the plugin's file must never find half of it.
        let partial = project.folder.join(format!(".{}.partial.wasm", project.name));
        let built = match project.language {
            Language::Rust => project.build_rust(&partial),
            Language::Python => project.build_python(&partial),
            Language::Javascript => project.build_javascript(&partial),
        };
        if built.is_err() {
            let _ = fs::remove_file(&partial);
            return built;
        }
        let output = self.folder.join(format!("{}.wasm", project.name));
        fs::rename(&partial, &output).with_context(|| format!("cannot write {output:?}"))?;
        print(format_args!("Built {} ({})", output.display(), ByteSize(output.metadata()?.len())))
    }
}

impl Project {
    fn find(folder: &Path) -> anyhow::Result<Self> {
        let is_used = |it: &&Language| [it.manifest(), it.source()].iter().all(|file| folder.join(file).is_file());
        let &language = Language::value_variants().iter().find(is_used).ok_or_else(|| {
            invalid!(
                "{folder:?} has no Cargo.toml with src/lib.rs, pyproject.toml with plugin.py, or package.json with \
                 plugin.js: name a project's folder, or start one with `spout plugin new`"
            )
        })?;
        let path = folder.join(language.manifest());
        let text = input::read(&path)?;
        let manifest: Result<Value, String> = match language {
            Language::Javascript => serde_json::from_str(&text).map_err(|error| error.to_string()),
            _ => toml::from_str(&text).map_err(|error| error.to_string()),
        };
        let manifest = manifest.map_err(|why| invalid!("cannot read {path:?}: {why}"))?;
        let name = ["/package/name", "/project/name", "/name"].iter().find_map(|key| manifest.pointer(key)?.as_str());
        let name = name.ok_or_else(|| invalid!("{path:?} has no `name`"))?;
        // An npm name may have a scope.
        let name = name.rsplit('/').next().unwrap_or(name).to_owned();
        check_name(&name)?;
        Ok(Self { folder: folder.canonicalize()?, language, name })
    }

    fn build_rust(&self, output: &Path) -> anyhow::Result<()> {
        self.check_rust_target()?;
        let mut cargo = CARGO.command(&self.folder);
        cargo.args(["build", "--target", RUST_TARGET, "--message-format", "json-render-diagnostics"]);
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
    fn check_rust_target(&self) -> anyhow::Result<()> {
        let mut rustc = Command::new("rustc");
        rustc.current_dir(&self.folder).args(["--print", "target-libdir", "--target", RUST_TARGET]);
        match rustc.output() {
            Ok(said) if said.status.success() && !Path::new(String::from_utf8_lossy(&said.stdout).trim()).exists() => {
                Err(invalid!("Rust's WebAssembly target is not installed: run `rustup target add {RUST_TARGET}`"))
            }
            _ => Ok(()),
        }
    }

    fn build_python(&self, output: &Path) -> anyhow::Result<()> {
        let kind = self.kind(|kind| format!("sdk/spout_{kind}.py"))?;
        let mut tool = COMPONENTIZE_PY.command(&self.folder);
        // This is where it looks for the packages that the plugin imports.
        if self.folder.join(".venv").is_dir() {
            tool.env("VIRTUAL_ENV", self.folder.join(".venv"));
        }
        tool.args(["--wit-path", "sdk/wit", "--world", kind.world(), "componentize", "-p", ".", "-p", "sdk"]);
        COMPONENTIZE_PY.run(tool.arg(format!("spout_{}", kind.name())).arg("--output").arg(output)).map(drop)
    }

    fn build_javascript(&self, output: &Path) -> anyhow::Result<()> {
        let entry = |kind: &str| format!("sdk/{kind}.js");
        let kind = self.kind(entry)?;
        let mut tool = JCO.command(&self.folder);
        tool.args(["componentize", &entry(kind.name()), "--bundle", "--wit", "sdk/wit", "--world-name", kind.world()]);
        JCO.run(tool.args(["--disable", "http", "fetch-event", "--out"]).arg(output)).map(drop)
    }

    /// The project's kind, going by which file of exports it has.
    fn kind(&self, exports: impl Fn(&str) -> String) -> anyhow::Result<Kind> {
        let kind = Kind::value_variants().iter().find(|kind| self.folder.join(exports(kind.name())).is_file());
        kind.copied().ok_or_else(|| {
            let missing = exports(Kind::Transformer.name());
            invalid!("{missing} is missing: copy the folder sdk from a project that `spout plugin new` writes")
        })
    }
}

impl Tool {
    fn command(&self, folder: &Path) -> Command {
        let local = self.local.map(|local| folder.join(local).join(self.program)).filter(|path| path.exists());
        let mut command = Command::new(local.unwrap_or_else(|| self.program.into()));
        command.current_dir(folder).stdout(stderr()).stderr(Stdio::inherit());
        command
    }

    /// Returns what the tool printed, if that was piped.
    fn run(&self, command: &mut Command) -> anyhow::Result<Vec<u8>> {
        let Self { program, install, .. } = self;
        match command.output() {
            Ok(output) if output.status.success() => Ok(output.stdout),
            Ok(output) => Err(invalid!("{program} could not build the plugin ({})", output.status)),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(invalid!("{program} is not installed: {install}")),
            Err(error) => Err(error).with_context(|| format!("cannot run {program}")),
        }
    }
}
