//! A place in the log, in every form that people write one.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use toml::{Table, Value};

use super::filter::illegal_topic;
use super::shape::{self, MAX_TABLES, MAX_VALUES};
use super::spelling::{self, quote};
use super::values::{self, FromValue, words};
use crate::{Invalid, Offsets, TopicPartition, is_legal_topic};

/// A smaller bare number (before 1973) is more likely seconds or an offset.
const MIN_BARE_MILLIS: i64 = 100_000_000_000;
const FORMS: &str = r#"use "earliest", "latest", a time such as 2026-01-31T09:00:00Z, 2026-01-31 or -2h, or offsets such as {"orders":{"0":23}}"#;

/// A place in each partition. As an end, it is exclusive.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Position {
    /// The first record that the log still holds.
    Earliest,
    /// Just past the last record.
    Latest,
    /// The first record at or after this time, in milliseconds since the Unix epoch.
    Timestamp(i64),
    /// An offset for each partition.
    Offsets(PartitionTable),
    /// A time for each partition.
    Timestamps(PartitionTable),
}

/// What a start time past a partition's last record means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnNoMatch {
    /// The position is refused.
    #[default]
    Error,
    /// The position is the end of the log.
    Latest,
}

words!(OnNoMatch { "error" => OnNoMatch::Error, "latest" => OnNoMatch::Latest });

/// An offset or a time for each partition. [`Self::EARLIEST`] and [`Self::LATEST`] may stand for either.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartitionTable {
    partitions: Offsets,
    /// Topics given as one word for all their partitions.
    topics: BTreeMap<String, i64>,
}

impl PartitionTable {
    /// Stands for the first record that the log still holds.
    pub const EARLIEST: i64 = -2;
    /// Stands for the end of the log.
    pub const LATEST: i64 = -1;

    /// The number for each of `partitions`. A table that omits or invents a partition is refused.
    pub fn cover(&self, partitions: &[TopicPartition]) -> Result<Offsets, Invalid> {
        let known: BTreeSet<_> = partitions.iter().collect();
        if let Some(invented) = self.partitions.keys().find(|partition| !known.contains(partition)) {
            return Err(Invalid(format!("the position names {invented}, which does not exist or is not read")));
        }
        let topics: BTreeSet<_> = partitions.iter().map(|partition| &*partition.topic).collect();
        if let Some(invented) = self.topics.keys().find(|topic| !topics.contains(topic.as_str())) {
            return Err(Invalid(format!("the position names topic {invented}, which does not exist or is not read")));
        }
        let number = |partition: &TopicPartition| {
            let number = self.partitions.get(partition).or_else(|| self.topics.get(&*partition.topic));
            let omitted = || Invalid(format!("the position omits {partition}: add it (-2 is earliest, -1 is latest)"));
            Ok((partition.clone(), *number.ok_or_else(omitted)?))
        };
        partitions.iter().map(number).collect()
    }

    /// Whether it has a number for `partition`.
    pub fn names(&self, partition: &TopicPartition) -> bool {
        self.partitions.contains_key(partition) || self.topics.contains_key(&*partition.topic)
    }

    /// The topics that it names.
    pub fn topics(&self) -> BTreeSet<&str> {
        self.partitions
            .keys()
            .map(|partition| &*partition.topic)
            .chain(self.topics.keys().map(String::as_str))
            .collect()
    }

    fn from_table(table: &Table) -> Result<Self, String> {
        let mut parsed = Self::default();
        parsed.add_topics("", table)?;
        if parsed == Self::default() {
            return Err("the table names no partition".into());
        }
        Ok(parsed)
    }

    fn add_topics(&mut self, prefix: &str, table: &Table) -> Result<(), String> {
        for (key, value) in table {
            let topic = format!("{prefix}{}", key.trim());
            if !is_legal_topic(&topic) {
                return Err(illegal_topic(&topic));
            }
            match value {
                // TOML reads a name with dots and no quotes as nested tables.
                Value::Table(inner) if inner.values().all(Value::is_table) => {
                    self.add_topics(&format!("{topic}."), inner)?
                }
                Value::Table(inner) => {
                    let topic = Arc::from(topic);
                    inner.iter().try_for_each(|(key, value)| self.add_partition(&topic, key, value))?
                }
                Value::String(word) => {
                    let choices = [("earliest", Self::EARLIEST), ("latest", Self::LATEST)];
                    self.topics.insert(topic, spelling::choose(word, &choices)?);
                }
                _ => {
                    return Err(format!(
                        "`{topic}` is read as a topic, so it needs a number for each partition; {FORMS}"
                    ));
                }
            }
        }
        Ok(())
    }

    fn add_partition(&mut self, topic: &Arc<str>, key: &str, value: &Value) -> Result<(), String> {
        let number = key.trim().parse().ok().filter(|number| *number >= 0);
        let number = number.ok_or_else(|| format!("{} in topic {topic} is not a partition number", quote(key)))?;
        let partition = TopicPartition::new(topic.clone(), number);
        let value = values::scalar(value).ok().and_then(|text| text.parse().ok());
        let value = value.filter(|value| (Self::EARLIEST..i64::MAX / 2).contains(value));
        let value = value.ok_or_else(|| format!("{partition} needs a whole number (-2 is earliest, -1 is latest)"))?;
        match self.partitions.insert(partition.clone(), value) {
            Some(_) => Err(format!("{partition} is given twice")),
            None => Ok(()),
        }
    }
}

impl From<Offsets> for PartitionTable {
    fn from(partitions: Offsets) -> Self {
        Self { partitions, topics: BTreeMap::new() }
    }
}

impl Position {
    /// Refuses an end that leaves nothing to read, whatever the log holds.
    pub(super) fn check_as_end(&self, start: Option<&Self>) -> Result<(), String> {
        match (start, self) {
            (_, Self::Earliest) => Err("an end of \"earliest\" leaves nothing to read".into()),
            (Some(start @ Self::Timestamp(from)), Self::Timestamp(to)) if from > to => {
                Err(format!("the end, {self}, is before the start, {start}"))
            }
            _ => Ok(()),
        }
    }

    fn from_text(text: &str) -> Result<Self, String> {
        let text = text.trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}');
        if text.len() > super::text::MAX_BYTES {
            return Err(format!("a position may have {} bytes", super::text::MAX_BYTES));
        }
        if text.starts_with('{') {
            return Self::from_braces(text);
        }
        match text.to_lowercase().as_str() {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            _ => time(text).map(Self::Timestamp),
        }
    }

    /// JSON is Spark's form. Anything else is a table as the pipeline file has it.
    fn from_braces(text: &str) -> Result<Self, String> {
        if text.matches(',').count() >= MAX_VALUES || text.matches(['{', '[']).count() > MAX_TABLES {
            return Err(format!("a position may name {MAX_VALUES} partitions of {MAX_TABLES} topics: use a time"));
        }
        let error = match serde_json::from_str(text) {
            Ok(table) => return PartitionTable::from_table(&table).map(Self::Offsets),
            Err(error) => error.to_string(),
        };
        shape::check(&format!("position = {text}"))?;
        match text.parse::<Value>() {
            Ok(Value::Table(table)) => Self::from_table(&table),
            _ => Err(format!("the position is neither JSON ({error:.200}) nor a TOML table; {FORMS}")),
        }
    }

    fn from_table(table: &Table) -> Result<Self, String> {
        const KEYS: [&str; 3] = ["timestamp", "offsets", "timestamps"];
        let Some((key, value)) = table.iter().next().filter(|_| table.len() == 1) else {
            return Err(format!("a position's table has exactly one of `{}`", KEYS.join("`, `")));
        };
        match (key.as_str(), value) {
            ("timestamp", _) => {
                let text = values::scalar(value)?;
                text.parse().map_or_else(|_| time(&text), millis).map(Self::Timestamp)
            }
            ("offsets", Value::Table(table)) => PartitionTable::from_table(table).map(Self::Offsets),
            ("timestamps", Value::Table(table)) => PartitionTable::from_table(table).map(Self::Timestamps),
            ("offsets" | "timestamps", _) => Err(format!("`{key}` needs a table, such as {{ orders = {{ 0 = 23 }} }}")),
            _ => Err(format!("unknown key {} in a position; {}", quote(key), spelling::suggest(key, &KEYS))),
        }
    }
}

/// Reads a time as milliseconds since the Unix epoch. With no zone, it is UTC.
fn time(text: &str) -> Result<i64, String> {
    if let Ok(number) = text.parse::<i64>() {
        if number < MIN_BARE_MILLIS {
            return Err(format!("{number} is too small for milliseconds since 1970; {FORMS}"));
        }
        return millis(number);
    }
    let lower = text.to_lowercase();
    if let Some(age) = lower.strip_prefix('-').or_else(|| lower.strip_suffix(" ago")) {
        let age = i64::try_from(values::duration(age.trim())?.as_millis()).unwrap_or(i64::MAX);
        return Ok(Timestamp::now().as_millisecond().saturating_sub(age).max(0));
    }
    let plain = lower.strip_suffix("utc").unwrap_or(&lower).trim_end().replace(" +", "+").replace(" -", "-");
    let in_utc = |time: DateTime| Offset::UTC.to_timestamp(time);
    // A zone's name without its offset would be read as UTC.
    let time = plain
        .parse::<Timestamp>()
        .ok()
        .or_else(|| plain.parse().and_then(in_utc).ok().filter(|_| !plain.contains('[')));
    match (time, spelling::nearest(text, ["earliest", "latest"])) {
        (Some(time), _) => millis(time.as_millisecond()),
        (None, Some(word)) => Err(format!("{} is not a position; did you mean `{word}`?", quote(text))),
        (None, None) => Err(format!("{} is not a position; {FORMS}", quote(text))),
    }
}

fn millis(millis: i64) -> Result<i64, String> {
    if millis < 0 || Timestamp::from_millisecond(millis).is_err() {
        return Err("a time must lie between the years 1970 and 9999, and a number counts milliseconds".into());
    }
    Ok(millis)
}

impl FromStr for Position {
    type Err = Invalid;

    /// Reads `earliest`, `latest`, a time, an age such as `-2h`, Spark's JSON offsets or an inline TOML table.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::from_text(text).map_err(Invalid)
    }
}

impl FromValue for Position {
    fn from_value(value: &Value) -> Result<Self, String> {
        match value {
            Value::Table(table) => Self::from_table(table),
            _ => Self::from_text(&values::scalar(value)?),
        }
    }

    fn schema() -> schemars::Schema {
        schemars::json_schema!({ "type": ["string", "integer", "object"], "examples": ["earliest", "latest"] })
    }
}

/// A position in a pipeline file, with its text if it is a time.
#[derive(Clone, Debug)]
pub(super) struct WrittenPosition {
    pub(super) position: Position,
    pub(super) time_text: Option<String>,
}

impl FromValue for WrittenPosition {
    fn from_value(value: &Value) -> Result<Self, String> {
        let position = Position::from_value(value)?;
        let time_text = matches!(position, Position::Timestamp(_)).then(|| value.to_string());
        Ok(Self { position, time_text })
    }

    fn schema() -> schemars::Schema {
        Position::schema()
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Earliest => f.write_str("earliest"),
            Self::Latest => f.write_str("latest"),
            Self::Timestamp(millis) => match Timestamp::from_millisecond(*millis) {
                Ok(time) => time.fmt(f),
                Err(_) => millis.fmt(f),
            },
            Self::Offsets(_) => f.write_str("the given offsets"),
            Self::Timestamps(_) => f.write_str("the given times"),
        }
    }
}
