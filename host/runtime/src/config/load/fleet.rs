//! From `[fleet]` to a [`Fleet`].

use std::path::PathBuf;

use serde::Deserialize;
use toml::{Table, Value};

use super::Loader;
use crate::config::filter::topic_name;
use crate::config::{Fleet, FleetSecret, Properties, Transport};

/// Whoever can read the topic can try secrets against it at leisure.
const MIN_SECRET_BYTES: usize = 16;
const MAX_NAME_BYTES: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with the keys `topic` and `secret`")]
pub(super) struct FleetKeys {
    topic: Option<String>,
    secret: Option<Value>,
    name: Option<String>,
    kafka_config: Option<PathBuf>,
    kafka: Table,
}

impl Loader<'_> {
    pub(super) fn fleet(&self, keys: &FleetKeys, shared: &Properties, transport: Transport) -> anyhow::Result<Fleet> {
        let topic = self.required("fleet.topic", keys.topic.as_ref())?;
        let topic = topic_name(topic).map_err(|why| self.document.error("fleet.topic", why))?;
        let secrets = secrets(self.required("fleet.secret", keys.secret.as_ref())?);
        let secrets = secrets.map_err(|why| self.document.error("fleet.secret", why))?;
        let name = keys.name.as_deref().map(server_name).transpose();
        let name = name.map_err(|why| self.document.error("fleet.name", why))?;
        let kafka = self.shared_properties("fleet.", keys.kafka_config.as_deref(), &keys.kafka, shared.clone())?;
        kafka.check().map_err(|why| self.document.error("fleet.kafka", why.trim_end_matches(", or pass -b")))?;
        let fleet = Fleet { topic, secrets, name, kafka, transport };
        topic_name(&fleet.files_topic()).map_err(|why| self.document.error("fleet.topic", why))?;
        Ok(fleet)
    }
}

fn secrets(value: &Value) -> Result<Vec<FleetSecret>, String> {
    let given = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let secret = |value: &Value| {
        let text = value.as_str().map(str::trim).filter(|text| text.len() >= MIN_SECRET_BYTES)?;
        Some(FleetSecret(text.into()))
    };
    given.iter().map(secret).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).ok_or_else(|| {
        format!(
            "expected text of {MIN_SECRET_BYTES} characters or more, or a list of such; `openssl rand -hex 32` makes \
             a good one"
        )
    })
}

fn server_name(name: &str) -> Result<String, String> {
    let name = name.trim();
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-:".contains(&byte);
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.bytes().all(is_legal) {
        return Err(format!("a server's name is 1 to {MAX_NAME_BYTES} letters, digits, `.`, `_`, `-` and `:`"));
    }
    Ok(name.into())
}
