//! The loop of a plugin's author: `spout plugin new`, `build`, `test` and `inspect`.

mod agreement;
mod decoding;
mod javascript;
mod languages;
mod python;
mod trying;
mod typescript;
mod updating;

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::author::{AuthorDir, finish};

#[test]
fn new_refuses_a_bad_name_and_a_folder_in_use() {
    let dir = AuthorDir::new();
    dir.run("plugin new 1st").exits_with(2).logged("starting with a letter");
    dir.run("plugin new deep/Mine --lang PY").succeeds();
    dir.write("deep/Mine/plugin.py", "mine");
    dir.run("plugin new deep/Mine --lang python").exits_with(2).logged("is already there");
    assert_eq!(fs::read(dir.path("deep/Mine/plugin.py")).unwrap(), b"mine");
}

#[test]
fn build_names_the_command_that_installs_a_missing_tool() {
    let dir = AuthorDir::new();
    dir.run("plugin build").exits_with(2).logged("spout plugin new");
    for (language, install) in [("rust", "rustup"), ("python", "pip install componentize-py"), ("js", "npm install")] {
        dir.run(&format!("plugin new {language} --lang {language}")).succeeds();
        finish(dir.command("plugin build").arg(language).env("PATH", dir.path("none"))).exits_with(2).logged(install);
    }
}

#[test]
fn bash_completes_a_command_and_the_schema_is_json() {
    let dir = AuthorDir::new();
    dir.write("spout.bash", dir.run("completions bash").succeeds().stdout());
    let script =
        "source spout.bash; COMP_WORDS=(spout plugin insp); COMP_CWORD=2; _spout spout insp plugin; echo $COMPREPLY";
    let bash = Command::new("bash").current_dir(dir.path("")).args(["-c", script]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&bash.stdout), "inspect\n");

    let schema: Value = serde_json::from_str(&dir.run("schema").succeeds().stdout()).unwrap();
    let kinds = serde_json::json!([{"required": ["plugin"]}, {"required": ["jq"]}, {"required": ["lookup"]}]);
    assert_eq!(schema["properties"]["transform"]["items"]["oneOf"], kinds);
}
