//! Finds a message of the schema's own file, by its name or by its indexes.
//!
//! A compiled file has a nested message for the entries of each map, which shifts the indexes of those after it. Like
//! Confluent's Java client, this counts the messages that the registered schema spells out. Other clients always count
//! one way, so indexes that fit nothing are tried the other way.

use prost_reflect::prost_types::{DescriptorProto, FileDescriptorProto, MessageOptions};

use crate::error::quoted;
use crate::format::Message;
use crate::framing::INDEXES_HINT;

/// How many messages an error lists.
const SHOWN_NAMES: usize = 10;

pub(super) struct Outline(Vec<Place>);

#[derive(Default)]
struct Place {
    name: String,
    indexes: Vec<u32>,
    other_indexes: Vec<u32>,
}

impl Outline {
    pub(super) fn of(file: &FileDescriptorProto, counts_entries: bool) -> Self {
        let mut outline = Self(Vec::new());
        outline.add(&file.message_type, &Place { name: file.package().into(), ..Place::default() }, counts_entries);
        outline
    }

    pub(super) fn top_level(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|place| place.indexes.len() == 1).map(|place| place.name.as_str())
    }

    /// The message's full name, and the indexes to write for it.
    pub(super) fn find(&self, message: Message<'_>) -> Result<(&str, &[u32]), String> {
        let place = match message {
            Message::First => self.named(self.top_level().next().ok_or("the schema has no message")?)?,
            Message::Indexes(indexes) => self.at(indexes)?,
            Message::Named(name) => self.named(name.trim().trim_start_matches('.'))?,
        };
        Ok((&place.name, &place.indexes))
    }

    fn add(&mut self, messages: &[DescriptorProto], parent: &Place, counts_entries: bool) {
        let declared =
            (0..).zip(messages).filter(|(_, it)| !it.options.as_ref().is_some_and(MessageOptions::map_entry));
        for (without_entries, (with_entries, message)) in (0..).zip(declared) {
            let (index, other) =
                if counts_entries { (with_entries, without_entries) } else { (without_entries, with_entries) };
            let place = Place {
                name: format!("{}.{}", parent.name, message.name()).trim_start_matches('.').into(),
                indexes: [&parent.indexes[..], &[index]].concat(),
                other_indexes: [&parent.other_indexes[..], &[other]].concat(),
            };
            self.add(&message.nested_type, &place, counts_entries);
            self.0.push(place);
        }
    }

    fn at(&self, indexes: &[u32]) -> Result<&Place, String> {
        let found = self.0.iter().find(|place| place.indexes == indexes);
        let found = found.or_else(|| self.0.iter().find(|place| place.other_indexes == indexes));
        // The indexes are not shown, as they may be the first bytes of a record's values.
        found.ok_or_else(|| format!("the Protobuf message indexes lead to no message of the schema; {INDEXES_HINT}"))
    }

    fn named(&self, name: &str) -> Result<&Place, String> {
        if let Some(place) = self.0.iter().find(|place| place.name == name) {
            return Ok(place);
        }
        let ending = format!(".{name}");
        match &Vec::from_iter(self.0.iter().filter(|place| place.name.ends_with(&ending)))[..] {
            [only] => Ok(only),
            [] => Err(format!("the schema has no message {}; it has {}", quoted(name), list(self.top_level()))),
            several => {
                let names = list(several.iter().map(|place| place.name.as_str()));
                Err(format!("several messages are called {}; give the full name of one: {names}", quoted(name)))
            }
        }
    }
}

fn list<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let mut shown = Vec::from_iter(names.by_ref().take(SHOWN_NAMES));
    shown.extend(names.next().map(|_| "and more"));
    if shown.is_empty() { "none".into() } else { shown.join(", ") }
}
