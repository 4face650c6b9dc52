//! Reads a request's query into a type. Its errors name the parameter.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use schemars::JsonSchema;
use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Error as _, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};
use spouthost::invalid;

use super::http::ApiError;
use super::openapi::{HandlerArgument, Operation};

/// A request's query. Each field of `T` is an `Option`, or a `Vec` for a parameter that may be repeated.
pub(super) struct Query<T>(pub(super) T);

/// A duration, such as `500ms`, `30s` or `1h 30m`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(super) struct DurationText(pub(super) Duration);

/// `true` or `false`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "bool")]
pub(super) struct Flag(pub(super) bool);

/// The values that a query gives for one name. There is at least one.
struct Parameter<'a> {
    name: &'a str,
    values: &'a [String],
}

fn parse<T: DeserializeOwned>(query: &str) -> anyhow::Result<T> {
    let mut all = BTreeMap::<String, Vec<String>>::new();
    for (name, value) in form_urlencoded::parse(query.as_bytes()).into_owned() {
        all.entry(name).or_default().push(value);
    }
    let parameters = all.iter().map(|(name, values)| (name.as_str(), Parameter { name, values }));
    T::deserialize(MapDeserializer::new(parameters)).map_err(|error| invalid!("{error}"))
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Ok(Self(parse(parts.uri.query().unwrap_or_default())?))
    }
}

impl<T: JsonSchema> HandlerArgument for Query<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.takes_query::<T>();
    }
}

impl TryFrom<String> for DurationText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        spouthost::config::duration(&text).map(Self).map_err(|why| why.to_string())
    }
}

impl TryFrom<String> for Flag {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        match text.trim().to_ascii_lowercase().as_str() {
            "true" | "1" | "" => Ok(Self(true)),
            "false" | "0" => Ok(Self(false)),
            _ => Err("expected true or false"),
        }
    }
}

impl<'de> Deserializer<'de> for Parameter<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(&self.values[0])
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let name = self.name;
        visitor.visit_some(self).map_err(|why| Error::custom(format_args!("`{name}`: {why}")))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(self.values.iter().map(String::as_str)))
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u32(self.values[0].parse().map_err(Error::custom)?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.values[0].parse().map_err(Error::custom)?)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct map struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_> for Parameter<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Deserialize)]
    struct Example {
        limit: Option<u32>,
        wait: Option<DurationText>,
        #[serde(default)]
        set: Vec<String>,
    }

    #[test]
    fn the_first_value_counts_unless_it_is_a_list_and_other_names_are_ignored() {
        let example: Example = parse("set=a%3D1&limit=3&other=&wait=1m+30s&limit=x&set=b").unwrap();
        assert_eq!(example.limit, Some(3));
        assert_eq!(example.wait.map(|wait| wait.0), Some(Duration::from_secs(90)));
        assert_eq!(example.set, ["a=1", "b"]);
        assert!(parse::<Example>("").is_ok_and(|empty| empty.limit.is_none() && empty.set.is_empty()));
    }

    #[test]
    fn a_bad_value_is_invalid_and_names_its_parameter() {
        for (query, start) in [("limit=-1", "`limit`: "), ("limit", "`limit`: "), ("wait=soon", "`wait`: ")] {
            let error = parse::<Example>(query).err().expect(query);
            assert!(spouthost::Invalid::is_cause_of(&error) && error.to_string().starts_with(start), "{error}");
        }
    }
}
