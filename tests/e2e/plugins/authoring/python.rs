//! The standard library, packages and errors in a Python plugin.
//!
//! A build is slow, so the tests share one plugin, python/plugin.py, whose records say what it is to do.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use spouthost_tests::{Kafka, Pipeline, Record, root};

use super::agreement::assert_agrees;
use crate::support::QUICK_COMMITS;
use crate::support::author::{AuthorDir, printed};

const SOURCES: [(&str, &str); 2] =
    [("plugin.py", include_str!("python/plugin.py")), ("shop/rates.py", include_str!("python/rates.py"))];

static PLUGIN: LazyLock<PathBuf> = LazyLock::new(|| {
    let dir = AuthorDir::new();
    dir.run("plugin new mine --lang python").succeeds();
    for folder in ["shop", "secrets", ".venv/lib/python3"] {
        fs::create_dir_all(dir.path("mine").join(folder)).unwrap();
    }
    install_packages(&dir.path("mine/.venv/lib/python3/site-packages"));
    let others = [
        ("shop/__init__.py", "import outer, secrets"),
        ("shop/rates.csv", "é,1"),
        ("shop/broken.py", "int('one')"),
        ("secrets/token", "private"),
    ];
    for (file, text) in SOURCES.iter().chain(&others) {
        dir.write(&format!("mine/{file}"), text);
    }
    dir.run("plugin build mine").succeeds();
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python-library.wasm");
    fs::copy(dir.path("mine/mine.wasm"), &kept).unwrap();
    // It is compiled once, here, and not by every test at the same time.
    dir.test(&kept, "", "").succeeds();
    kept
});

/// The real packages that tests/run fetches, and `outer`, which requires one package and can make use of another.
fn install_packages(site: &Path) {
    let fetched = root().join("target/python-plugin-packages");
    assert!(Command::new("cp").arg("-R").arg(fetched).arg(site).status().unwrap().success());
    let requires = "Requires-Dist: Inner.Part>=1\nRequires-Dist: optional; extra == 'all'\n";
    for (name, metadata) in [("outer", requires), ("inner_part", ""), ("optional", "")] {
        let distribution = site.join(format!("{name}-1.0.dist-info"));
        fs::create_dir(&distribution).unwrap();
        fs::write(distribution.join("METADATA"), metadata).unwrap();
        fs::write(distribution.join("RECORD"), format!("{name}.py,,\n")).unwrap();
        fs::write(site.join(format!("{name}.py")), "").unwrap();
    }
}

/// What comes of each value: the field `value` of its one tuple, or its error as `KIND: MESSAGE`.
fn outcomes(values: &[impl AsRef<str>]) -> Vec<Value> {
    let input = Vec::from_iter(values.iter().map(|value| json!({"key": "k", "value": value.as_ref()}).to_string()));
    let lines = printed(&AuthorDir::new().test(&*PLUGIN, "", input.join("\n")));
    assert_eq!(lines.len(), values.len());
    let outcome = |line: &Value| match (line["error"].as_str(), line["message"].as_str()) {
        (Some(kind), Some(message)) => json!(format!("{kind}: {message}")),
        _ => line["fields"]["value"].clone(),
    };
    lines.iter().map(outcome).collect()
}

#[track_caller]
fn assert_gives(cases: &[(&str, Value)]) {
    let (values, expected): (Vec<_>, Vec<_>) = cases.iter().cloned().unzip();
    assert_eq!(outcomes(&values), expected);
}

/// Checks that each value is refused with an error that starts in one way, and has some words in it.
#[track_caller]
fn assert_refuses(cases: &[(&str, &str, &str)]) {
    let values = Vec::from_iter(cases.iter().map(|case| case.0));
    for (outcome, (value, start, words)) in outcomes(&values).iter().zip(cases) {
        assert!(outcome.as_str().is_some_and(|it| it.starts_with(start) && it.contains(words)), "{value}: {outcome}");
    }
}

/// How an error names the line that ends in this comment.
fn place(comment: &str) -> String {
    let find = |(file, text): &(&str, &str)| {
        Some(format!("({file}, line {})", 1 + text.lines().position(|line| line.ends_with(comment))?))
    };
    SOURCES.iter().find_map(find).unwrap()
}

#[test]
fn the_standard_library_is_there_with_its_codecs_and_time_zones() {
    assert_gives(&[
        ("zone Asia/Kolkata", json!("2024-07-03T17:30:00.000+05:30")),
        ("zone America/New_York", json!("2024-07-03T08:00:00.000-04:00")),
        ("zones", json!(true)),
        ("dumps", json!([])),
        ("codec cp1252 €", json!("80")),
        ("codec shift_jis 日", json!("93fa")),
        ("codec gb18030 中", json!("d6d0")),
        ("codec euc_kr 한", json!("c7d1")),
        ("codec idna ü", json!("786e2d2d746461")),
    ]);
    let [Value::Array(modules)] = &outcomes(&["library"])[..] else { panic!("there should be a list") };
    let loads = Vec::from_iter(modules.iter().map(|name| format!("load {}", name.as_str().unwrap())));
    assert!(modules.len() > 150);
    assert_eq!(&outcomes(&loads), modules);
}

#[test]
fn packages_import_lazily_and_read_their_own_files() {
    let order = json!([{"total": "0.30", "day": "2001-02-03"}]);
    assert_gives(&[
        ("phone +442083661177", json!("GB")),
        ("phone +81312345678", json!("JP")),
        ("avro null", order.clone()),
        ("avro deflate", order),
        ("pytz_zone Asia/Tokyo", json!("2024-01-03T09:00:00.000+09:00")),
        ("version phonenumbers", json!(2)),
        ("load inner_part", json!("inner_part")),
        ("own data", json!(["é,1", "é,1", "é,1", ["rates.csv"]])),
    ]);
}

#[test]
fn what_the_plugin_lacks_holds_a_record_and_what_the_record_lacks_does_not() {
    assert_refuses(&[
        ("load absent", "hold: ModuleNotFoundError: No module named 'absent'", "build again"),
        ("load optional", "hold: ModuleNotFoundError", "'optional'"),
        ("load ssl", "hold: ModuleNotFoundError", "_ssl"),
        ("load shop.broken", "hold: ValueError", "(shop/broken.py, line 1)"),
        ("blame", "hold: ModuleNotFoundError", &place("blame imports")),
        ("avro bzip2", "hold: ImportError", "no bz2 compression"),
        ("avro xz", "hold: ImportError", "no lzma compression"),
        // Of the project's files, the plugin carries only the packages that it imports.
        ("read pipeline.toml", "hold: FileNotFoundError", "`files`"),
        ("read secrets/token", "hold: FileNotFoundError", "`files`"),
        ("own unknown", "invalid: FileNotFoundError", "unknown.csv"),
        ("zone Mars/Olympus", "invalid: ZoneInfoNotFoundError", "Mars/Olympus"),
        ("codec klingon a", "invalid: LookupError", "klingon"),
        ("phone nonsense", "invalid: NumberParseException", "(plugin.py, line "),
    ]);
}

#[test]
fn dates_decimals_and_uuids_can_be_returned() {
    assert_gives(&[
        ("make datetime(2001, 2, 3, 4, 5, 6, tzinfo=UTC)", json!("2001-02-03T04:05:06.000Z")),
        ("make datetime(2001, 2, 3, 4, 5, 6, 7)", json!("2001-02-03T04:05:06.000007")),
        ("make datetime.fromisoformat('1900-01-01T12:00+00:09:21')", json!("1900-01-01T11:50:39.000Z")),
        ("make Decimal('1.10E-7')", json!("0.000000110")),
        ("make UUID(int=1)", json!("00000000-0000-0000-0000-000000000001")),
        (
            "make {'a': [date(2001, 2, 3), time(4, 5, 6, 7000), Decimal('1E+2'), b'\\xff']}",
            json!({"a": ["2001-02-03", "04:05:06.007", "100", "/w=="]}),
        ),
    ]);
}

#[test]
fn a_value_that_cannot_be_returned_is_refused_by_its_field() {
    assert_refuses(&[
        ("make {1}", "invalid: field `value` cannot be returned: JSON has no set", &place("transform begins")),
        ("make {'a': [1, {'b': object()}]}", "invalid: field `value.a.1.b`", "JSON has no object"),
        ("make [1e999]", "invalid: field `value.0`", "float"),
        ("make {'a': {(1, 2): 3}}", "invalid: field `value.a`", "keys must be"),
        ("make (a := [], a.append(a))[0]", "invalid: field `value.0`", "Circular"),
        ("make Decimal('1e999999')", "invalid: field `value`", "exponent"),
        ("make '\\ud800'", "invalid: field `value`", "surrogate"),
        ("misfit", "invalid: `partition` must be an integer", &place("misfit yields")),
    ]);
}

#[test]
fn an_exception_names_the_authors_innermost_line() {
    assert_refuses(&[
        ("own divide", "invalid: ZeroDivisionError", &place("divide fails")),
        ("make {}['é' * 2000]", "invalid: KeyError", &place("make evaluates")),
        ("make __import__('sys').exit(3)", "invalid: SystemExit", &place("make evaluates")),
    ]);
    AuthorDir::new().test(&*PLUGIN, "--set refuse=yes", "").exits_with(2).logged(place("configure fails"));
}

#[test]
fn a_dead_letter_names_the_line_and_a_missing_module_makes_none() {
    let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.produce(["good", "own divide", "load absent", "later"].map(Record::new));
    let pipeline = Pipeline::reading(&input).transform(&*PLUGIN, "").dead_letters(&dead);
    let pipeline = pipeline.with(QUICK_COMMITS).with("retry.attempts = 1");

    let spout = pipeline.start();
    spout.wait_for_log("No module named 'absent'");
    pipeline.group().wait_for_commits(&input, &[2]);
    assert_eq!(spout.stop().logged(place("divide fails")).values(), ["good"]);
    let [letter] = &dead.read()[..] else { panic!("there should be one dead letter") };
    assert!(letter.header_text("spout.error").unwrap().ends_with(&place("divide fails")));
    assert_eq!(pipeline.group().committed(&input), [2]);
}

#[test]
fn a_failed_build_names_the_authors_line() {
    let dir = AuthorDir::new();
    dir.run("plugin new mine --lang python").succeeds();
    dir.write("mine/plugin.py", "import helpers");
    dir.write("mine/helpers.py", "import json\n\njson.loads('{')");
    let build = dir.run("plugin build mine");
    build.exits_with(2).logged("error: helpers.py, line 3: json.decoder.JSONDecodeError: Expecting");
    build.logged("File \"plugin.py\", line 1").never_logged("spout_loader").never_logged("backtrace");
    assert!(!dir.path("mine/__pycache__").exists());
}

#[test]
fn the_packed_export_agrees_with_transform() {
    let commands = "types,many,count,count,count forget,count fail,retry,hold,rekey,misfit,filter,text,text é,bytes,\
        extra,undeclared,load absent,make 1/0";
    let expected = [
        "stream: \"all\"",
        "route: Some(\"é\")",
        "timestamp: Some(978307200000)",
        "values: [Null, Null]",
        "Text(\"seen 3\")",
        "Text(\"text é\")",
        "Text(\"at last\")",
        "Ok([])",
        "Retry(\"attempt 2\")",
        "Hold(\"wait\")",
        "Invalid(\"counted\")",
    ];
    assert_agrees(&PLUGIN, &[], &Vec::from_iter(commands.split(',')), &expected);
}
