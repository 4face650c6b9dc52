//! The dead-letter format: the source record, unchanged, with a set of `spout.*` headers after its own.

use std::borrow::Cow;
use std::str::FromStr;

use anyhow::{Context, bail, ensure};

use super::batch::{Header, Record, Records, Value};
use super::{json, printable};
use crate::{TopicPartition, is_legal_topic};

const VERSION: &str = "1";

/// The most bytes of an error or an explanation that a dead letter holds, and of an error that a brief one does.
const MAX_ERROR: usize = 2048;
const MAX_BRIEF_ERROR: usize = 128;

/// How Kafka writes that a record has none.
const NO_TIMESTAMP: i64 = -1;

/// This header opens the set.
const TOPIC: &str = "spout.topic";
const PARTITION: &str = "spout.partition";
const OFFSET: &str = "spout.offset";
const TIMESTAMP: &str = "spout.timestamp";
const PIPELINE: &str = "spout.pipeline";
const TENANT: &str = "spout.tenant";
const STAGE: &str = "spout.stage";
const PLUGIN: &str = "spout.plugin";
const ATTEMPTS: &str = "spout.attempts";
const ERROR: &str = "spout.error";
const EXPLANATION: &str = "spout.explanation";
const NULL: &str = "spout.null";
const PAYLOAD: &str = "spout.payload";
const FORMAT: &str = "spout.format";

/// A record that is being given up, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Letter<'a> {
    /// The source record.
    pub(crate) record: Record<'a>,
    pub(crate) pipeline: &'a str,
    pub(crate) tenant: Option<&'a str>,
    /// The plugin or sink that failed it.
    pub(crate) stage: &'a str,
    /// The plugin's SHA-256.
    pub(crate) plugin: Option<&'a str>,
    pub(crate) attempts: u32,
    pub(crate) error: &'a str,
    /// An endpoint's own reason, which may quote the record.
    pub(crate) explanation: Option<&'a str>,
    /// Whether the record's key, value and headers are included.
    pub(crate) payload: bool,
}

/// How a letter departs from its record, for a topic that refuses it as it is. A redrive undoes the first two.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Form {
    /// The letter has the time of its writing.
    pub(crate) is_restamped: bool,
    /// A null key is the record's coordinates and a null value is empty, so that a compacted topic takes and keeps it.
    pub(crate) has_stand_ins: bool,
    /// The letter's error is cut short, and it has no explanation.
    pub(crate) is_brief: bool,
}

/// A letter as a record to produce.
pub(crate) struct Written<'a> {
    pub(crate) key: Option<Cow<'a, [u8]>>,
    pub(crate) value: Option<&'a [u8]>,
    pub(crate) timestamp: Option<i64>,
    pub(crate) headers: Vec<LetterHeader<'a>>,
}

/// A header to produce: its name and value.
pub(crate) type LetterHeader<'a> = (&'a [u8], Option<Cow<'a, [u8]>>);

impl<'a> Letter<'a> {
    pub(crate) fn write(&self, form: Form) -> Written<'a> {
        let Record { topic, partition, offset, timestamp, key, value, headers, .. } = self.record;
        let key = key.filter(|_| self.payload);
        let value = value.filter(|_| self.payload);
        let nulls = match (key, value) {
            _ if !form.has_stand_ins => None,
            (None, None) => Some("key,value"),
            (None, Some(_)) => Some("key"),
            (Some(_), None) => Some("value"),
            (Some(_), Some(_)) => None,
        };
        let text = |text: &'a str| Some(Cow::Borrowed(text.as_bytes()));
        let cut = |long: &'a str, most| text(&long[..long.floor_char_boundary(most)]);
        let number = |number: i64| Some(Cow::Owned(number.to_string().into_bytes()));
        let explanation = self.explanation.filter(|_| self.payload && !form.is_brief);
        let ours = [
            (TOPIC, text(topic)),
            (PARTITION, number(partition.into())),
            (OFFSET, number(offset)),
            (TIMESTAMP, number(timestamp.unwrap_or(NO_TIMESTAMP))),
            (PIPELINE, text(self.pipeline)),
            (TENANT, self.tenant.and_then(text)),
            (STAGE, text(self.stage)),
            (PLUGIN, self.plugin.and_then(text)),
            (ATTEMPTS, number(self.attempts.into())),
            (ERROR, cut(self.error, if form.is_brief { MAX_BRIEF_ERROR } else { MAX_ERROR })),
            (EXPLANATION, explanation.and_then(|explanation| cut(explanation, MAX_ERROR))),
            (NULL, nulls.and_then(text)),
            (PAYLOAD, text("omitted").filter(|_| !self.payload)),
            (FORMAT, text(VERSION)),
        ];
        let ours = ours.into_iter().filter(|(_, value)| value.is_some()).map(|(name, value)| (name.as_bytes(), value));
        let own = headers.iter().filter(|_| self.payload).map(|header| (header.name, header.value.map(Cow::Borrowed)));
        let coordinates = || format!("{topic}/{partition}/{offset}").into_bytes().into();
        Written {
            key: key.map(Cow::Borrowed).or_else(|| form.has_stand_ins.then(coordinates)),
            value: value.or(form.has_stand_ins.then_some(&[])),
            timestamp: timestamp.filter(|_| !form.is_restamped),
            headers: own.chain(ours).collect(),
        }
    }
}

impl Written<'_> {
    pub(crate) fn bytes(&self) -> usize {
        let size = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers = self.headers.iter().map(|(name, value)| name.len() + size(value.as_deref()));
        size(self.key.as_deref()) + size(self.value) + headers.sum::<usize>()
    }
}

/// A dead letter, as it was read back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeadLetter {
    pub(crate) source: Records,
    /// Whether the timestamp is certain to be the source's. Otherwise it is the letter's, which a topic may have set.
    pub(crate) has_source_timestamp: bool,
    /// The name of the pipeline that gave the record up.
    pub pipeline: String,
    /// That pipeline's tenant, if it had one and the letter says so.
    pub(crate) tenant: Option<String>,
    /// The plugin or sink that failed it.
    pub stage: String,
    /// The plugin's SHA-256.
    pub plugin: Option<String>,
    /// How often it was tried.
    pub attempts: u32,
    /// Why the last attempt failed.
    pub error: String,
    /// An endpoint's own reason for refusing it. It may quote the record, so only a letter with its payload has one.
    pub explanation: Option<String>,
    /// Whether the letter holds the record's key, value and headers.
    pub payload: bool,
    /// Whether a redrive has taken this letter.
    pub redriven: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("it has format {0:?}, and this Spout reads format {VERSION}: use a newer one")]
pub(crate) struct NewerFormat(String);

impl DeadLetter {
    /// The source record, with its own coordinates and headers.
    pub fn record(&self) -> Record<'_> {
        self.source.get(0)
    }

    /// Its stage and error, as one line that is safe for a terminal.
    pub fn summary(&self) -> String {
        printable(&format!("at {}: {}", self.stage, self.error))
    }

    /// The whole letter as one line of JSON, with its key, value and headers encoded as a tuple's are.
    pub fn to_json(&self) -> String {
        let record = self.record();
        let mut out = b"{".to_vec();
        let write_member = |(name, value), out: &mut Vec<u8>| {
            out.extend_from_slice(format!(",\"{name}\":").as_bytes());
            json::write_value(value, out);
        };
        json::write_coordinates(&record, &mut out);
        let timestamp = record.timestamp.map_or(Value::Null, Value::Integer);
        for member in [("timestamp", timestamp), ("key", record.key.into()), ("value", record.value.into())] {
            write_member(member, &mut out);
        }
        out.extend_from_slice(br#","headers":"#);
        json::write_headers(record.headers, &mut out);
        for member in [
            ("pipeline", Value::Text(&self.pipeline)),
            ("stage", Value::Text(&self.stage)),
            ("plugin", self.plugin.as_deref().map_or(Value::Null, Value::Text)),
            ("attempts", Value::Integer(self.attempts.into())),
            ("error", Value::Text(&self.error)),
            ("payload", Value::Boolean(self.payload)),
            ("redriven", Value::Boolean(self.redriven)),
        ] {
            write_member(member, &mut out);
        }
        if let Some(explanation) = &self.explanation {
            write_member(("explanation", Value::Text(explanation)), &mut out);
        }
        out.push(b'}');
        String::from_utf8(out).expect("JSON is UTF-8")
    }

    /// Reads a record of a dead-letter topic. The last set of headers counts: an earlier one is the source's own.
    pub(crate) fn parse(stored: Record<'_>) -> anyhow::Result<Self> {
        Self::read(stored).with_context(|| {
            let Record { topic, partition, offset, .. } = stored;
            format!("topic {topic} partition {partition} offset {offset} is not a dead letter that can be read")
        })
    }

    fn read(stored: Record<'_>) -> anyhow::Result<Self> {
        let format = HeaderSet(stored.headers.iter()).text(FORMAT)?;
        if format != VERSION {
            bail!(NewerFormat(format.chars().take(20).collect()));
        }
        let openings = stored.headers.iter().enumerate().filter(|(_, header)| header.name == TOPIC.as_bytes());
        let own = openings.last().map_or(0, |(index, _)| index);
        let set = HeaderSet(stored.headers.iter().skip(own));
        let topic = set.text(TOPIC)?;
        let partition = set.number(PARTITION)?;
        let offset = set.number(OFFSET)?;
        ensure!(
            is_legal_topic(topic) && partition >= 0 && (0..i64::MAX).contains(&offset),
            "no record is at its coordinates"
        );
        let stated = set.text(TIMESTAMP).is_ok().then(|| set.number(TIMESTAMP)).transpose()?;
        let timestamp = stated.map_or(stored.timestamp, |time| Some(time).filter(|&time| time != NO_TIMESTAMP));
        let is_null = |part| set.text(NULL).is_ok_and(|nulls| nulls.split(',').any(|null| null == part));
        let key = stored.key.filter(|_| !is_null("key"));
        let value = stored.value.filter(|_| !is_null("value"));
        let mut source = Records::with_capacity(TopicPartition::new(topic, partition), 1, 0);
        source.push(offset, timestamp, key, value, stored.headers.iter().take(own));
        Ok(Self {
            source,
            has_source_timestamp: stated.is_some(),
            pipeline: set.text(PIPELINE)?.into(),
            tenant: set.text(TENANT).ok().map(String::from),
            stage: set.text(STAGE)?.into(),
            plugin: set.text(PLUGIN).ok().map(String::from),
            attempts: set.number(ATTEMPTS)?,
            error: set.text(ERROR)?.into(),
            explanation: set.text(EXPLANATION).ok().map(String::from),
            payload: set.text(PAYLOAD).is_err(),
            redriven: false,
        })
    }
}

/// One set of `spout.*` headers, to look values up in.
struct HeaderSet<I>(I);

impl<'a, I: Iterator<Item = Header<'a>> + Clone> HeaderSet<I> {
    fn text(&self, name: &str) -> anyhow::Result<&'a str> {
        let value = self.0.clone().filter(|header| header.name == name.as_bytes()).last().and_then(|last| last.value);
        let value = value.with_context(|| format!("it has no `{name}` header"))?;
        str::from_utf8(value).ok().with_context(|| format!("its `{name}` header is not text"))
    }

    fn number<T: FromStr>(&self, name: &str) -> anyhow::Result<T> {
        self.text(name)?.parse().ok().with_context(|| format!("its `{name}` header is not a number"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source() -> Records {
        let mut records = Records::with_capacity(TopicPartition::new("orders", 3), 0, 0);
        let headers = [Header { name: b"card\xff", value: Some(b"secret") }, Header { name: b"null", value: None }];
        records.push(41, Some(7), Some(b"secret"), Some(b"\xffsecret"), headers);
        records
    }

    fn letter(record: Record<'_>) -> Letter<'_> {
        Letter {
            record,
            pipeline: "p",
            tenant: Some("acme"),
            stage: "redact",
            plugin: Some("ab12"),
            attempts: 3,
            error: "bad",
            explanation: Some("no such card as secret"),
            payload: true,
        }
    }

    fn store(written: &Written<'_>) -> Records {
        let mut records = Records::with_capacity(TopicPartition::new("dead", 0), 0, 0);
        let headers = written.headers.iter().map(|(name, value)| Header { name, value: value.as_deref() });
        records.push(9, written.timestamp.or(Some(99)), written.key.as_deref(), written.value, headers);
        records
    }

    fn assert_read_back(letter: Letter<'_>, form: Form) {
        let read = DeadLetter::parse(store(&letter.write(form)).get(0)).unwrap();
        let DeadLetter { ref pipeline, ref stage, attempts, ref error, payload, .. } = read;
        let record = read.record();
        let (tenant, plugin) = (read.tenant.as_deref(), read.plugin.as_deref());
        let explanation = read.explanation.as_deref();
        assert_eq!(Letter { record, pipeline, tenant, stage, plugin, attempts, error, explanation, payload }, letter);
    }

    #[test]
    fn a_letter_is_read_back_whole() {
        assert_read_back(letter(source().get(0)), Form::default());
    }

    #[test]
    fn stand_ins_and_a_new_timestamp_are_undone() {
        let source = source();
        let form = Form { is_restamped: true, has_stand_ins: true, is_brief: false };
        let parts: [Option<&[u8]>; 3] = [None, Some(b""), Some(b"x")];
        for (key, value) in parts.into_iter().flat_map(|key| parts.map(|value| (key, value))) {
            for timestamp in [None, Some(0), Some(i64::MAX)] {
                let letter = letter(Record { key, value, timestamp, ..source.get(0) });
                let written = letter.write(form);
                assert!(written.key.is_some() && written.value.is_some() && written.timestamp.is_none());
                assert_read_back(letter, form);
            }
        }
    }

    #[test]
    fn a_letter_without_its_payload_holds_nothing_of_it() {
        let source = source();
        let error = "é".repeat(MAX_ERROR);
        let letter = Letter { payload: false, error: &error, ..letter(source.get(0)) };
        let read = DeadLetter::parse(store(&letter.write(Form::default())).get(0)).unwrap();
        let record = read.record();
        assert_eq!((read.payload, record.key, record.value, record.headers.len()), (false, None, None, 0));
        assert_eq!((record.offset, read.error.len(), &read.explanation), (41, MAX_ERROR, &None));
    }

    #[test]
    fn a_letter_of_a_letter_takes_nothing_from_the_first() {
        let source = source();
        let first = Letter { payload: false, ..letter(source.get(0)) };
        let stored = store(&first.write(Form { has_stand_ins: true, ..Form::default() }));
        assert_read_back(Letter { plugin: None, error: "worse", ..letter(stored.get(0)) }, Form::default());
    }

    #[test]
    fn another_format_is_named() {
        let source = source();
        let headers = vec![(FORMAT.as_bytes(), Some(b"2".into()))];
        let stored = store(&Written { headers, ..letter(source.get(0)).write(Form::default()) });
        let error = format!("{:#}", DeadLetter::parse(stored.get(0)).unwrap_err());
        assert!(error.contains("topic dead partition 0 offset 9") && error.contains("format \"2\""), "{error}");
    }

    #[test]
    fn damaged_headers_give_an_error_or_sound_coordinates() {
        let source = source();
        let letter = letter(source.get(0));
        let odd: [&[u8]; 7] = [b"", b"-1", b"9223372036854775807", b"99999999999999999999", b"\xff", b"a\0b", b"1"];
        let mut accepted = 0;
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut written = letter.write(Form::default());
            let headers = &mut written.headers;
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..headers.len());
                let other = random.usize(..headers.len());
                match random.u8(..4) {
                    0 => drop(headers.remove(at)),
                    1 => headers.swap(at, other),
                    2 => headers.insert(at, headers[other].clone()),
                    _ => headers[at].1 = odd.get(random.usize(..=odd.len())).map(|&bytes| bytes.into()),
                }
            }
            if let Ok(read) = DeadLetter::parse(store(&written).get(0)) {
                let record = read.record();
                let sound =
                    is_legal_topic(record.topic) && record.partition >= 0 && record.offset.checked_add(1) > Some(0);
                assert!(sound, "seed {seed}");
                accepted += 1;
            }
        }
        assert!((100..1900).contains(&accepted), "{accepted}");
    }
}
