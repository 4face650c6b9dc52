//! A transformer that breaks the contract in ways that the SDK does not allow.
//!
//! With no settings it claims a packed layout that no host has, so `transform` is called, and the record's value
//! chooses what is wrong with its tuple: `undeclared`, `count`, `json`, `route` or `partition`. The value `unknown`
//! sets an attribute that the host should ignore.
//!
//! | Setting | Effect |
//! |---|---|
//! | `answer` (bytes) | Claims layout 1, and gives these bytes as the answer to every batch |
//! | `unstable` | Declares a stream with a different name in every instance |

use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;

use spouthost_sdk::bindings::types::{ConsumerRecord, FieldValue, OutputStream, OutputTuple, Settings, TransformError};
use spouthost_sdk::bindings::{PackedGuest, RecordGuest};

static ANSWER: OnceLock<Vec<u8>> = OnceLock::new();

struct Raw;

impl RecordGuest for Raw {
    fn configure(settings: Settings) -> Result<Vec<OutputStream>, String> {
        let mut name = "default".to_owned();
        for (setting, value) in settings {
            match (setting.as_str(), value) {
                ("answer", FieldValue::Bytes(answer)) => ANSWER.set(answer).map_err(|_| "configured twice")?,
                ("unstable", _) => name = RandomState::new().hash_one(0).to_string(),
                _ => return Err(format!("unknown setting {setting}")),
            }
        }
        Ok(vec![OutputStream { name, fields: vec!["value".into()] }])
    }

    fn transform(input: ConsumerRecord) -> Result<Vec<OutputTuple>, TransformError> {
        let values = vec![FieldValue::Null];
        let mut tuple = OutputTuple { stream_name: "default".into(), values, headers: None, attributes: Vec::new() };
        match String::from_utf8_lossy(&input.value.unwrap_or_default()).as_ref() {
            "undeclared" => tuple.stream_name = "other".into(),
            "count" => tuple.values.clear(),
            "json" => tuple.values = vec![FieldValue::Json("1 2".into())],
            name @ ("route" | "partition" | "unknown") => tuple.attributes.push((name.into(), FieldValue::Float(1.0))),
            _ => {}
        }
        Ok(vec![tuple])
    }
}

impl PackedGuest for Raw {
    fn layout_version() -> u32 {
        ANSWER.get().map_or(u32::MAX, |_| 1)
    }

    fn transform_batch(_batch: Vec<u8>) -> Vec<u8> {
        ANSWER.get().cloned().unwrap_or_default()
    }
}

spouthost_sdk::export_world!(transformer, Raw);
