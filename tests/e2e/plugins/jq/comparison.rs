//! Programs beside the real jq 1.8, from the Python package `jq`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use spouthost_tests::root;

use super::values;

const FAILED: &str = "an error";

/// A program, and its input as JSON.
type Case<'a> = (&'a str, &'a str);

/// What each case gives in the real jq and in Spout: its outputs as JSON, between commas. One run takes all the cases.
fn run_in_both(cases: &[Case<'_>]) -> Vec<(String, String)> {
    let branch = |(n, (program, _)): (usize, &Case<'_>)| format!("if $n == {n} then (({program}) | tojson)\nel");
    let branches: String = cases.iter().enumerate().map(branch).collect();
    let program =
        format!(r#". as [$n, $input] | $input | [try ({branches}se empty end) catch "{FAILED}"] | join(", ")"#);
    let inputs: Vec<_> = cases.iter().enumerate().map(|(n, (_, input))| format!("[{n},{input}]")).collect();

    let mut python = Command::new(root().join("target/python-tools/bin/python"));
    python.arg(root().join("tests/e2e/plugins/jq/real_jq.py")).args([&program, &inputs.join("\n")]);
    let real = python.output().expect("tests/run has installed the Python package `jq`");
    assert!(real.status.success(), "the Python package `jq` failed: {}", String::from_utf8_lossy(&real.stderr));
    let real: Vec<String> = serde_json::from_slice(&real.stdout).unwrap();

    let ours = values(json!({"jq": {"value": program, "raw": true}}), inputs.into_iter().map(Value::from));
    assert_eq!((real.len(), ours.len()), (cases.len(), cases.len()));
    real.into_iter().zip(ours).collect()
}

#[test]
fn programs_give_what_the_real_jq_gives() {
    let (mut cases, mut must_fail, mut input) = (Vec::new(), Vec::new(), "null");
    for line in include_str!("programs.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(next) = line.strip_prefix("< ") {
            input = next;
        } else {
            cases.push((line.trim_start_matches("! "), input));
            must_fail.push(line.starts_with("! "));
        }
    }
    assert!(cases.len() > 150);
    let outcomes = cases.iter().zip(run_in_both(&cases)).zip(must_fail);
    let wrong = outcomes.filter(|((_, (real, ours)), must_fail)| real != ours || real.ends_with(FAILED) != *must_fail);
    let report = |(((program, _), (real, ours)), _)| format!("{program}\n  jq:    {real}\n  Spout: {ours}\n");
    let wrong: String = wrong.map(|((case, outputs), fails)| report(((*case, outputs), fails))).collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn the_differences_are_as_the_manual_lists_them() {
    let page = fs::read_to_string(root().join("docs/jq.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| Difference |")).skip(2);
    let cells =
        |row: &str| row.trim_end_matches(" |").split(" | ").map(|it| it.replace('`', "").replace("\\|", "|")).collect();
    let rows: Vec<Vec<String>> = table.take_while(|line| line.starts_with('|')).map(cells).collect();
    assert!(!rows.is_empty());
    let cases: Vec<_> = rows.iter().map(|row| (row[1].as_str(), "null")).collect();
    let listed: Vec<_> = rows.iter().map(|row| (row[2].clone(), row[3].clone())).collect();
    assert_eq!(run_in_both(&cases), listed);
}
