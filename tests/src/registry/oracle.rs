//! Confluent's Python serializers, which `tests/registry/oracle.py` runs. Its header says how data is written.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Registry, Schema};
use crate::{Record, Topic, root};

/// Writes one part of a topic's records, and registers its schema under `TOPIC-key` or `TOPIC-value`.
pub struct Serializer(Value);

impl Serializer {
    /// A serializer of values.
    pub fn values(topic: &Topic, schema: &Schema) -> Serializer {
        Serializer(json!({
            "topic": topic.name(), "part": "value", "schema": schema,
            "message": null, "in_headers": false, "as_descriptor": false,
        }))
    }

    /// A serializer of keys.
    pub fn keys(topic: &Topic, schema: &Schema) -> Serializer {
        Serializer::values(topic, schema).with("part", "key")
    }

    /// Writes the Protobuf message with this full name, in place of the file's first.
    pub fn message(self, name: &str) -> Serializer {
        self.with("message", name)
    }

    /// Puts a GUID in a header, in place of the prefix. Only a [`RegistryProxy`](super::RegistryProxy) knows it.
    pub fn in_headers(self) -> Serializer {
        self.with("in_headers", true)
    }

    /// Registers Protobuf as a compiled descriptor, as Python does, and not as text, as Java does.
    pub fn as_descriptor(self) -> Serializer {
        self.with("as_descriptor", true)
    }

    /// A record for each datum, with nothing else in it. Null gives a null.
    #[track_caller]
    pub fn write(&self, data: impl IntoIterator<Item = Value>) -> Vec<Record> {
        self.write_into(std::iter::repeat_with(Record::default), data)
    }

    /// Like [`Serializer::write`], into records that may have the other part.
    #[track_caller]
    pub fn write_into(
        &self,
        records: impl IntoIterator<Item = Record>,
        data: impl IntoIterator<Item = Value>,
    ) -> Vec<Record> {
        let mut request = self.0.clone();
        request["data"] = data.into_iter().collect();
        let fill = |(written, mut record): (Value, Record)| {
            *if self.0["part"] == "key" { &mut record.key } else { &mut record.value } = untag(&written["bytes"]);
            for header in written["headers"].as_array().expect("headers") {
                record.headers.push((header[0].as_str().expect("a name").into(), untag(&header[1])));
            }
            record
        };
        ask(&request).into_iter().zip(records).map(fill).collect()
    }

    fn with(mut self, name: &str, value: impl Into<Value>) -> Serializer {
        self.0[name] = value.into();
        self
    }
}

/// What Confluent's deserializers read from these records' values. A tombstone gives null.
#[track_caller]
pub fn deserialize_values(records: &[Record]) -> Vec<Value> {
    deserialize("value", records, |record| &record.value)
}

/// Like [`deserialize_values`], for their keys.
#[track_caller]
pub fn deserialize_keys(records: &[Record]) -> Vec<Value> {
    deserialize("key", records, |record| &record.key)
}

#[track_caller]
fn deserialize(part: &str, records: &[Record], bytes: fn(&Record) -> &Option<Vec<u8>>) -> Vec<Value> {
    let describe = |record: &Record| {
        let headers: Value = record.headers.iter().map(|(name, value)| json!([name, tag(value)])).collect();
        json!({ "bytes": tag(bytes(record)), "headers": headers })
    };
    ask(&json!({ "part": part, "records": records.iter().map(describe).collect::<Value>() }))
}

fn tag(bytes: &Option<Vec<u8>>) -> Value {
    bytes.as_ref().map_or(Value::Null, |bytes| json!({ "$bytes": BASE64_STANDARD.encode(bytes) }))
}

fn untag(value: &Value) -> Option<Vec<u8>> {
    Some(BASE64_STANDARD.decode(value["$bytes"].as_str()?).expect("Base64"))
}

/// Python starts slowly, so all tests take turns with one process. It ends with theirs, which closes its stdin.
#[track_caller]
fn ask(request: &Value) -> Vec<Value> {
    static ORACLE: LazyLock<Mutex<(Child, BufReader<ChildStdout>)>> = LazyLock::new(|| Mutex::new(start()));
    let mut line = String::new();
    let outcome = {
        let (child, answers) = &mut *ORACLE.lock().unwrap();
        let stdin = child.stdin.as_mut().expect("a pipe");
        stdin.write_all(format!("{request}\n").as_bytes()).and_then(|()| answers.read_line(&mut line))
    };
    assert!(matches!(outcome, Ok(1..)), "the oracle has ended: `tests/run e2e` installs what it needs");
    let mut answer: Value = serde_json::from_str(&line).expect("JSON");
    let Value::Array(items) = answer["ok"].take() else {
        panic!("Confluent's code failed: {}", answer["error"].as_str().unwrap_or_default())
    };
    items
}

fn start() -> (Child, BufReader<ChildStdout>) {
    let mut python = Command::new(root().join("target/python-tools/bin/python"));
    python.arg(root().join("tests/registry/oracle.py")).arg(Registry::shared().url());
    python.env("no_proxy", "127.0.0.1").env("PYTHONUTF8", "1").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = python.spawn().expect("the Python that `tests/run e2e` sets up");
    let answers = BufReader::new(child.stdout.take().expect("a pipe"));
    (child, answers)
}
