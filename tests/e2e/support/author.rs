//! A folder in which a plugin's author runs commands.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;
use sha2::{Digest, Sha256};
use spouthost_tests::{PATIENCE, Spout, root};
use tempfile::TempDir;

/// An author's folder, outside the repository.
pub(crate) struct AuthorDir(TempDir);

impl AuthorDir {
    pub(crate) fn new() -> Self {
        Self(TempDir::with_prefix("spout author ").unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn edit(&self, name: &str, change: impl FnOnce(String) -> String) {
        self.write(name, change(fs::read_to_string(self.path(name)).unwrap()));
    }

    /// The number of the first line of a file that holds `code`.
    pub(crate) fn line_of(&self, name: &str, code: &str) -> usize {
        1 + fs::read_to_string(self.path(name)).unwrap().lines().position(|line| line.contains(code)).unwrap()
    }

    /// Everything in a folder, with a hash of each file's content.
    pub(crate) fn contents(&self, folder: &str) -> BTreeMap<PathBuf, Option<String>> {
        let (top, mut found) = (self.path(folder), BTreeMap::new());
        let mut pending = vec![top.clone()];
        while let Some(path) = pending.pop() {
            pending.extend(path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
            let hash = fs::read(&path).ok().map(|content| format!("{:.12x}", Sha256::digest(content)));
            found.insert(path.strip_prefix(&top).unwrap().into(), hash);
        }
        found
    }

    /// Builds a project, which must fail and change nothing in it.
    #[track_caller]
    pub(crate) fn fails_to_build(&self, project: &str, flags: &str) -> Spout {
        let before = self.contents(project);
        let build = self.run(&format!("plugin build {project} {flags}"));
        build.exits_with(2);
        assert_eq!(self.contents(project), before);
        build
    }

    /// `spout` with these words, in this folder, with the tools that tests/run installs.
    pub(crate) fn command(&self, words: &str) -> Command {
        let tools = ["target/python-tools/bin", "tests/node/node_modules/.bin"].map(|folder| root().join(folder));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(tools.into_iter().chain(std::env::split_paths(&path))).unwrap();
        let mut command = Spout::command();
        command.current_dir(self.0.path()).args(words.split_whitespace()).env("PATH", path);
        command.env("CARGO_TARGET_DIR", root().join("target"));
        command
    }

    pub(crate) fn run(&self, words: &str) -> Spout {
        finish(&mut self.command(words))
    }

    /// `spout plugin test PLUGIN FLAGS`, with `input` on stdin.
    pub(crate) fn test(&self, plugin: impl AsRef<Path>, flags: &str, input: impl AsRef<[u8]>) -> Spout {
        self.write("stdin", input);
        let stdin = File::open(self.path("stdin")).unwrap();
        finish(self.command("plugin test").arg(plugin.as_ref()).args(flags.split_whitespace()).stdin(stdin))
    }
}

pub(crate) fn finish(command: &mut Command) -> Spout {
    wait_for_build(Spout::spawn(command))
}

/// Waits for longer than the harness does, as compilers are slow on a busy machine.
pub(crate) fn wait_for_build(spout: Spout) -> Spout {
    let deadline = Instant::now() + 10 * PATIENCE;
    while spout.is_running() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    spout.wait();
    spout
}

/// The lines of JSON that a successful command printed.
pub(crate) fn printed(spout: &Spout) -> Vec<Value> {
    spout.succeeds().stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
