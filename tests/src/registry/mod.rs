//! The real schema registry that `tests/run` starts, Confluent's serializers, and a proxy for what the registry lacks.

mod mutual_tls;
mod oracle;
mod proxy;

use std::sync::LazyLock;

use reqwest::Client;
use reqwest::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kafka::setting;
use crate::wait::{PATIENCE, block_on};

pub use oracle::{Serializer, deserialize_keys, deserialize_values};
pub use proxy::{Login, RegistryProxy, Trouble};

/// It keeps no connection, as each request has a runtime of its own.
static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    Client::builder().no_proxy().timeout(PATIENCE).pool_max_idle_per_host(0).build().expect("an HTTP client")
});

/// The shared registry. Equal schemas have one id in it, whichever test registered them.
#[derive(Clone)]
pub struct Registry {
    url: String,
}

/// A schema, as a registry takes it.
#[derive(Clone, Debug, Serialize)]
pub struct Schema {
    #[serde(rename = "schemaType")]
    format: &'static str,
    #[serde(rename = "schema")]
    text: String,
    references: Vec<Value>,
}

/// One version of a subject.
#[derive(Clone, Debug, Deserialize)]
pub struct Version {
    /// The id that records carry.
    pub id: u32,
    /// The schema's text.
    pub schema: String,
    /// Each has a `name`, a `subject` and a `version`.
    #[serde(default)]
    pub references: Vec<Value>,
}

impl Registry {
    /// The registry that `tests/run` starts for all tests.
    pub fn shared() -> Registry {
        Registry { url: setting("SPOUT_TEST_REGISTRY") }
    }

    /// The URL of its Confluent API.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Its URL with no path, where that API is not.
    pub fn origin(&self) -> &str {
        &self.url[..self.url.find("/apis").expect("Apicurio's path")]
    }

    /// Adds a version to a subject, unless it has the schema, and returns the schema's id.
    #[track_caller]
    pub fn register(&self, subject: &str, schema: &Schema) -> u32 {
        let answer = self.call("POST", &format!("/subjects/{}/versions", escape(subject)), &json!(schema));
        answer["id"].as_u64().expect("an id") as u32
    }

    /// Sets which new versions a subject takes, such as `BACKWARD`. The default is `NONE`.
    #[track_caller]
    pub fn set_compatibility(&self, subject: &str, level: &str) {
        self.call("PUT", &format!("/config/{}", escape(subject)), &json!({ "compatibility": level }));
    }

    /// A subject's versions, oldest first. A missing subject has none.
    #[track_caller]
    pub fn versions(&self, subject: &str) -> Vec<Version> {
        let path = format!("/subjects/{}/versions", escape(subject));
        if self.send("GET", &format!("{}{path}", self.path()), b"").0 == 404 {
            return Vec::new();
        }
        let numbers: Vec<u32> = serde_json::from_value(self.call("GET", &path, &Value::Null)).expect("numbers");
        let version = |number| serde_json::from_value(self.call("GET", &format!("{path}/{number}"), &Value::Null));
        numbers.into_iter().map(|number| version(number).expect("a version")).collect()
    }

    /// The ids of a subject's versions, oldest first.
    #[track_caller]
    pub fn ids(&self, subject: &str) -> Vec<u32> {
        self.versions(subject).iter().map(|version| version.id).collect()
    }

    /// The answer to any request of the API, which must succeed. A null body is not sent.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Value {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (status, answer) = self.send(method, &format!("{}{path}", self.path()), body.as_bytes());
        assert_eq!(status, 200, "{method} {path}: {answer}");
        serde_json::from_str(&answer).expect("JSON")
    }

    fn path(&self) -> &str {
        &self.url[self.origin().len()..]
    }

    /// Apicurio now and then closes a connection with no answer if its request is HTTP/1.0, so this is no raw request.
    #[track_caller]
    fn send(&self, method: &str, target: &str, body: &[u8]) -> (u16, String) {
        let request = CLIENT.request(method.parse().expect("a method"), format!("{}{target}", self.origin()));
        let request = request.header(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json").body(body.to_vec());
        let answer: reqwest::Result<_> = block_on(async {
            let response = request.send().await?;
            Ok((response.status().as_u16(), response.text().await?))
        });
        answer.expect("the registry's answer")
    }
}

impl Schema {
    /// An Avro schema, from its text or its JSON.
    pub fn avro(text: impl ToString) -> Schema {
        Schema { format: "AVRO", text: text.to_string(), references: Vec::new() }
    }

    /// A `.proto` file.
    pub fn protobuf(text: impl ToString) -> Schema {
        Schema { format: "PROTOBUF", ..Schema::avro(text) }
    }

    /// A JSON Schema, from its text or its JSON.
    pub fn json(text: impl ToString) -> Schema {
        Schema { format: "JSON", ..Schema::avro(text) }
    }

    /// Adds a reference. `name` is an Avro type's full name, an import's path or a `$ref`.
    pub fn referring(mut self, name: &str, subject: &str, version: u32) -> Schema {
        self.references.push(json!({ "name": name, "subject": subject, "version": version }));
        self
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// A payload behind Confluent's prefix.
pub fn framed(id: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    [&[0], &id.to_be_bytes()[..], payload.as_ref()].concat()
}

/// The id in the prefix of a key or a value.
#[track_caller]
pub fn schema_id(part: &Option<Vec<u8>>) -> u32 {
    let Some([0, a, b, c, d, ..]) = part.as_deref() else { panic!("{part:?} has no prefix") };
    u32::from_be_bytes([*a, *b, *c, *d])
}

fn escape(subject: &str) -> String {
    subject.replace('%', "%25").replace('/', "%2F").replace(' ', "%20")
}
