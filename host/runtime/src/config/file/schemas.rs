//! The keys of `[schema_registry]`, `decode` and `encode`, as written.

use std::path::PathBuf;

use schemars::{JsonSchema, Schema, json_schema};
use serde::Deserialize;
use toml::Value;

use super::TextOr;
use crate::config::Decode;
use crate::config::schema::or_variable;
use crate::config::values::{FromValue, Names, Period, Typed};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "one table, [schema_registry], with the key `url`")]
pub(in crate::config) struct Registry {
    /// Its address, or a list of addresses that are tried in turn.
    pub(in crate::config) url: Option<Typed<Names>>,
    /// The name for a basic login, or an API key.
    pub(in crate::config) user: Option<String>,
    /// The user's password, or the API key's secret.
    pub(in crate::config) password: Option<String>,
    /// A bearer token, in place of a user.
    pub(in crate::config) token: Option<String>,
    /// A file of further certificate authorities to trust.
    pub(in crate::config) ca: Option<PathBuf>,
    /// For mutual TLS: the client's certificate, or one file with its key too.
    pub(in crate::config) certificate: Option<PathBuf>,
    /// For mutual TLS: the certificate's private key.
    pub(in crate::config) key: Option<PathBuf>,
    /// Opens an encrypted key, or a PKCS#12 file.
    pub(in crate::config) key_password: Option<String>,
    /// How long one request may take. Default: "30s".
    pub(in crate::config) timeout: Option<Typed<Period>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(in crate::config) struct Encode {
    /// The key's schema: "source", "latest", or a .avsc, .proto or .json file.
    key: Option<TextOr<Encoding>>,
    /// The value's schema: "source", "latest", or a .avsc, .proto or .json file.
    value: Option<TextOr<Encoding>>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["schema"]))]
pub(in crate::config) struct Encoding {
    /// "source", "latest", or a .avsc, .proto or .json file.
    pub(in crate::config) schema: Option<String>,
    /// The Protobuf message. Default: the schema's first.
    pub(in crate::config) message: Option<String>,
    /// The schema's subject. Default: TOPIC-key or TOPIC-value.
    pub(in crate::config) subject: Option<String>,
}

impl TextOr<Encode> {
    /// The key's encoding and the value's, each in its long form. One string alone is the value's schema.
    pub(in crate::config) fn parts(&self) -> [(&'static str, Option<Encoding>); 2] {
        let short = |schema: &String| Encoding { schema: Some(schema.clone()), ..Encoding::default() };
        let long = |encoding: &TextOr<Encoding>| match encoding {
            TextOr::Text(schema) => short(schema),
            TextOr::Table(encoding) => encoding.clone(),
        };
        match self {
            Self::Text(schema) => [("key", None), ("value", Some(short(schema)))],
            Self::Table(Encode { key, value }) => {
                [("key", key.as_ref().map(long)), ("value", value.as_ref().map(long))]
            }
        }
    }
}

/// What the text of `schema` means, before any file is read.
#[derive(Clone, Copy)]
pub(in crate::config) enum SchemaChoice<'a> {
    Source,
    Latest,
    File(&'a str),
}

impl Encoding {
    pub(in crate::config) fn choice(&self) -> Option<SchemaChoice<'_>> {
        let schema = self.schema.as_deref()?.trim();
        Some(match schema.to_lowercase().as_str() {
            "source" => SchemaChoice::Source,
            "latest" => SchemaChoice::Latest,
            _ => SchemaChoice::File(schema),
        })
    }
}

impl FromValue for Decode {
    fn from_value(value: &Value) -> Result<Self, String> {
        match value {
            Value::Array(parts) if parts.is_empty() => Ok(Self::default()),
            Value::Array(_) | Value::String(_) => Names::from_value(value)?.0.join(",").parse(),
            _ => Err("name the parts to decode, as in [\"value\"] or [\"key\", \"value\"]".into()),
        }
    }

    fn schema() -> Schema {
        let part = or_variable(serde_json::json!({ "enum": ["key", "value"] }));
        json_schema!({ "anyOf": [{ "type": "array", "items": part }, part] })
    }
}
