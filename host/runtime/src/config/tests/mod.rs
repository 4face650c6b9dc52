mod coding;
mod damaged;
mod diff;
mod file;
mod host;
mod masking;
mod oci;
mod position;
mod refusals;
mod registry;
mod registry_tls;
mod secrets;
mod stages;
mod tenant_schemas;

use std::path::{Path, PathBuf};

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

/// A folder for a pipeline and the files that it names.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.write(name, contents);
        self
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// Like [`with_topic`], for a file in this folder.
    fn with_topic(&self, text: &str) -> anyhow::Result<Pipeline> {
        let text = format!("kafka.bootstrap.servers = 'a:9092'\nsource.topics = ['in']\n{text}");
        Pipeline::load(&self.write("orders.toml", text), &Overrides::default())
    }
}

#[track_caller]
fn refusal(result: anyhow::Result<Pipeline>) -> String {
    let error = result.expect_err("a refusal");
    assert!(Invalid::is_cause_of(&error), "{error}");
    format!("{error:#}")
}
