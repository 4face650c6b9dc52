//! The loop of a plugin's author: `spout plugin new`, `build`, `test` and `inspect`.

mod languages;
mod trying;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use spouthost_tests::{Spout, root};
use tempfile::TempDir;

/// An author's folder, outside the repository.
pub(crate) struct Desk(TempDir);

impl Desk {
    pub(crate) fn new() -> Self {
        Self(TempDir::with_prefix("spout author ").unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn edit(&self, name: &str, change: impl FnOnce(String) -> String) {
        self.write(name, change(fs::read_to_string(self.path(name)).unwrap()));
    }

    /// `spout` with these words, in this folder, with the tools that tests/run installs.
    fn command(&self, words: &str) -> Command {
        let tools = ["target/python-tools/bin", "tests/node/node_modules/.bin"].map(|folder| root().join(folder));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(tools.into_iter().chain(std::env::split_paths(&path))).unwrap();
        let mut command = Spout::command();
        command.current_dir(self.0.path()).args(words.split_whitespace()).env("PATH", path);
        command.env("CARGO_TARGET_DIR", root().join("target"));
        command
    }

    fn run(&self, words: &str) -> Spout {
        finish(&mut self.command(words))
    }

    /// `spout plugin test PLUGIN FLAGS`, with `input` on stdin.
    pub(crate) fn test(&self, plugin: impl AsRef<Path>, flags: &str, input: impl AsRef<[u8]>) -> Spout {
        self.write("stdin", input);
        let stdin = File::open(self.path("stdin")).unwrap();
        finish(self.command("plugin test").arg(plugin.as_ref()).args(flags.split_whitespace()).stdin(stdin))
    }
}

fn finish(command: &mut Command) -> Spout {
    outlast(Spout::spawn(command))
}

/// Waits for longer than the harness does, as compilers are slow on a busy machine.
pub(crate) fn outlast(spout: Spout) -> Spout {
    for _ in 0..90_000 {
        if spout.is_running() {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
    spout.wait();
    spout
}

/// The lines of JSON that a successful command printed.
pub(crate) fn printed(spout: &Spout) -> Vec<Value> {
    spout.succeeds().stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn new_refuses_a_bad_name_and_a_folder_in_use() {
    let desk = Desk::new();
    desk.run("plugin new 1st").exits_with(2).logged("starting with a letter");
    desk.run("plugin new deep/Mine --lang PY").succeeds();
    desk.write("deep/Mine/plugin.py", "mine");
    desk.run("plugin new deep/Mine --lang python").exits_with(2).logged("is already there");
    assert_eq!(fs::read(desk.path("deep/Mine/plugin.py")).unwrap(), b"mine");
}

#[test]
fn build_names_the_command_that_installs_a_missing_tool() {
    let desk = Desk::new();
    desk.run("plugin build").exits_with(2).logged("spout plugin new");
    for (language, install) in [("rust", "rustup"), ("python", "pip install componentize-py"), ("js", "npm install")] {
        desk.run(&format!("plugin new {language} --lang {language}")).succeeds();
        finish(desk.command("plugin build").arg(language).env("PATH", desk.path("none"))).exits_with(2).logged(install);
    }
}

#[test]
fn bash_completes_a_command_and_the_schema_is_json() {
    let desk = Desk::new();
    desk.write("spout.bash", desk.run("completions bash").succeeds().stdout());
    let script =
        "source spout.bash; COMP_WORDS=(spout plugin insp); COMP_CWORD=2; _spout spout insp plugin; echo $COMPREPLY";
    let bash = Command::new("bash").current_dir(desk.path("")).args(["-c", script]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&bash.stdout), "inspect\n");

    let schema: Value = serde_json::from_str(&desk.run("schema").succeeds().stdout()).unwrap();
    assert_eq!(schema["properties"]["transform"]["items"]["required"][0], "plugin");
}
