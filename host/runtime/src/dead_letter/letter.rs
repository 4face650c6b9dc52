//! The dead-letter format: the source record, unchanged, with a set of `spout.*` headers after its own.

use std::borrow::Cow;
use std::str::FromStr;

use anyhow::{Context, bail, ensure};

use crate::batch::{Header, Record, Records, Value};
use crate::sink::json;
use crate::transform::printable;
use crate::{TopicPartition, is_legal_topic};

const VERSION: &str = "1";

/// The most bytes of an error that a dead letter holds.
const MAX_ERROR: usize = 2048;

/// Opens the set of headers.
const TOPIC: &str = "spout.topic";
const PARTITION: &str = "spout.partition";
const OFFSET: &str = "spout.offset";
const PIPELINE: &str = "spout.pipeline";
const STAGE: &str = "spout.stage";
const PLUGIN: &str = "spout.plugin";
const ATTEMPTS: &str = "spout.attempts";
const ERROR: &str = "spout.error";
const PAYLOAD: &str = "spout.payload";
const FORMAT: &str = "spout.format";

/// A record that is being given up, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Letter<'a> {
    /// The source record.
    pub(crate) record: Record<'a>,
    pub(crate) pipeline: &'a str,
    /// The plugin or sink that failed it.
    pub(crate) stage: &'a str,
    /// The plugin's SHA-256.
    pub(crate) plugin: Option<&'a str>,
    pub(crate) attempts: u32,
    pub(crate) error: &'a str,
    /// Whether the record's key, value and headers are included.
    pub(crate) payload: bool,
}

/// A header to produce: its name and value.
pub(crate) type LetterHeader<'a> = (&'a [u8], Option<Cow<'a, [u8]>>);

impl<'a> Letter<'a> {
    pub(crate) fn key(&self) -> Option<&'a [u8]> {
        self.record.key.filter(|_| self.payload)
    }

    pub(crate) fn value(&self) -> Option<&'a [u8]> {
        self.record.value.filter(|_| self.payload)
    }

    pub(crate) fn timestamp(&self) -> Option<i64> {
        self.record.timestamp
    }

    pub(crate) fn headers(&self) -> Vec<LetterHeader<'a>> {
        let text = |text: &'a str| Some(Cow::Borrowed(text.as_bytes()));
        let number = |number: i64| Some(Cow::Owned(number.to_string().into_bytes()));
        let ours = [
            (TOPIC, text(self.record.topic)),
            (PARTITION, number(self.record.partition.into())),
            (OFFSET, number(self.record.offset)),
            (PIPELINE, text(self.pipeline)),
            (STAGE, text(self.stage)),
            (PLUGIN, self.plugin.and_then(text)),
            (ATTEMPTS, number(self.attempts.into())),
            (ERROR, text(&self.error[..self.error.floor_char_boundary(MAX_ERROR)])),
            (PAYLOAD, text("omitted").filter(|_| !self.payload)),
            (FORMAT, text(VERSION)),
        ];
        let ours = ours.into_iter().filter(|(_, value)| value.is_some()).map(|(name, value)| (name.as_bytes(), value));
        let own = self.record.headers.iter().filter(|_| self.payload);
        own.map(|header| (header.name, header.value.map(Cow::Borrowed))).chain(ours).collect()
    }
}

/// A dead letter, as it was read back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeadLetter {
    pub(super) source: Records,
    /// The name of the pipeline that gave the record up.
    pub pipeline: String,
    /// The plugin or sink that failed it.
    pub stage: String,
    /// The plugin's SHA-256.
    pub plugin: Option<String>,
    /// How often it was tried.
    pub attempts: u32,
    /// Why the last attempt failed.
    pub error: String,
    /// Whether the letter holds the record's key, value and headers.
    pub payload: bool,
    /// Whether a redrive has taken this letter.
    pub redriven: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("it has format {0:?}, and this Spout reads format {VERSION}: use a newer one")]
pub(super) struct NewerFormat(String);

impl DeadLetter {
    /// The source record, with its own coordinates and headers.
    pub fn record(&self) -> Record<'_> {
        self.source.get(0)
    }

    /// Its stage and error, as one line that is safe for a terminal.
    pub fn summary(&self) -> String {
        printable(&format!("at {}: {}", self.stage, self.error))
    }

    /// All of it as one line of JSON, with its key, value and headers encoded as a tuple's are.
    pub fn to_json(&self) -> String {
        let (record, mut out) = (self.record(), b"{".to_vec());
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
        let format = Set(stored.headers.iter()).text(FORMAT)?;
        if format != VERSION {
            bail!(NewerFormat(format.chars().take(20).collect()));
        }
        let openings = stored.headers.iter().enumerate().filter(|(_, header)| header.name == TOPIC.as_bytes());
        let own = openings.last().map_or(0, |(index, _)| index);
        let set = Set(stored.headers.iter().skip(own));
        let (topic, partition, offset) = (set.text(TOPIC)?, set.number(PARTITION)?, set.number(OFFSET)?);
        ensure!(
            is_legal_topic(topic) && partition >= 0 && (0..i64::MAX).contains(&offset),
            "no record is at its coordinates"
        );
        let mut source = Records::with_capacity(TopicPartition::new(topic, partition), 1, 0);
        source.push(offset, stored.timestamp, stored.key, stored.value, stored.headers.iter().take(own));
        Ok(Self {
            source,
            pipeline: set.text(PIPELINE)?.into(),
            stage: set.text(STAGE)?.into(),
            plugin: set.text(PLUGIN).ok().map(String::from),
            attempts: set.number(ATTEMPTS)?,
            error: set.text(ERROR)?.into(),
            payload: set.text(PAYLOAD).is_err(),
            redriven: false,
        })
    }
}

/// Headers in which to look things up.
struct Set<I>(I);

impl<'a, I: Iterator<Item = Header<'a>> + Clone> Set<I> {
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
            stage: "redact",
            plugin: Some("ab12"),
            attempts: 3,
            error: "bad",
            payload: true,
        }
    }

    fn store(letter: &Letter<'_>, headers: &[LetterHeader<'_>]) -> Records {
        let mut records = Records::with_capacity(TopicPartition::new("dead", 0), 0, 0);
        let headers = headers.iter().map(|(name, value)| Header { name, value: value.as_deref() });
        records.push(9, letter.timestamp(), letter.key(), letter.value(), headers);
        records
    }

    fn assert_read_back(letter: Letter<'_>) {
        let read = DeadLetter::parse(store(&letter, &letter.headers()).get(0)).unwrap();
        let DeadLetter { ref pipeline, ref stage, ref plugin, attempts, ref error, payload, .. } = read;
        let (record, plugin) = (read.record(), plugin.as_deref());
        assert_eq!(Letter { record, pipeline, stage, plugin, attempts, error, payload }, letter);
    }

    #[test]
    fn a_letter_is_read_back_whole() {
        assert_read_back(letter(source().get(0)));
    }

    #[test]
    fn a_letter_without_its_payload_holds_nothing_of_it() {
        let (source, error) = (source(), "é".repeat(MAX_ERROR));
        let letter = Letter { payload: false, error: &error, ..letter(source.get(0)) };
        let stored = store(&letter, &letter.headers());
        let read = DeadLetter::parse(stored.get(0)).unwrap();
        let record = read.record();
        assert_eq!((read.payload, record.key, record.value, record.headers.len()), (false, None, None, 0));
        assert_eq!((record.offset, read.error.len()), (41, MAX_ERROR));
    }

    #[test]
    fn a_letter_of_a_letter_takes_nothing_from_the_first() {
        let source = source();
        let first = Letter { payload: false, ..letter(source.get(0)) };
        let stored = store(&first, &first.headers());
        assert_read_back(Letter { plugin: None, error: "worse", ..letter(stored.get(0)) });
    }

    #[test]
    fn another_format_is_named() {
        let source = source();
        let stored = store(&letter(source.get(0)), &[(FORMAT.as_bytes(), Some(b"2".into()))]);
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
            let mut headers = letter.headers();
            for _ in 0..random.usize(1..4) {
                let (at, other) = (random.usize(..headers.len()), random.usize(..headers.len()));
                match random.u8(..4) {
                    0 => drop(headers.remove(at)),
                    1 => headers.swap(at, other),
                    2 => headers.insert(at, headers[other].clone()),
                    _ => headers[at].1 = odd.get(random.usize(..=odd.len())).map(|&bytes| bytes.into()),
                }
            }
            if let Ok(read) = DeadLetter::parse(store(&letter, &headers).get(0)) {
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
