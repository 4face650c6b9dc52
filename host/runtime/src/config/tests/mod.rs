mod damaged;
mod diff;
mod file;
mod host;
mod position;
mod refusals;

use std::path::Path;

use super::{Origin, Overrides, Pipeline};
use crate::Invalid;

const EVERY_KEY: &str = include_str!("every-key.toml");

fn parse(text: &str) -> anyhow::Result<Pipeline> {
    Pipeline::parse(text, &Origin::file(Path::new("/etc/spout/orders.toml")), &Overrides::default())
}

/// `text` starts on line 2, after a line that names a broker.
fn with_broker(text: &str) -> anyhow::Result<Pipeline> {
    parse(&format!("kafka.bootstrap.servers = 'a:9092'\n{text}"))
}

/// `text` starts on line 3, after lines that name a broker and the topic `in`.
fn with_topic(text: &str) -> anyhow::Result<Pipeline> {
    with_broker(&format!("source.topics = ['in']\n{text}"))
}

#[track_caller]
fn refusal(result: anyhow::Result<Pipeline>) -> String {
    let error = result.expect_err("a refusal");
    assert!(Invalid::is_cause_of(&error), "{error}");
    format!("{error:#}")
}
