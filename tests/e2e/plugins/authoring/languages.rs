//! Each language, from `new` to a run against Kafka.
//!
//! A Python or JavaScript build is slow, so each has one: its template, with a tour of the SDK behind a setting.

use std::fs;
use std::process::Command;

use serde_json::json;
use spouthost_tests::{Kafka, Pipeline, Record, Registry, Schema, Serializer, deserialize_values, root, unique};

use crate::plugins::examples::producers::assert_reads_or_explains;
use crate::support::author::{AuthorDir, printed, wait_for_build};

const PROVIDED: &str = r#"plugin test mine/mine.wasm --input mine/samples.txt --expect mine/expected.jsonl"#;

#[test]
fn rust() {
    let dir = start("rust", "transformer");
    dir.edit("mine/src/lib.rs", |code| code.replace("let Some(total)", "assert!(value != b\"[]\");\nlet Some(total)"));
    build_and_run(&dir);
    assert_eq!(printed(&dir.run("plugin inspect mine/mine.wasm --json"))[0]["packed"], true);
    let unplanned = printed(&dir.test("mine/mine.wasm", "", "{\n[]"));
    let place = |code| format!("src/lib.rs, line {}", dir.line_of("mine/src/lib.rs", code));
    assert!(
        unplanned[0]["message"].as_str().unwrap().ends_with(&format!("({})", place("Json::parse"))),
        "{unplanned:?}"
    );
    let panicked = format!("panicked at src/lib.rs:{}:", dir.line_of("mine/src/lib.rs", "assert!"));
    assert!(unplanned[1]["message"].as_str().unwrap().contains(&panicked), "{unplanned:?}");

    // Cargo rewrites this lock file before it finds the mistake.
    fs::copy(root().join("Cargo.lock"), dir.path("mine/Cargo.lock")).unwrap();
    dir.edit("mine/src/lib.rs", |code| code + "mistake");
    let mistake = format!("src/lib.rs:{}:", dir.line_of("mine/src/lib.rs", "mistake"));
    dir.fails_to_build("mine", "").logged(&mistake).logged("cargo could not build");

    // Cargo would build both projects into one file, so they take turns.
    let dir = start("rust", "provider");
    dir.run("plugin build mine").succeeds();
    dir.run(PROVIDED).succeeds();
    dir.run("check mine/pipeline.toml").succeeds();
}

#[test]
fn python() {
    let dir = start("python", "transformer");
    dir.edit("mine/plugin.py", |code| {
        code.replace("import Invalid", "import Hold, Output, Retry, state, Invalid")
            .replace("def transform", "def template")
            + include_str!("tour.py")
    });
    build_and_run(&dir);
    take_tour(&dir, "(plugin.py, line ");
}

#[test]
fn javascript() {
    let dir = super::javascript::toured();
    build_and_run(&dir);
    take_tour(&dir, "(plugin.js, line ");
    super::javascript::check(&dir);
}

/// These run outside WebAssembly, to save two more builds.
#[test]
fn python_and_javascript_providers_export_their_pattern() {
    let stdout = |command: &mut Command| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let dir = start("python", "provider");
    let mut bindings = Command::new(root().join("target/python-tools/bin/componentize-py"));
    stdout(bindings.current_dir(dir.path("mine")).args(["-d", "sdk/wit", "-w", "topic-provider", "bindings", "."]));
    let script = "from sdk.spout_provider import *
print(PatternProvider().create([('region', types.FieldValue_Text('us'))], []).include)";
    let mut python = Command::new("python3");
    assert_eq!(stdout(python.current_dir(dir.path("mine")).env("PYTHONPATH", "sdk").args(["-c", script])), "us\\..*\n");

    let dir = start("javascript", "provider");
    let script = "import('./sdk/provider.js').then(it =>
        console.log(it.patternProvider.create([['region', { tag: 'text', val: 'us' }]], []).include))";
    assert_eq!(stdout(Command::new("node").current_dir(dir.path("mine")).args(["-e", script])), "us\\..*\n");
}

fn start(language: &str, kind: &str) -> AuthorDir {
    let dir = AuthorDir::new();
    dir.run(&format!("plugin new mine --lang {language} --kind {kind}")).succeeds();
    if language == "rust" {
        // With the same versions, what the example plugins compiled is used again.
        fs::copy(root().join("Cargo.lock"), dir.path("mine/Cargo.lock")).unwrap();
    }
    dir
}

fn build_and_run(dir: &AuthorDir) {
    dir.run("plugin build mine").succeeds();
    dir.run("plugin test mine/mine.wasm --input mine/samples.jsonl --expect mine/expected.jsonl").succeeds();
    assert_reads_or_explains(&dir.path("mine/mine.wasm"), "");

    let orders = [r#"{"total":100}"#, r#"{"total":99.5}"#, r#"{"total":1e3}"#];
    let topic = Kafka::shared().topic(1);
    topic.produce(orders.map(Record::new));
    dir.edit("mine/pipeline.toml", |file| file.replace("[\"orders\"]", &format!("['{topic}']\nend = 'latest'")));
    let run = dir.run(&format!("run mine/pipeline.toml -b {} -g {}", topic.kafka().servers(), unique("mine")));
    assert_eq!(run.succeeds().values(), [orders[0], orders[2]]);
    filter_avro(dir);
}

/// The template needs no change for Avro, and a long that no double can hold survives it.
fn filter_avro(dir: &AuthorDir) {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let fields = ["id", "total"].map(|name| json!({"name": name, "type": "long"}));
    let schema = Schema::avro(json!({"type": "record", "name": "Order", "fields": fields}));
    let orders = [100, 99].map(|total| json!({"id": (1_i64 << 53) + 1, "total": total}));
    input.produce(Serializer::values(&input, &schema).write(orders.clone()));
    let pipeline = Pipeline::reading(&input).transform(dir.path("mine/mine.wasm"), "");
    let pipeline =
        pipeline.with(format!("source.decode = 'value'\nschema_registry.url = '{}'", Registry::shared().url()));
    let pipeline = pipeline.with(format!("[[sink]]\ntype = 'kafka'\ntopic = '{output}'\nencode = 'source'"));
    wait_for_build(pipeline.bounded().start()).succeeds();
    assert_eq!(deserialize_values(&output.read()), orders[..1]);
}

fn take_tour(dir: &AuthorDir, unplanned: &str) {
    let input = ["types", "extras", "retry", "hold", "misshapen", "not json"].map(|value| {
        json!({"key": "k", "value": value, "timestamp": 7, "headers": [["h", "1"], ["n", null]]}).to_string()
    });
    let lines = printed(&dir.test("mine/mine.wasm", "--set tour=on --attempt 2", input.join("\n")));
    let [types, extras, plain, retry, hold, misshapen, broken] = &lines[..] else { panic!("{lines:#?}") };
    let every_type =
        json!({"n": null, "b": true, "i": 1u64 << 40, "f": 1.5, "t": "é", "y": {"base64": "/w=="}, "j": {"a": [1]}});
    assert_eq!((&types["stream"], &types["fields"]), (&json!("all"), &every_type));
    assert_eq!(
        json!(["fields", "headers", "route", "to_partition", "timestamp"].map(|name| &extras[name])),
        json!([{"key": "k", "value": "1"}, [["h", "1"], ["n", null], ["tour", "on"]], "eu", 3, 9])
    );
    assert_eq!(plain["fields"], json!({"key": null, "value": ["test", 1, 7, 2]}));
    let errors = [
        (retry, "retry", "later"),
        (hold, "hold", "wait"),
        (misshapen, "invalid", "key, value"),
        (broken, "invalid", unplanned),
    ];
    for (line, kind, message) in errors {
        assert!(line["error"] == kind && line["message"].as_str().unwrap().contains(message), "{line}");
    }
    let input = [("count", 0), ("count, and fail", 0), ("count", 59), ("count", 119), ("forget", 119), ("count", 119)];
    let input =
        input.map(|(value, second)| json!({"key": "k", "value": value, "timestamp": second * 1000}).to_string());
    let lines = printed(&dir.test("mine/mine.wasm", "--set tour=on", input.join("\n")));
    let seen = Vec::from_iter(lines.iter().map(|line| &line["fields"]["value"]));
    assert_eq!(json!(seen), json!([[0], null, [0, 2], [3], [3, 4], [5]]));
    dir.test("mine/mine.wasm", "--set refuse=yes", "").exits_with(2).logged(": refused");
}
