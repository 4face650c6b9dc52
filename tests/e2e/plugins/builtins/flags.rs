//! `builtin:NAME` and `--jq`, in the commands that need no server.

use std::fs;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use spouthost::config::BUILTINS;
use spouthost_tests::{Kafka, Pipeline, Spout, root};

use crate::support::author::{AuthorDir, printed};

const ORDER: &str = r#"{"items":[{"email":"a@b.c","n":1},{"email":"d@e.f","n":2}]}"#;

/// Any other order of these stages, or any other owner of a setting, gives other values.
const CHAIN: &str =
    "--set by=10 --jq .items[]|.n*=($settings.by|tonumber) --plugin BuiltIn:Redact --set fields=email --jq [.email,.n]";

fn values(lines: &[Value]) -> Vec<String> {
    lines.iter().map(|line| line["fields"]["value"].to_string()).collect()
}

#[test]
fn each_name_stands_for_its_own_file_and_an_unknown_one_is_refused() {
    let dir = AuthorDir::new();
    for name in BUILTINS {
        let file = fs::read(root().join(format!("host/runtime/src/sandbox/builtins/{name}.wasm"))).unwrap();
        let report = printed(&dir.run(&format!("plugin inspect builtin:{name} --json"))).remove(0);
        assert_eq!(report["sha256"], format!("{:x}", Sha256::digest(&file)));
        assert_eq!(report["size"], file.len());
    }
    for command in ["plugin inspect", "plugin test", "check -b localhost:9092 -t orders --plugin"] {
        dir.run(&format!("{command} builtin:redcat")).exits_with(2).logged("did you mean `builtin:redact`");
    }
}

#[test]
fn stages_run_in_the_order_of_their_flags() {
    let topic = Kafka::shared().topic(1);
    topic.produce([ORDER]);
    let dir = AuthorDir::new();
    dir.write("samples", ORDER);
    for command in [
        format!("run -b {} -t {topic} --from earliest", topic.kafka().servers()),
        "plugin test --input samples".to_owned(),
    ] {
        assert_eq!(values(&printed(&dir.run(&format!("{command} {CHAIN}")))), [r#"["***",10]"#, r#"["***",20]"#]);
    }
    let refused = printed(&dir.run("plugin test builtin:split --set field=items --jq . --jq .n.x --input samples"));
    assert_eq!((&refused[0]["error"], &refused[0]["stage"]), (&json!("invalid"), &json!("jq-2")));
}

#[test]
fn flags_that_make_no_chain_are_refused() {
    let dir = AuthorDir::new();
    dir.write("orders.toml", "source.topics = ['orders']\ntransform = [{ jq = '.' }]");
    for (command, cause) in [
        ("plugin test", "say what to test"),
        ("plugin test orders.toml --jq .", "has its own settings and stages"),
        ("check orders.toml --jq .", "cannot be used with"),
        ("check -b localhost:9092 -t orders --set a=1", "--set needs --plugin or --jq"),
        ("check -b localhost:9092 -t orders --decode value", "schema registry"),
        ("check -b localhost:9092 -t orders --decode values", "did you mean `value`"),
    ] {
        dir.run(command).exits_with(2).logged(cause);
    }
}

#[test]
fn a_files_stages_are_tested_and_a_bad_program_or_setting_is_found_by_check() {
    let topic = Kafka::shared().topic(1);
    let split = || Pipeline::reading(&topic).transform("builtin:split", "settings.field = 'items'");
    let good = split().with("transform = [{ jq = '.n' }]");
    assert_eq!(values(&printed(&AuthorDir::new().test(good.path(), "", ORDER))), ["1", "2"]);

    let check = |pipeline: Pipeline| Spout::run(["check".as_ref(), pipeline.path().as_os_str()]);
    check(good).succeeds();
    check(split().with("transform = [{ jq = '.' }, { jq = 'nonesuch' }]"))
        .exits_with(2)
        .logged("nonesuch")
        .logged("jq-2");
    check(split().transform("builtin:redact", "")).exits_with(2).logged("builtin:redact").logged("`fields` is missing");
}
