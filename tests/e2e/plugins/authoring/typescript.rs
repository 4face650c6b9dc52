//! A TypeScript project: it type-checks, builds, and names its own lines.

use std::process::Command;

use spouthost_tests::root;

use crate::support::author::{AuthorDir, printed};

/// What tsc finds wrong in a project, if anything.
fn type_errors(dir: &AuthorDir, project: &str) -> Option<String> {
    let mut tsc = Command::new(root().join("tests/node/node_modules/.bin/tsc"));
    let output = tsc.current_dir(dir.path(project)).output().unwrap();
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stdout).into())
}

#[test]
fn both_kinds_type_check_and_a_records_fields_have_types() {
    let dir = AuthorDir::new();
    for kind in ["transformer", "provider"] {
        dir.run(&format!("plugin new {kind} --lang ts --kind {kind}")).succeeds();
        assert_eq!(type_errors(&dir, kind), None);
    }
    dir.edit("transformer/plugin.ts", |code| code.replace("?.total", "?.totl").replace("record.key", "record.kye"));
    let errors = type_errors(&dir, "transformer").unwrap();
    assert!(errors.contains("'totl' does not exist on type 'Order'") && errors.contains("'kye'"), "{errors}");
}

#[test]
fn the_template_builds_and_its_errors_name_their_lines() {
    let dir = AuthorDir::new();
    dir.run("plugin new mine --lang typescript").succeeds();
    dir.edit("mine/plugin.ts", |code| {
        let check = "check(record.text());\n  // A record with";
        format!("import {{ check }} from './check.ts';\n{}", code.replace("// A record with", check))
    });
    dir.write("mine/check.ts", "type Text = string | null;\nlet broken: = 1;\n");
    dir.fails_to_build("mine", "").logged("(check.ts, line 2)");

    let check = "type Text =\n  | string\n  | null;\n\nexport function check(text: Text): void {
        if (text === 'bad') throw new RangeError('too bad');\n}\n";
    dir.write("mine/check.ts", check);
    dir.run("plugin build mine").succeeds().never_logged("hint");
    dir.run("plugin test mine/mine.wasm --input mine/samples.jsonl --expect mine/expected.jsonl").succeeds();
    let lines = printed(&dir.test("mine/mine.wasm", "", "bad\n{"));
    assert_eq!(lines[0]["message"], "RangeError: too bad (check.ts, line 6)");
    let place = format!("(plugin.ts, line {})", dir.line_of("mine/plugin.ts", "record.json()"));
    assert!(lines[1]["message"].as_str().unwrap().ends_with(&place), "{}", lines[1]);
}
