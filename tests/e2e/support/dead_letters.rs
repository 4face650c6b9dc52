//! Runs `spout dead-letters`.

use serde_json::Value;
use spouthost_tests::{Pipeline, Spout};

pub(crate) fn start(verb: &str, pipeline: &Pipeline, flags: &[&str]) -> Spout {
    Spout::spawn(Spout::command().args(["dead-letters", verb]).arg(pipeline.path()).args(flags))
}

pub(crate) fn list_json(pipeline: &Pipeline) -> Vec<Value> {
    let stdout = start("list", pipeline, &["--json"]).succeeds().stdout();
    stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
