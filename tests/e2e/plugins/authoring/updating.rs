//! Projects with an older `sdk/`: they still build, and `--update-sdk` brings them up to date.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use sha2::{Digest, Sha256};
use spouthost_tests::{Spout, root};

use crate::support::author::{AuthorDir, finish};

const HINT: &str = "`spout plugin build --update-sdk` brings it up to date";

/// The projects `rust`, `python` and `javascript`, as the first release wrote them.
fn released() -> AuthorDir {
    let dir = AuthorDir::new();
    let archive = root().join("tests/released/projects.tar.gz");
    assert!(Command::new("tar").arg("-xzf").arg(archive).current_dir(dir.path("")).status().unwrap().success());
    fs::copy(root().join("Cargo.lock"), dir.path("rust/Cargo.lock")).unwrap();
    dir
}

/// Does to the JavaScript project what jco did for a plugin that imported `node:fs`.
fn damage(dir: &AuthorDir) {
    let added = "\n  // Added by Jco because bundled source imports node:fs.\n  import jco:node/fs@0.1.0;";
    dir.edit("javascript/sdk/wit/plugin.wit", |wit| {
        wit.replace("world transformer {", &format!("world transformer {{{added}"))
    });
    fs::create_dir_all(dir.path("javascript/sdk/wit/deps/jco-node-0.1.0")).unwrap();
    let package = "package jco:node@0.1.0;\ninterface fs { sync: func(); }\n";
    dir.write("javascript/sdk/wit/deps/jco-node-0.1.0/fs.wit", package);
}

/// Builds with a compiler that only makes an empty file. Other tests build what `new` writes, which an update must equal.
fn build_quickly(dir: &AuthorDir, words: &str) -> Spout {
    fs::create_dir_all(dir.path("bin")).unwrap();
    for tool in ["bin/jco", "bin/componentize-py"] {
        dir.write(tool, "#!/bin/sh\nfor last; do :; done\n: > \"$last\"\n");
        fs::set_permissions(dir.path(tool), fs::Permissions::from_mode(0o755)).unwrap();
    }
    finish(dir.command(&format!("plugin build {words}")).env("PATH", dir.path("bin")))
}

#[track_caller]
fn assert_as_new(dir: &AuthorDir, project: &str, flags: &str) {
    let fresh = AuthorDir::new();
    fresh.run(&format!("plugin new mine {flags}")).succeeds();
    assert_eq!(dir.contents(&format!("{project}/sdk")), fresh.contents("mine/sdk"));
}

fn assert_works(dir: &AuthorDir, name: &str) {
    let words = format!("plugin test {name}/{name}.wasm --input {name}/samples.jsonl --expect {name}/expected.jsonl");
    dir.run(&words).succeeds();
}

#[test]
fn a_released_rust_project_builds_before_and_after_an_update() {
    let dir = released();
    let before = dir.contents("rust/sdk");
    dir.run("plugin build rust").succeeds().logged(HINT);
    assert_eq!(dir.contents("rust/sdk"), before);
    assert_works(&dir, "rust");

    assert!(dir.run("plugin build rust --update-sdk").succeeds().stdout().contains("Updated sdk/"));
    assert_as_new(&dir, "rust", "--lang rust");
    assert_works(&dir, "rust");
}

#[test]
fn a_released_javascript_project_builds_and_loads_though_jco_damaged_it() {
    let dir = released();
    damage(&dir);
    let before = dir.contents("javascript/sdk");
    dir.run("plugin build javascript").succeeds().logged(HINT);
    assert_eq!(dir.contents("javascript/sdk"), before);
    assert_works(&dir, "javascript");
}

#[test]
fn a_released_python_project_builds() {
    released().run("plugin build python").succeeds().logged(HINT);
}

#[test]
fn an_update_gives_the_sdk_of_a_new_project() {
    let dir = released();
    damage(&dir);
    dir.edit("python/sdk/spout.py", |code| format!("\u{feff}{}", code.replace('\n', "\r\n")));
    for language in ["python", "javascript"] {
        build_quickly(&dir, &format!("{language} --update-sdk")).succeeds();
        assert_as_new(&dir, language, &format!("--lang {language}"));
        build_quickly(&dir, language).succeeds().never_logged(HINT);
    }
}

#[test]
fn a_failed_build_takes_its_update_back() {
    let dir = released();
    damage(&dir);
    dir.edit("javascript/plugin.js", |code| code + "let broken = ;");
    dir.edit("javascript/sdk/wire.js", |code| code + "// mine");
    dir.fails_to_build("javascript", "--update-sdk --force").logged("(plugin.js, line ");
}

#[test]
fn only_force_replaces_an_edited_file_and_it_keeps_a_copy() {
    let dir = released();
    dir.edit("javascript/sdk/wire.js", |code| code + "// mine");
    dir.write("javascript/sdk/wire.js.orig", "an earlier copy");
    dir.write("javascript/sdk/extra.js", "my own file");
    dir.fails_to_build("javascript", "--update-sdk").logged("your edits in sdk/wire.js: add `--force`");

    build_quickly(&dir, "javascript --update-sdk --force").succeeds();
    for (file, end) in [("wire.js.orig.orig", "// mine"), ("wire.js.orig", "copy"), ("extra.js", "my own file")] {
        let path = dir.path(&format!("javascript/sdk/{file}"));
        assert!(fs::read_to_string(&path).unwrap().ends_with(end));
        fs::remove_file(path).unwrap();
    }
    assert_as_new(&dir, "javascript", "--lang js");
}

#[test]
fn a_projects_checksums_tell_another_versions_files_from_edits() {
    let dir = AuthorDir::new();
    dir.run("plugin new mine --lang ts --kind provider").succeeds();
    let original = fs::read_to_string(dir.path("mine/sdk/formats.js")).unwrap();
    dir.write("mine/sdk/formats.js", "my edit");
    build_quickly(&dir, "mine").succeeds().never_logged(HINT);

    for file in ["sdk/wire.js", "sdk/gone.js", "sdk/../outside.js"] {
        dir.write(&format!("mine/{file}"), "another version");
        dir.edit("mine/sdk/checksums", |lines| format!("{lines}{:x}  {file}\n", Sha256::digest("another version")));
    }
    build_quickly(&dir, "mine").succeeds().logged(HINT);
    build_quickly(&dir, "mine --update-sdk").succeeds();
    assert!(dir.path("mine/outside.js").exists());
    assert_eq!(fs::read(dir.path("mine/sdk/formats.js")).unwrap(), b"my edit");
    dir.write("mine/sdk/formats.js", original);
    assert_as_new(&dir, "mine", "--lang ts --kind provider");
}
