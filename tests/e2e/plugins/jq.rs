//! `jq` stages, through `spout plugin test` and `spout check`.

mod comparison;
mod topics;

use serde_json::{Value, json};
use spouthost_tests::Spout;

use crate::support::author::{AuthorDir, printed};

/// A folder whose `jq.toml` has a stage with these keys. A second one has its values printed as their exact text.
fn folder_with(stage: Value) -> AuthorDir {
    let stages = [stage, json!({"plugin": "builtin:passthrough"})];
    let file =
        json!({"kafka": {"bootstrap.servers": "localhost:9092"}, "source": {"topics": ["t"]}, "transform": stages});
    let folder = AuthorDir::new();
    folder.write("jq.toml", toml::to_string(&file).unwrap());
    folder
}

fn run(stage: Value, records: impl IntoIterator<Item = Value>) -> Spout {
    let input: String = records.into_iter().map(|record| format!("{record}\n")).collect();
    folder_with(stage).test("jq.toml", "--format records", input)
}

/// The `part` of each tuple, or the message of a refusal.
fn parts(spout: &Spout, part: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    printed(spout).iter().map(|line| text(line.get("message").unwrap_or(&line["fields"][part]))).collect()
}

/// What records with these values become.
fn values(stage: Value, values: impl IntoIterator<Item = Value>) -> Vec<String> {
    parts(&run(stage, values.into_iter().map(|value| json!({"key": "k", "value": value}))), "value")
}

/// Runs each program on `input`, all in one stage, and expects its output or its refusal to end as given.
#[track_caller]
fn assert_endings(input: Value, cases: &[(&str, &str)]) {
    let branch = |(n, (program, _)): (usize, &(&str, &str))| format!("if $offset == {n} then {program}\nel");
    let program = cases.iter().enumerate().map(branch).collect::<String>() + "se empty end";
    let outcomes = values(json!({"jq": program}), cases.iter().map(|_| input.clone()));
    assert_eq!(outcomes.len(), cases.len(), "{outcomes:#?}");
    let wrong = cases.iter().zip(&outcomes).filter(|((_, ending), outcome)| !outcome.ends_with(ending));
    assert_eq!(wrong.collect::<Vec<_>>(), []);
}

#[test]
fn a_program_sees_the_record_and_the_settings() {
    let stage = json!({
        "jq": "del(.a) | [., $value, $key, $topic, $partition, $offset, $timestamp, $headers, $settings]",
        "settings": {"limit": 5, "names": {"de": ["Germany"]}},
    });
    let record = json!({
        "key": "k", "value": {"a": 1}, "topic": "t", "partition": 2, "offset": 5_000_000_000_u64,
        "timestamp": 1_700_000_000_123_u64, "headers": [["h", "old"], ["h", "new"], ["none", null]],
    });
    let binary_key = json!({"key": {"base64": "/w=="}, "value": {}});
    let outcomes = parts(&run(stage, [record, json!({"key": null, "value": {}}), binary_key]), "value");
    let seen = |n: usize| serde_json::from_str::<Value>(&outcomes[n]).unwrap();
    let (headers, settings) = (json!({"h": "new", "none": null}), json!({"limit": 5, "names": {"de": ["Germany"]}}));
    assert_eq!(
        seen(0),
        json!([{}, {"a": 1}, "k", "t", 2, 5_000_000_000_u64, 1_700_000_000_123_u64, headers, settings])
    );
    assert_eq!(seen(1)[2], Value::Null);
    assert!(outcomes[2].contains("the key is not UTF-8"), "{}", outcomes[2]);
}

#[test]
fn json_sinks_embed_a_programs_output() {
    let tuples = printed(&AuthorDir::new().test("--jq={id:.n}", "", r#"{"n":1}"#));
    assert_eq!(tuples[0]["fields"]["value"], json!({"id": 1}));
}

#[test]
fn hashes_are_the_published_ones() {
    // The first is the example of FIPS 180, and the second is the second case of RFC 4231.
    let cases = [
        (r#""abc" | sha256"#, r#""ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad""#),
        (
            r#""what do ya want for nothing?" | hmac_sha256("Jefe")"#,
            r#""5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843""#,
        ),
        (r#"(12 | sha256) == ("12" | sha256)"#, "true"),
        (".missing | sha256", "cannot hash null, only a string or a number"),
        (r#""a" | hmac_sha256($settings.missing)"#, "cannot use null as the key of hmac_sha256"),
    ];
    assert_endings(json!({}), &cases);
}

#[test]
fn numbers_that_are_not_touched_keep_every_digit() {
    let numbers = "[9007199254740993,1.10,1e1000,-0.0,1E-7,123456789012345678901234567890]";
    let outcomes = values(json!({"jq": ".b = 1"}), [json!(format!("\u{feff} {{ \"a\" : {numbers} }}\r\n"))]);
    assert_eq!(outcomes, [format!(r#"{{"a":{numbers},"b":1}}"#)]);
}

#[test]
fn only_tombstone_deletes_a_row() {
    let cases = [
        (".aftre", "gave null: check its field names, or write `tombstone` to delete the row"),
        (".aftre // tombstone", "null"),
        (".a = tombstone", "`tombstone` can only be a whole value or key"),
        ("tombstone | .a", r#"cannot index a tombstone with "a""#),
    ];
    assert_endings(json!({"after": 1}), &cases);
    assert_eq!(values(json!({"jq": "error"}), [Value::Null]), ["null"]);
}

#[test]
fn errors_name_types_and_never_a_records_values() {
    let cases = [
        (".text.name", r#"failed: cannot index a string with "name""#),
        (".number[.text]", "failed: cannot index a number with a string"),
        (".text + .number", "failed: cannot calculate a string + a number"),
        (".text[]", "failed: cannot use a string as an array or object"),
        ("{(.number): 1}", "failed: cannot use a number as a member's name"),
        (".text | tonumber", "failed: the string is not a number"),
        (".text | fromjson", "failed: malformed JSON at byte 0"),
        (".text | fromdate", "`strptime` reads others"),
        (r#".text | strptime("%F")"#, r#"failed: the date does not match its format, "%F""#),
        (".number | todate", "if it is in milliseconds, divide it by 1000"),
        (".text | @base64d", "failed: the string is not base64"),
        (".text | test(.)", "failed: bad regular expression: found open group without closing ')'"),
        (".text | sort", "failed: cannot use a string as array"),
        ("(.text | ascii_upcase) = 1", "failed: invalid path expression with input a string"),
        ("error", "failed with an object as its error"),
        (r#"1, error("no total")"#, "the jq program `value` failed: no total"),
    ];
    assert_endings(json!({"text": "secret(", "number": 4_111_111_111_111_111_u64}), &cases);
}

#[test]
fn a_value_that_is_not_json_or_is_too_deep_is_invalid() {
    let nested = |depth| json!("[".repeat(depth) + &"]".repeat(depth));
    let inputs = [json!(r#"{"a":1,}"#), json!("1 2"), json!("NaN"), nested(256), nested(257), nested(200_000)];
    let outcomes = values(json!({"jq": "walk(.) | [paths] | length"}), inputs);
    let too_deep = "the JSON is nested more than 256 deep";
    for (outcome, expected) in outcomes.iter().zip(["byte 7", "byte 2", "no NaN", "255", too_deep, too_deep]) {
        assert!(outcome.contains(expected), "{outcome}");
    }
    assert_eq!(outcomes.len(), 6);
}

#[test]
fn raw_writes_strings_without_quotes() {
    let outcomes = values(json!({"jq": {"value": ".[]", "raw": true}}), [json!(["a\"b", 1, ["c"]])]);
    assert_eq!(outcomes, ["a\"b", "1", r#"["c"]"#]);
}

#[test]
fn a_key_is_exactly_one_output_that_is_not_null() {
    let inputs =
        [json!(["a"]), json!([{"id": 1.5}]), json!([false]), json!([null]), json!([]), json!([1, 2]), json!(null)];
    let stage = json!({"jq": {"key": ".[] | if . == false then tombstone end"}});
    let outcomes = parts(&run(stage, inputs.map(|value| json!({"key": "k", "value": value}))), "key");
    assert_eq!(outcomes[..3], ["a", r#"{"id":1.5}"#, "null"]);
    for (n, expected) in [(3, "`key` gave null"), (4, "gave nothing"), (5, "gave several"), (6, "on a tombstone")] {
        assert!(outcomes[n].contains(expected), "{}", outcomes[n]);
    }
}

#[test]
fn check_names_the_place_of_a_mistake() {
    let cases = [
        (json!(".a |\r\n  \"é\" + lenght"), "`value`, line 2, column 9: there is no function `lenght`"),
        (json!({"key": "$kye"}), "`key`, line 1, column 1: there is no variable `$kye`; a stage has $key, "),
        (json!({"route": ".a |"}), "`route`, line 1, column 5: expected an expression, but the program ends"),
        (json!({"headers": "{a: (1}"}), "`headers`, line 1, column 7: `}` does not belong here"),
        (json!("select(.a"), "column 7: this `(` is never closed"),
        (json!(".a = 'b'"), "column 6: a string needs plain double quotes"),
        (json!("if . then 1 else 2"), "column 19: expected `end`"),
        (json!(r#"sub("a", "b")"#), "`sub` takes 2 or 3 arguments, not 1"),
        (json!(r#".a | test("(?=b)")"#), "column 6: bad regular expression: look-around"),
        (json!(". as [$a] ?// $a | $a"), "column 11: expected `|`"),
        (json!("env"), "there is no `env`"),
        (json!("$ENV"), "there is no `$ENV`"),
        (json!("[inputs]"), "there is no `inputs`"),
        (json!("halt"), "there is no `halt`"),
        (json!("debug"), "records stay out of the log"),
        (json!(r#"import "a" as $a; ."#), "there are no modules"),
    ];
    for (jq, expected) in cases {
        folder_with(json!({"jq": jq})).run("check jq.toml").exits_with(2).logged(expected);
    }
}
