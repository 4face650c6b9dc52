//! What is particular to JavaScript: its errors, what its engine lacks, its numbers and its packed export.
//!
//! A build is slow, so the checks of a running plugin share the one in `languages::javascript`.

use serde_json::{Value, json};
use spouthost_tests::{Kafka, Pipeline};

use super::agreement::assert_agrees;
use crate::support::author::{AuthorDir, printed, wait_for_build};

const WASM: &str = "mine/mine.wasm";

/// 2^53 + 1 and its neighbours, most of which round to the same double.
const LARGE: &str = r#"{"id":9007199254740993,"others":[9007199254740992,-9007199254740993,123456789012345678901234567890,1e+21,1000000000000000000001]}"#;

/// The template, with a tour of the SDK behind a setting.
pub(super) fn toured() -> AuthorDir {
    let dir = AuthorDir::new();
    dir.run("plugin new mine --lang javascript").succeeds();
    dir.edit("mine/plugin.js", |code| {
        code.replace("{ Invalid }", "{ exact, Hold, Invalid, Output, Retry, state }")
            .replace("export function transform", "function template")
            + include_str!("tour.js")
    });
    dir
}

pub(super) fn check(dir: &AuthorDir) {
    errors_name_the_authors_line(dir);
    what_the_engine_lacks_holds_the_record(dir);
    large_integers_keep_their_digits(dir);
    settings_keep_their_signs_and_digits(dir);
    dates_and_bigints_can_be_returned(dir);
    the_two_exports_agree(dir);
}

fn tour(dir: &AuthorDir, values: &[&str]) -> Vec<Value> {
    let samples = Vec::from_iter(values.iter().map(|value| json!({"key": null, "value": value}).to_string()));
    printed(&dir.test(WASM, "--set tour=on", samples.join("\n")))
}

fn place(dir: &AuthorDir, code: &str) -> String {
    format!("(plugin.js, line {})", dir.line_of("mine/plugin.js", code))
}

#[track_caller]
fn assert_error(line: &Value, kind: &str, start: &str, end: &str) {
    let message = line["message"].as_str().unwrap_or_default();
    assert!(line["error"] == kind && message.starts_with(start) && message.ends_with(end), "{start}...{end}: {line}");
}

fn errors_name_the_authors_line(dir: &AuthorDir) {
    let mistake = place(dir, r#"header("none")"#);
    let lines = tour(dir, &["mistake", "{"]);
    assert_error(&lines[0], "invalid", "TypeError: ", &mistake);
    assert_error(&lines[1], "invalid", "SyntaxError: ", &place(dir, "yield* numbers"));

    let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.produce(["mistake"]);
    let pipeline = Pipeline::reading(&input).transform(dir.path(WASM), "settings.tour = 'on'");
    let run = wait_for_build(pipeline.with(format!("dead_letter.topic = '{dead}'")).bounded().start());
    run.logged(&mistake);
    let letter = &dead.read()[0];
    assert!(letter.headers.iter().any(|(_, it)| it.as_ref().is_some_and(|it| it.ends_with(mistake.as_bytes()))));
}

fn what_the_engine_lacks_holds_the_record(dir: &AuthorDir) {
    let lacking = [
        ("fetch", "`fetch` is not available: a plugin has no network; fetch the data with a `lookup`", "fetch(\"http"),
        ("fetch, and hide it", "`fetch` is not available", "fetch(new URL"),
        ("setTimeout", "`setTimeout` is not available: a plugin has no way to wait; throw `Retry`", "setTimeout(("),
        ("setInterval", "`setInterval` is not available", "setInterval(("),
        ("setImmediate", "`setTimeout` is not available", "setImmediate(("),
        ("AbortSignal.timeout", "`AbortSignal.timeout` is not available", "timeout(5)"),
        ("Intl", "`Intl` is not available: the engine has no locale or Unicode data; use a package", "new Intl"),
        ("normalize", "`normalize` is not available", "\"é\".normalize"),
    ];
    let others = ["normalize a number", "promise", "do without Intl"];
    let lines = tour(dir, &[&lacking.map(|(value, ..)| value)[..], &others].concat());
    for (line, (_, start, code)) in lines.iter().zip(lacking) {
        assert_error(line, "hold", start, &place(dir, code));
    }
    let [number, promise, without] = &lines[lacking.len()..] else { panic!("{lines:#?}") };
    assert_error(number, "invalid", "TypeError", &place(dir, "offset.normalize"));
    assert_error(promise, "hold", "`transform` cannot be async", "");
    assert_eq!(without["fields"]["value"], "undefined");
}

/// These compare text, as serde_json would round the longest numbers too.
fn large_integers_keep_their_digits(dir: &AuthorDir) {
    let next = r#"{"id":9007199254740992,"others":[]}"#;
    let stdout = dir.test(WASM, "--set tour=on", [LARGE, next].join("\n")).succeeds().stdout();
    let reversed = "[1000000000000000000001,1e+21,123456789012345678901234567890,-9007199254740993,9007199254740992]";
    let expected = [
        format!(r#""key":9007199254740993,"value":{LARGE}"#),
        json!(format!(r#"{{"id":9007199254740993,"others":{reversed}}}"#)).to_string(),
        json!(r#"{"id":9007199254740993}"#).to_string(),
        r#"["number",true,true,9007199254740995]"#.into(),
        format!(r#""key":9007199254740992,"value":{next}"#),
    ];
    // The search for long numbers skips bytes, so this tries each place that one can start at.
    let shifted =
        Vec::from_iter((0..16).map(|spaces| format!(r#"{{"id":{:spaces$}9007199254740993,"others":[]}}"#, "")));
    let lines = printed(&dir.test(WASM, "--set tour=on", shifted.join("\n")));
    assert_eq!(lines.iter().filter(|line| line["fields"]["key"] == (1_u64 << 53) + 1).count(), 16);
    assert_eq!(stdout.lines().count(), 8, "{stdout}");
    for (line, expected) in stdout.lines().zip(expected) {
        assert!(line.contains(&expected), "expected {expected} in {line}");
    }
}

fn settings_keep_their_signs_and_digits(dir: &AuthorDir) {
    let settings = "{ tour = 'on', low = -5, large = -9007199254740993, ids = [9007199254740993] }";
    dir.edit("mine/pipeline.toml", |_| {
        format!("source.topics = ['orders']\ntransform = [{{ plugin = 'mine.wasm', settings = {settings} }}]")
    });
    let lines = printed(&dir.test("mine/pipeline.toml", "", "settings\nsettings"));
    let large = (1_i64 << 53) + 1;
    assert_eq!(lines[1]["fields"]["value"], json!({"tour": "on", "low": -5, "large": -large, "ids": [large]}));
}

fn dates_and_bigints_can_be_returned(dir: &AuthorDir) {
    let stdout = dir.test(WASM, "--set tour=on", "dates").succeeds().stdout();
    let date = r#""1970-01-01T00:00:00.005Z""#;
    for value in [date, "9223372036854775807", &format!(r#"{{"at":{date},"n":[18446744073709551616]}}"#)] {
        assert!(stdout.contains(&format!(r#""value":{value}}}"#)), "expected {value} in {stdout}");
    }
}

fn the_two_exports_agree(dir: &AuthorDir) {
    let good = ["types", "extras", "edges", "echo", "dates", "count", "count", "count", "forget", "{}", LARGE];
    let refused = ["count, and fail", "tuple, and fail", "retry", "hold", "misshapen", "mistake", "fetch"];
    let malformed = ["bad route", "bad header", "bad stream"];
    let expected = [
        "Ok([])",
        "9007199254740993",
        "-9223372036854775808",
        "Retry(\"after a tuple\")",
        "Hold(\"wait\")",
        "Invalid(\"counted\")",
        "`route` must be a string",
        "a header must be",
        "cyclic object value",
        "`other` was not declared",
    ];
    assert_agrees(
        &dir.path(WASM),
        &[("tour", "on")],
        &[&good[..], &refused, &malformed, &["="; 9]].concat(),
        &expected,
    );
}

#[test]
fn a_failed_build_names_the_line_and_changes_nothing() {
    let dir = AuthorDir::new();
    dir.run("plugin new mine --lang js").succeeds();
    dir.write(
        "mine/formats.js",
        "// This makes jco add to the WIT.\nimport 'node:path';\n\nnew Intl.NumberFormat();\n",
    );
    let mistakes = [
        ("let broken = ;", "Unexpected token", "(plugin.js, line 2)"),
        ("import 'left-out';", "`left-out`, which is not installed", "(plugin.js, line 2)"),
        ("import fs from 'node:fs'; fs.x();", "`node:fs` needs a part of Node.js", "(plugin.js, line 2)"),
        ("import './formats.js';", "`Intl` is not available", "(formats.js, line 4)"),
    ];
    for (code, cause, place) in mistakes {
        dir.write("mine/plugin.js", format!("export function transform() {{}}\n{code}\n"));
        dir.fails_to_build("mine", "").logged(cause).logged(place).never_logged("node_modules");
    }
}
