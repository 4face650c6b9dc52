//! What a `lookup` stage looks in.
//!
//! The stage is the plugin `builtin:lookup`, with its keys as settings. So it swaps and rolls back like any other.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::HeaderMap;
use toml::{Table, Value};

use super::load::header;
use super::values::{self, Count, Period, or};
use super::{Decode, PluginSpec, StatusAction, UrlTemplate, file, filter};
use crate::transform::Setting;

/// Starts the name of each setting that stands for a key of the stage.
pub(super) const PREFIX: &str = "lookup.";

/// A setting that no file or swap can give. It says that the stage's URL or headers hold secrets.
pub(super) const HAS_SECRETS: &str = "spout.has-secrets";

/// Where rows come from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Lookup {
    Topic { topic: String, decode: Decode },
    Http(Box<HttpLookup>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HttpLookup {
    pub(crate) url: UrlTemplate,
    pub(crate) is_post: bool,
    pub(crate) headers: HeaderMap,
    /// Certificate authorities to trust, in PEM.
    pub(crate) ca: Option<Vec<u8>>,
    pub(crate) concurrency: usize,
    pub(crate) timeout: Duration,
    pub(crate) statuses: BTreeMap<u16, StatusAction>,
    pub(crate) cache: Option<Duration>,
}

/// The key that is at fault, and why.
pub(crate) type Mistake = (&'static str, String);

impl Lookup {
    /// What a stage with these settings looks in, if it is a lookup. The file `ca` counts once it is among them.
    pub(crate) fn of(settings: &[(String, Setting)]) -> Result<Option<Self>, Mistake> {
        let (mut table, mut ca) = (Table::new(), None);
        for (name, setting) in settings {
            let Some(key) = name.strip_prefix(PREFIX) else { continue };
            let value = match setting {
                Setting::Bytes(bytes) if key == "ca" => {
                    ca = Some(bytes.clone());
                    continue;
                }
                Setting::Text(text) => Value::String(text.clone()),
                Setting::Integer(number) => Value::Integer(*number),
                Setting::Json(json) => serde_json::from_str(json).map_err(|_| ("", format!("`{key}` has a null")))?,
                _ => return Err(("", format!("`{key}` must be text"))),
            };
            table.insert(key.into(), value);
        }
        if table.is_empty() {
            return Ok(None);
        }
        let keys: file::Lookup = table.try_into().map_err(|error: toml::de::Error| ("", error.message().into()))?;
        Self::from_keys(&keys, ca).map(Some)
    }

    /// The same, for a plugin that is not yet configured. A `ca` is left out.
    pub(crate) fn of_stage(stage: &PluginSpec) -> Option<Self> {
        Self::of(&stage.settings).ok()?.filter(|_| stage.builtin() == Some("lookup"))
    }

    /// Takes out the settings that hold secrets, and returns them. A swap keeps a stage's settings whichever plugin it
    /// brings, so no plugin is given these.
    pub(crate) fn withhold_secrets(settings: &mut Vec<(String, Setting)>) -> Vec<(String, Setting)> {
        let has_secrets = settings.extract_if(.., |(name, _)| name == HAS_SECRETS).count() > 0;
        let is_secret = |name: &str| has_secrets && matches!(name.strip_prefix(PREFIX), Some("url" | "headers"));
        settings.extract_if(.., |(name, _)| is_secret(name)).collect()
    }

    pub(super) fn from_keys(keys: &file::Lookup, ca: Option<Vec<u8>>) -> Result<Self, Mistake> {
        if keys.into.is_none() {
            return Err(("into", "`into` is missing: name the field that gets what is found".into()));
        }
        let for_http = [
            ("method", keys.method.is_some()),
            ("headers", keys.headers.is_some()),
            ("ca", keys.ca.is_some() || ca.is_some()),
            ("concurrency", keys.concurrency.is_some()),
            ("timeout", keys.timeout.is_some()),
            ("statuses", keys.statuses.is_some()),
            ("cache", keys.cache.is_some()),
        ];
        match (&keys.topic, &keys.url, for_http.into_iter().find(|(_, is_given)| *is_given)) {
            (Some(_), None, Some((key, _))) => Err((key, format!("only a lookup with a `url` has `{key}`"))),
            (Some(topic), None, None) => {
                let topic = filter::topic_name(topic).map_err(|why| ("topic", why))?;
                Ok(Self::Topic { topic, decode: or(keys.decode, Decode::default()) })
            }
            (None, Some(_), _) if keys.decode.is_some() => {
                Err(("decode", "only a lookup in a `topic` has `decode`".into()))
            }
            (None, Some(template), _) => HttpLookup::new(template.trim(), keys, ca).map(|http| Self::Http(http.into())),
            _ => Err(("", "a lookup has either a `topic` or a `url`".into())),
        }
    }
}

impl HttpLookup {
    fn new(template: &str, keys: &file::Lookup, ca: Option<Vec<u8>>) -> Result<Self, Mistake> {
        let is_post = keys.method.is_some_and(|method| method.0 == file::Method::Post);
        let mut headers = HeaderMap::new();
        for (name, value) in keys.headers.iter().flatten() {
            let (name, value) = header(name, value).map_err(|why| ("headers", why))?;
            headers.try_append(name, value).map_err(|_| ("headers", "there are too many".to_owned()))?;
        }
        let statuses = keys.statuses.iter().flatten().map(|(status, action)| {
            values::whole_number(status, 200..=999)
                .map(|status| (status as u16, action.0))
                .map_err(|why| ("statuses", why))
        });
        let url = UrlTemplate::parse(template, &["by"]).map_err(|why| ("url", why))?;
        if url.is_fixed() && !is_post {
            return Err(("url", "the URL needs {by}, unless `method = \"POST\"` sends the value".into()));
        }
        Ok(Self {
            url,
            is_post,
            headers,
            ca,
            concurrency: or(keys.concurrency, Count(16)).0 as usize,
            timeout: or(keys.timeout, Period(Duration::from_secs(10))).0,
            statuses: statuses.collect::<Result<_, _>>()?,
            cache: keys.cache.map(|cache| cache.0.0),
        })
    }
}
