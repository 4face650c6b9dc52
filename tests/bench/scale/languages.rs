//! Redaction in Python and JavaScript, built as an author would build it.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use spouthost_tests::{Pipeline, Spout, root};

const FIRST_RELEASE: &str = "2a56657";

pub(super) const PYTHON: Language = Language { name: "python", file: "plugin.py", source: include_str!("redact.py") };
pub(super) const JAVASCRIPT: Language =
    Language { name: "javascript", file: "plugin.js", source: include_str!("redact.js") };

pub(super) struct Language {
    name: &'static str,
    /// The author's file, and its text.
    file: &'static str,
    source: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sdk {
    Released,
    Current,
}

impl Language {
    pub(super) fn redact(&self, sdk: Sdk, pipeline: Pipeline) -> Pipeline {
        pipeline.transform(self.build(sdk), "")
    }

    /// A build is slow, so it is kept until the project changes, the SDK in it included.
    fn build(&self, sdk: Sdk) -> PathBuf {
        let scratch = tempfile::tempdir().expect("a temporary folder");
        let project = scratch.path().join("redact");
        output(Spout::command().args(["plugin", "new", "--lang", self.name]).arg(&project));
        fs::write(project.join(self.file), self.source).expect("a written source");
        if sdk == Sdk::Released {
            self.write_released_sdk(&project.join("sdk"));
        }

        let mut hasher = DefaultHasher::new();
        hash(&project, &mut hasher);
        let kept = root().join(format!("target/redact-{}-{:x}.wasm", self.name, hasher.finish()));
        if !kept.exists() {
            output(Spout::command().args(["plugin", "build"]).arg(&project));
            fs::copy(project.join("redact.wasm"), &kept).expect("a kept plugin");
        }
        kept
    }

    /// Replaces a project's SDK with the first release's, from the repository's history.
    fn write_released_sdk(&self, folder: &Path) {
        let git = |arguments: &[&str]| output(Command::new("git").current_dir(root()).args(arguments));
        fs::remove_dir_all(folder).and_then(|()| fs::create_dir_all(folder.join("wit"))).expect("an empty SDK");
        let copy = |from: &str, to: &str| fs::write(folder.join(to), git(&["show", from])).expect("a written file");
        copy(&format!("{FIRST_RELEASE}:wit/plugin.wit"), "wit/plugin.wit");
        let sdk = format!("{FIRST_RELEASE}:host/cli/templates/{}/sdk", self.name);
        for name in git(&["ls-tree", "--name-only", &sdk]).lines().filter(|name| !name.contains("provider")) {
            copy(&format!("{sdk}/{name}"), name);
        }
    }
}

fn output(command: &mut Command) -> String {
    let output = command.output().expect("the program runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("text")
}

fn hash(path: &Path, hasher: &mut DefaultHasher) {
    let Ok(entries) = path.read_dir() else {
        fs::read(path).expect("a file").hash(hasher);
        return;
    };
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    for path in &paths {
        hash(path, hasher);
    }
}
