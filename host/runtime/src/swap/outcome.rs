//! What became of one record, as taps and rehearsals show it.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::batch::{Headers, Tuple, Tuples, Value};
use crate::model::json;
use crate::transform::{Refusal, TransformError};

/// An outcome that is longer than this as JSON is left out of a rehearsal's report.
const MAX_SHOWN_BYTES: usize = 64 << 10;

/// What the stages made of one record.
#[derive(PartialEq, Serialize, JsonSchema)]
pub(crate) struct Outcome {
    /// A record that was filtered has no tuples.
    tuples: Vec<ShownTuple>,
    /// Why the record was refused, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    error: Option<String>,
}

/// One tuple.
#[derive(PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Tuple")]
struct ShownTuple {
    /// The name of the tuple's stream.
    stream: String,
    /// The tuple's values, by the names of the stream's fields.
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    fields: JsonText,
    /// Each header's name and value.
    #[schemars(with = "HeaderPairs")]
    headers: JsonText,
    /// The route that the plugin set.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    route: Option<String>,
    /// The output partition that the plugin set.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "i64")]
    partition: Option<i64>,
    /// The timestamp that the plugin set.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "i64")]
    timestamp: Option<i64>,
}

/// An outcome in a rehearsal's report.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum ShownOutcome<'a> {
    Whole(&'a Outcome),
    TooLarge(Omitted),
}

/// Stands for an outcome that is too large to show.
#[derive(Serialize, JsonSchema)]
pub(super) struct Omitted {
    /// The size of the outcome as JSON.
    omitted_bytes: usize,
}

/// A record's or a tuple's own data, written as the sinks write it.
#[derive(Serialize)]
pub(super) struct JsonText(Box<RawValue>);

/// Changes a tuple's key or value before it is written out.
type Show = fn(Value<'_>) -> Value<'_>;

/// The shape of [`JsonText::of_headers`].
pub(super) type HeaderPairs = Vec<(String, serde_json::Value)>;

impl Outcome {
    /// The outcome of the record at `index`.
    pub(crate) fn of(tuples: &Tuples, index: usize, refusal: Option<&Refusal>) -> Self {
        Self::shown_as(tuples, index, refusal, |value| value)
    }

    /// The record's tuples as a Kafka sink writes them. A value that is JSON is the same there as its text.
    pub(crate) fn for_kafka(tuples: &Tuples, index: usize) -> Self {
        Self::shown_as(
            tuples,
            index,
            None,
            |value| if let Value::Json(text) = value { Value::Text(text) } else { value },
        )
    }

    fn shown_as(tuples: &Tuples, index: usize, refusal: Option<&Refusal>, show: Show) -> Self {
        let own = (first_from(tuples, index)..tuples.len()).take_while(|&tuple| tuples.source(tuple) == index);
        Self {
            tuples: own.map(|tuple| ShownTuple::of(&tuples.get(tuple), show)).collect(),
            error: refusal.map(describe),
        }
    }

    pub(crate) fn is_refused(&self) -> bool {
        self.error.is_some()
    }

    /// The JSON of a [`ShownOutcome`]. An outcome that is nested too deeply to read is omitted too.
    pub(crate) fn shown(&self) -> serde_json::Value {
        let bytes = serde_json::to_vec(self).map_or(0, |json| json.len());
        if bytes <= MAX_SHOWN_BYTES
            && let Ok(whole) = serde_json::to_value(ShownOutcome::Whole(self))
        {
            return whole;
        }
        serde_json::to_value(ShownOutcome::TooLarge(Omitted { omitted_bytes: bytes })).unwrap_or_default()
    }
}

impl ShownTuple {
    fn of(tuple: &Tuple<'_>, show: Show) -> Self {
        let names = tuple.stream().fields().iter().map(String::as_str);
        // Any other field makes the record's value an object, in which JSON and text differ.
        let is_plain = names.clone().all(|name| name == "key" || name == "value");
        let values = tuple.values().map(|value| if is_plain { show(value) } else { value });
        Self {
            stream: tuple.stream().name().to_owned(),
            fields: JsonText::written_by(|out| json::write_object(names.zip(values), out)),
            headers: JsonText::of_headers(tuple.headers()),
            route: tuple.route().map(String::from),
            partition: tuple.partition(),
            timestamp: tuple.timestamp(),
        }
    }
}

impl JsonText {
    pub(super) fn of_value(value: Value<'_>) -> Self {
        Self::written_by(|out| json::write_value(value, out))
    }

    pub(super) fn of_headers(headers: Headers<'_>) -> Self {
        Self::written_by(|out| json::write_headers(headers, out))
    }

    /// What `json` writes is always valid, so the default is never used.
    fn written_by(write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut text = Vec::new();
        write(&mut text);
        Self(serde_json::from_slice(&text).unwrap_or_default())
    }
}

impl PartialEq for JsonText {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}

fn describe(Refusal { error, stage }: &Refusal) -> String {
    let kind = match error {
        TransformError::Invalid(_) => "invalid",
        TransformError::Retry(_) => "retry",
        TransformError::Hold(_) => "hold",
    };
    format!("{}: {kind}: {error}", stage.name)
}

/// The index of the first tuple that is of the record at `index`, or of a later record.
fn first_from(tuples: &Tuples, index: usize) -> usize {
    let (mut low, mut high) = (0, tuples.len());
    while low < high {
        let middle = low.midpoint(high);
        if tuples.source(middle) < index { low = middle + 1 } else { high = middle }
    }
    low
}
