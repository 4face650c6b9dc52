//! Sets one field of a document, and keeps all its other bytes.

use super::path::Step;
use super::{Json, Path, quote};

impl Path {
    /// `document` with the JSON `value` at this path. Objects that are missing or null on the way are made.
    ///
    /// It is `None` if the path has a `*`, or leads through something that has no such place.
    ///
    /// ```
    /// # use spouthost_sdk::json::{Json, Path};
    /// let set = |path: &str, json: &str| path.parse::<Path>().ok()?.set(Json::parse(json.as_bytes()).ok()?, "7");
    /// assert_eq!(set("a", r#"{"a": 1, "b": 2.50}"#).as_deref(), Some(r#"{"a": 7, "b": 2.50}"#));
    /// assert_eq!(set("a.b", r#"{"c": 1}"#).as_deref(), Some(r#"{"c": 1,"a":{"b":7}}"#));
    /// assert_eq!(set("a.0.b", r#"{"a": [{ }]}"#).as_deref(), Some(r#"{"a": [{ "b":7}]}"#));
    /// assert_eq!([set("a.b", r#"{"a": 1}"#), set("1", "[0]"), set("*", "{}")], [None, None, None]);
    /// ```
    pub fn set(&self, document: Json<'_>, value: &str) -> Option<String> {
        set(Some(document), self.readings().last()?, value)
    }
}

fn set(parent: Option<Json<'_>>, steps: &[Step], value: &str) -> Option<String> {
    let [step, rest @ ..] = steps else { return Some(value.into()) };
    let Step::Name { name, index } = step else { return None };
    let Some(parent) = parent.filter(|parent| !parent.is_null()) else {
        return Some(format!("{{{}:{}}}", quote(name), set(None, rest, value)?));
    };
    let text = parent.text();
    match parent.get(name).or_else(|| parent.items()?.nth((*index)?)) {
        Some(old) => {
            let start = old.text().as_ptr().addr() - text.as_ptr().addr();
            Some([&text[..start], &set(Some(old), rest, value)?, &text[start + old.text().len()..]].concat())
        }
        None => {
            let comma = if parent.fields()?.next().is_some() { "," } else { "" };
            Some([&text[..text.len() - 1], comma, &quote(name), ":", &set(None, rest, value)?, "}"].concat())
        }
    }
}
