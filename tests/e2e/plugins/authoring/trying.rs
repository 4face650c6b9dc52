//! `spout plugin test` and `inspect`.

use std::fs;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use spouthost_tests::{Kafka, Pipeline, Record, plugin};

use crate::support::author::{AuthorDir, finish, printed};

#[test]
fn test_prints_tuples_errors_and_each_records_time() {
    let run = AuthorDir::new().test(plugin("scripted"), "", "\u{feff}one\r\n\r\n!filter\r\n!panic\r\nlast");
    let lines = printed(&run);
    assert_eq!(
        json!([&lines[0]["fields"]["value"], &lines[1]["error"], &lines[2]["offset"]]),
        json!(["one", "invalid", 3])
    );
    run.logged("line 1: 1 tuple in ").logged("line 3: filtered in ").logged("line 4: invalid in ");
    run.logged("records: 4, tuples: 2, filtered: 1, errors: 1");
}

#[test]
fn expect_passes_the_same_output_however_it_is_saved_and_shows_a_diff_of_another() {
    let (dir, redact, input) = (AuthorDir::new(), plugin("redact"), "{\"a\":1}\n{\"b\":2}\n");
    let mut lines = printed(&dir.test(&redact, "--set fields=a", input));
    lines.iter_mut().for_each(Value::sort_all_objects);
    dir.write("expected", format!("\u{feff}{:#}\n\n{:#}", lines[0], lines[1]).replace('\n', "\r\n"));
    dir.test(&redact, "--set fields=a --expect expected", input).succeeds();

    let diff = dir.test(&redact, "--set fields=a,b --expect expected", input).exits_with(1).stdout();
    let changed = |sign, text| diff.lines().any(|line| line.starts_with(sign) && line.contains(text));
    assert!(changed(' ', r#"\"a\""#) && changed('-', r#"\"b\":2"#) && changed('+', r#"\"b\":\"***"#), "{diff}");
    dir.test(&redact, "--set fields=a --expect expected", "{\"a\":1}").exits_with(1);
    dir.test(&redact, "--set fields=a --expect missing", input).exits_with(2).logged("cannot read missing");
}

#[test]
fn a_dead_letter_becomes_a_test_in_one_pipe() {
    let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.produce([Record::new("fine"), Record::new("!invalid").key(b"\xff").timestamp(7).header("h", "1")]);
    let pipeline = Pipeline::reading(&input).transform(plugin("scripted"), "").dead_letters(&dead).bounded();
    pipeline.run().succeeds();
    let dir = AuthorDir::new();
    let letters = finish(dir.command("dead-letters list --json").arg(pipeline.path())).succeeds().stdout();

    assert_eq!(printed(&dir.test(pipeline.path(), "", &letters))[0]["message"], "marked invalid");
    let mended = json!({
        "stream": "default", "topic": input.name(), "partition": 0, "offset": 1, "timestamp": 7,
        "fields": {"key": {"base64": "/w=="}, "value": "!invalid"}, "headers": [["h", "1"]],
    });
    assert_eq!(printed(&dir.test(plugin("scripted"), "--set markers=false", &letters)), [mended]);
}

#[test]
fn what_kcat_prints_for_binary_records_gives_their_bytes() {
    let start = br#"{"topic":"t","partition":0,"offset":0,"tstype":"create","ts":7,"broker":1,"#;
    let binary = b"\"headers\":[\"h\",\"\xff\\u0000\"],\"key\":\"\\u0000\\n\xc8\",\"payload\":\"caf\xc3\xa9\"}\r\n";
    let tombstone = b"\"key\":\"caf\xc3\xa9\",\"payload\":null}\n";
    let lines =
        printed(&AuthorDir::new().test(plugin("passthrough"), "", [&start[..], binary, start, tombstone].concat()));
    assert_eq!(lines[0]["fields"], json!({"key": {"base64": "AArI"}, "value": "café"}));
    assert_eq!(lines[0]["headers"], json!([["h", {"base64": "/wA="}]]));
    assert_eq!(lines[1]["fields"], json!({"key": "café", "value": null}));

    AuthorDir::new()
        .test(plugin("passthrough"), "", b"{\"key\":null,\"value\":\"caf\xe9\"}")
        .exits_with(2)
        .logged("not UTF-8");
}

#[test]
fn inspect_tells_what_a_plugin_is() {
    let (dir, bytes) = (AuthorDir::new(), fs::read(plugin("route")).unwrap());
    dir.write("route.wasm", &bytes);
    let report = printed(&dir.run("plugin inspect route.wasm --json --set field=f --set streams=a")).remove(0);
    assert_eq!(
        json!(["kind", "wit", "size", "sha256", "packed"].map(|name| &report[name])),
        json!(["transformer", "spout:plugin@1.0.0", bytes.len(), format!("{:x}", Sha256::digest(&bytes)), true])
    );
    assert_eq!(report["streams"][0], json!({"name": "a", "fields": ["key", "value"]}));

    let text = dir.run("plugin inspect route.wasm").succeeds().stdout();
    assert!(text.contains("the setting `streams` is missing") && text.contains("wasi:io@0.2"), "{text}");
    assert!(finish(dir.command("plugin inspect").arg(plugin("by-region"))).stdout().starts_with("kind     provider\n"));
    dir.write("text.wasm", "text");
    dir.run("plugin inspect text.wasm").exits_with(2).logged("not a WebAssembly component");
}

#[test]
fn a_tuple_that_the_files_sink_would_refuse_is_an_error() {
    let dir = AuthorDir::new();
    dir.write("order.avsc", r#"{"type":"record","name":"Order","fields":[{"name":"id","type":"long"}]}"#);
    let samples = r#"{"key":"a","value":{"id":1}}
        {"key":null,"value":{"id":"one"}}
        {"key":"..","value":"not JSON"}"#;
    for (sink, causes) in [
        ("type = 'kafka', topic = 'out', encode = { value = 'order.avsc' }", ["", "id", "does not fit"]),
        ("type = 'kafka', topic = 'out.{route}'", ["needs a `route`"; 3]),
        ("type = 'http', url = 'http://127.0.0.1:1/{key}'", ["", "needs a key", "only dots"]),
        (
            "type = 'http', url = 'http://127.0.0.1:1/', body = 'value', batch = { records = 2 }",
            ["", "", "is not JSON"],
        ),
        ("type = 'postgres', url = 'postgres://a@127.0.0.1:1/a', table = 'a'", ["", "", "not a JSON object"]),
    ] {
        let head = "source.topics = ['in']\nschema_registry.url = 'http://127.0.0.1:1'";
        let stage = "transform = [{ plugin = 'builtin:passthrough' }]";
        dir.write("p.toml", format!("{head}\n{stage}\nsink = [{{ type = 'drop' }}, {{ {sink} }}]"));
        let lines = printed(&dir.test(dir.path("p.toml"), "", samples));
        for (offset, cause) in causes.into_iter().enumerate() {
            let error = lines.iter().find(|line| line["offset"] == offset && line["error"] == "invalid");
            let said = error.map_or(String::new(), |error| format!("{} {}", error["stage"], error["message"]));
            let is_right =
                if cause.is_empty() { said.is_empty() } else { said.contains("sink 2") && said.contains(cause) };
            assert!(is_right, "{sink}, record {offset}: {said}");
        }
    }
}
