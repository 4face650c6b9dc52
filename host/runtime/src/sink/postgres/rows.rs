//! A tuple as a change to a row. The values stay the JSON text that they came as, and the database converts them.

use std::borrow::Cow;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::batch::Tuple;
use crate::config::PostgresSink;
use crate::model::json;
use crate::sink::fields::{hash_of_key, key_of, text_of, value_of};
use crate::sink::item::{Item, ItemEncoder};

/// Makes each tuple's row. Its heading is the quoted table, and then a line of JSON with whether it is a delete
/// and the sorted names of its members. Rows with the same heading can share a statement.
pub(in crate::sink) struct Rows {
    config: PostgresSink,
    key_buffer: Vec<u8>,
    value_buffer: Vec<u8>,
}

/// The members of a JSON object, sorted by name. Of two with one name the last counts, as it does in the database.
#[derive(Default)]
pub(super) struct Members<'a>(pub(super) Vec<(Cow<'a, str>, &'a RawValue)>);

impl Rows {
    pub(in crate::sink) fn new(config: &PostgresSink) -> Self {
        Self { config: config.clone(), key_buffer: Vec::new(), value_buffer: Vec::new() }
    }
}

impl ItemEncoder for Rows {
    fn encode(&mut self, tuple: &Tuple<'_>, item: &mut Item) -> Result<(), String> {
        let Self { config: PostgresSink { table, key, .. }, key_buffer, value_buffer } = self;
        if table.uses_route() && tuple.route().is_none() {
            return Err("the table needs a `route` attribute, and the tuple has none".into());
        }
        let table = table.render(tuple.record().topic, tuple.stream().name(), tuple.route().unwrap_or_default())?;
        let value = value_of(tuple, false, value_buffer).map(|bytes| text_of(bytes).unwrap_or_default());
        if value.is_none() && key.is_empty() {
            return Err("it is a tombstone, and the sink has no `key` to delete by".into());
        }
        let text = value.unwrap_or("{}").trim();
        let members = Members::parse(text).ok_or("its value is not a JSON object")?;
        let mut names = Vec::from_iter(members.0.iter().map(|(name, _)| &**name));

        // The value is copied as it is, and then gets the key's columns that it lacks.
        item.body.extend_from_slice(text.strip_suffix('}').unwrap_or(text).as_bytes());
        let mut hasher = DefaultHasher::new();
        table.hash(&mut hasher);
        for column in key.iter() {
            if let Some(part) = members.get(column) {
                hash_part(column, part, &mut hasher)?;
                continue;
            }
            let part = part_of_key(key_of(tuple, false, key_buffer), column, key.len())?;
            hash_part(column, &part, &mut hasher)?;
            item.body.extend(names.first().map(|_| b','));
            json::write_text(column, &mut item.body);
            item.body.extend([b":", part.as_bytes()].concat());
            names.insert(names.partition_point(|name| *name < column.as_str()), column);
        }
        item.body.push(b'}');

        item.key = if key.is_empty() { hash_of_key(tuple) } else { Some(hasher.finish()) };
        item.heading = table + "\n" + &serde_json::to_string(&(value.is_none(), names)).map_err(|it| it.to_string())?;
        Ok(())
    }

    fn framing(&self) -> usize {
        1
    }
}

/// One column's JSON from a record's key. That is an object, or else the only column's value, in quotes or not.
fn part_of_key(key: Option<&[u8]>, column: &str, columns: usize) -> Result<String, String> {
    let missing = || format!("neither its value nor its key has the key column `{column}`");
    let key = text_of(key.ok_or_else(missing)?).ok_or("its key is not text")?;
    match Members::parse(key) {
        Some(members) => members.get(column).map(String::from).ok_or_else(missing),
        None if columns > 1 => Err(missing()),
        None if serde_json::from_str::<String>(key).is_ok() => Ok(key.trim().into()),
        None => Ok(serde_json::Value::from(key).to_string()),
    }
}

/// Spellings that a column may take for one value get one hash: `7`, `"7"` and `7.0`, or a UUID in either case.
///
/// Two values with one hash only wait for each other.
fn hash_part(column: &str, json: &str, hasher: &mut DefaultHasher) -> Result<(), String> {
    if json == "null" {
        return Err(format!("its key column `{column}` is null"));
    }
    let unescaped = json.contains('\\').then(|| serde_json::from_str::<String>(json).ok()).flatten();
    let text = unescaped.as_deref().unwrap_or(json).trim_matches('"');
    let text = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
    text.trim_start_matches('0').to_ascii_lowercase().hash(hasher);
    Ok(())
}

impl<'a> Members<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let mut json = serde_json::Deserializer::from_str(text);
        json.deserialize_map(MembersVisitor).ok().filter(|_| json.end().is_ok())
    }

    fn get(&self, name: &str) -> Option<&'a str> {
        self.0.binary_search_by_key(&name, |(other, _)| other).ok().map(|index| self.0[index].1.get())
    }
}

struct MembersVisitor;

/// Serde borrows a `Cow` only inside a type of its own.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for MembersVisitor {
    type Value = Members<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::with_capacity(16);
        while let Some((Name(name), value)) = map.next_entry()? {
            members.push((name, value));
        }
        members.reverse();
        members.sort_by(|(one, _), (other, _)| one.cmp(other));
        members.dedup_by(|(one, _), (other, _)| one == other);
        Ok(Members(members))
    }
}
