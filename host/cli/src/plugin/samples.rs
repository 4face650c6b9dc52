//! Makes records of lines of text, or of the JSON that describes whole records.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::ValueEnum;
use serde::Deserialize;
use serde_json::value::RawValue;
use spouthost::TopicPartition;
use spouthost::batch::{Header, Records};

use super::input::{self, Entry};

/// The members that a record has when it is written by hand.
const MEMBERS: [&str; 7] = ["key", "value", "headers", "topic", "partition", "offset", "timestamp"];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    /// Records if every line describes one, and values if none does
    Auto,
    /// Each line is a record's value
    Values,
    /// Each line describes a record: {"key":..., "value":...}, or as kcat -J, spout run or spout dead-letters print one
    Records,
}

/// A batch of one record.
pub(super) struct Sample {
    pub(super) line: usize,
    pub(super) record: Records,
}

/// A JSON object's members, as they are written.
#[derive(Deserialize)]
struct SampleObject<'a>(#[serde(borrow)] BTreeMap<String, &'a RawValue>);

type Bytes = Option<Vec<u8>>;

/// A sample that does not say otherwise is in partition 0 of `topic`, and its offset is its place among the samples.
pub(super) fn parse(text: &str, format: Format, topic: &str) -> Result<Vec<Sample>, String> {
    let mut entries = input::entries(text);
    if let ([only], Format::Auto | Format::Records) = (&entries[..], format)
        && let Some(items) = records_in_array(only)
    {
        entries = items;
    }
    let are_records = if format == Format::Auto { are_records(&entries)? } else { format == Format::Records };
    let sample = |(offset, Entry { line, text }): (i64, Entry<'_>)| {
        let record = if are_records { record(text, topic, offset) } else { Ok(value(text, topic, offset)) };
        record.map(|record| Sample { line, record }).map_err(|why| format!("line {line}: {why}"))
    };
    (0..).zip(entries).map(sample).collect()
}

fn records_in_array<'a>(array: &Entry<'a>) -> Option<Vec<Entry<'a>>> {
    let items: Vec<&RawValue> = serde_json::from_str(array.text).ok()?;
    let items: Vec<_> = items.iter().map(|item| Entry { line: array.line, text: item.get() }).collect();
    (!items.is_empty() && items.iter().all(describes_record)).then_some(items)
}

fn are_records(entries: &[Entry<'_>]) -> Result<bool, String> {
    let Some(record) = entries.iter().find(|entry| describes_record(entry)) else { return Ok(false) };
    let Some(other) = entries.iter().find(|entry| !describes_record(entry)) else { return Ok(true) };
    let fault = match serde_json::from_str::<&RawValue>(other.text) {
        Ok(_) => "does not: give it a `key`, a `value` and no unknown member".into(),
        Err(error) => format!("is not JSON at column {}: mend it", error.column()),
    };
    Err(format!(
        "line {} describes a whole record, and line {} {fault}, or choose with --format values or --format records",
        record.line, other.line
    ))
}

fn describes_record(entry: &Entry<'_>) -> bool {
    let Ok(SampleObject(members)) = serde_json::from_str(entry.text) else { return false };
    let has = |name| members.contains_key(name);
    let is_by_hand = has("key") && has("value") && members.keys().all(|name| MEMBERS.contains(&name.as_str()));
    is_by_hand || (["topic", "partition", "offset"].into_iter().all(has) && (has("key") || has("fields")))
}

fn value(text: &str, topic: &str, offset: i64) -> Records {
    let mut records = Records::with_capacity(TopicPartition::new(topic, 0), 1, text.len());
    records.push(offset, None, None, Some(text.as_bytes()), []);
    records
}

fn record(text: &str, topic: &str, offset: i64) -> Result<Records, String> {
    let mut object: SampleObject<'_> = serde_json::from_str(text).map_err(|_| "it is not a JSON object")?;
    if let Some(SampleObject(fields)) = object.get("fields", "an object")? {
        object.0.extend(fields.into_iter().filter(|(name, _)| name == "key" || name == "value"));
    }
    if ["key_error", "payload_error"].iter().any(|name| object.0.contains_key(*name)) {
        return Err("kcat could not decode this record, and printed null in its place: run it without -s".into());
    }
    let value = match (object.0.get("value"), object.0.get("payload")) {
        (Some(_), Some(payload)) if payload.get() == "false" => {
            return Err("this dead letter was written without its key and value".into());
        }
        (Some(value), _) | (None, Some(value)) => bytes(value)?,
        (None, None) => return Err("it has no `value`; a tombstone's is null".into()),
    };
    let key = object.0.get("key").map_or(Ok(None), |key| bytes(key))?;
    let headers = object.0.get("headers").map_or(Ok(Vec::new()), |given| headers(given))?;
    let headers = headers.iter().map(|(name, value)| Header { name, value: value.as_deref() });
    let topic: String = object.get("topic", "text")?.unwrap_or_else(|| topic.into());
    let partition = TopicPartition::new(&*topic, object.get("partition", "a whole number")?.unwrap_or(0));
    let timestamp: Option<i64> = object.get("timestamp", "milliseconds")?.or(object.get("ts", "milliseconds")?);
    let offset = object.get("offset", "a whole number")?.unwrap_or(offset);
    let mut records = Records::with_capacity(partition, 1, text.len());
    records.push(offset, timestamp.filter(|&time| time >= 0), key.as_deref(), value.as_deref(), headers);
    Ok(records)
}

impl<'a> SampleObject<'a> {
    fn get<T: Deserialize<'a>>(&self, name: &str, expected: &str) -> Result<Option<T>, String> {
        let member = self.0.get(name).map_or(Ok(None), |member| serde_json::from_str(member.get()));
        member.map_err(|_| format!("`{name}` must be {expected}"))
    }
}

/// A string is its text, null is nothing, `{"base64":"..."}` is any bytes, and other JSON is itself.
fn bytes(json: &RawValue) -> Result<Bytes, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Encoded {
        base64: String,
    }
    let json = json.get();
    if json == "null" || json.starts_with('"') {
        let text: Option<String> = serde_json::from_str(json).map_err(|_| "a string has half a surrogate pair")?;
        return Ok(text.map(String::into_bytes));
    }
    match serde_json::from_str(json) {
        Ok(Encoded { base64 }) if json.starts_with('{') => {
            STANDARD.decode(base64).map(Some).map_err(|_| "`base64` is not base64".into())
        }
        _ => Ok(Some(compact(json))),
    }
}

/// Drops the space between tokens, so that a file means the same however it is indented. Numbers keep their digits.
fn compact(json: &str) -> Vec<u8> {
    let mut in_string = false;
    let mut is_escaped = false;
    let is_kept = |&byte: &u8| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        in_string || !byte.is_ascii_whitespace()
    };
    json.bytes().filter(is_kept).collect()
}

/// Reads `[[name, value], ...]`, kcat's `[name, value, ...]`, or an object.
fn headers(json: &RawValue) -> Result<Vec<(Vec<u8>, Bytes)>, String> {
    const EXPECTED: &str = "`headers` must be an object, or a list of [name, value]";
    if let Ok(SampleObject(members)) = serde_json::from_str(json.get()) {
        return members.into_iter().map(|(name, value)| Ok((name.into_bytes(), bytes(value)?))).collect();
    }
    let paired =
        serde_json::from_str::<Option<Vec<[&RawValue; 2]>>>(json.get()).map(|it| it.unwrap_or_default().concat());
    let flat: Vec<&RawValue> = paired.or_else(|_| serde_json::from_str(json.get())).map_err(|_| EXPECTED)?;
    let (pairs, []) = flat.as_chunks() else { return Err(EXPECTED.into()) };
    pairs.iter().map(|[name, value]| Ok((bytes(name)?.ok_or(EXPECTED)?, bytes(value)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(text: &str) -> Records {
        let [sample] = parse(text, Format::Auto, "test").unwrap().try_into().ok().unwrap();
        sample.record
    }

    #[test]
    fn every_description_of_a_record_gives_the_same_one() {
        let mut expected = Records::with_capacity(TopicPartition::new("t", 2), 0, 0);
        let headers = [Header { name: b"h", value: Some(b"1") }, Header { name: b"n", value: None }];
        expected.push(5, Some(7), None, Some(br#"{"a \"b":1.50}"#), headers);
        for rest in [
            r#""tstype":"create","ts":7,"broker":1,"headers":["h","1","n",null],"payload":"{\"a \\\"b\":1.50}""#,
            r#""timestamp":7,"headers":[["h","1"],["n",null]],"value":{"base64":"eyJhIFwiYiI6MS41MH0="},"payload":true"#,
            r#""timestamp":7,"headers":{"h":1,"n":null},"value": { "a \"b": 1.50 }"#,
            r#""timestamp":7,"headers":[["h","1"],["n",null]],"fields":{"key":null,"value":{"a \"b":1.50}}"#,
        ] {
            let line = format!(r#"{{"topic":"t","partition":2,"offset":5,"key":null,{rest}}}"#);
            assert_eq!(only(&line).get(0), expected.get(0), "{line}");
            assert_eq!(only(&format!("[\n{line}\n]")).get(0), expected.get(0));
        }
    }

    #[test]
    fn other_lines_are_values() {
        for line in ["plain text ", "{broken", r#"{"value": 1}"#, r#"{"key":1,"value":2,"unit":"m"}"#, "[1]", "[]"] {
            assert_eq!(only(line).get(0).value, Some(line.as_bytes()));
        }
    }

    #[test]
    fn what_is_ambiguous_or_wrong_is_refused_by_line() {
        for (text, cause) in [
            ("{\"key\":1,\"value\":2}\n{,", "line 1 describes a whole record, and line 2 is not JSON at column 2"),
            ("7\n{\"key\":1,\"value\":2}", "line 2 describes a whole record, and line 1 does not"),
            (r#"{"key":1,"value":2,"offset":"x"}"#, "line 1: `offset` must be"),
            (r#"{"key":1,"value":{"base64":"?"}}"#, "line 1: `base64` is not"),
            (r#"{"topic":"t","partition":0,"offset":0,"key":null,"payload":null,"payload_error":""}"#, "line 1: kcat"),
            (r#"{"key":1,"value":2,"headers":["a"]}"#, "line 1: `headers` must be"),
            (r#"{"topic":"t","partition":0,"offset":0,"key":null,"value":null,"payload":false}"#, "line 1: this dead"),
        ] {
            assert!(parse(text, Format::Auto, "test").err().unwrap().starts_with(cause), "{text}");
        }
    }
}
