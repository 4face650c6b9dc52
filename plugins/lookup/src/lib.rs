//! The sandboxed part of a `lookup` stage: it finds each record's `by`, and puts what the host finds for that `into` it.
//!
//! Its settings are the stage's keys, each behind `lookup.`. The host checks those that say where to look.

use std::collections::VecDeque;

use spouthost_sdk::json::{self, Json, Path};
use spouthost_sdk::{Error, Output, Record, Settings, Transformer};

use self::bindings::spout::lookup::source::{self, Answer, Query};

mod bindings {
    #![allow(missing_docs, unsafe_code, unreachable_pub, clippy::undocumented_unsafe_blocks, reason = "generated")]

    wit_bindgen::generate!({ path: "../../wit/lookup", world: "imports" });
}

struct Lookup {
    by: Option<Path>,
    into: Path,
    missing: Missing,
    sends_value: bool,
    /// What the batch's records need, in order: first those that the host has answered, and then the others.
    answers: VecDeque<Answer>,
    queries: Vec<Query>,
}

/// What becomes of a record for which there is no row.
#[derive(Clone, Copy)]
enum Missing {
    Null,
    Drop,
    Retry,
    Invalid,
}

impl Transformer for Lookup {
    fn configure(settings: &Settings) -> Result<Self, String> {
        let word = |name| Ok::<_, String>(settings.get::<&str>(name)?.map(|word| word.trim().to_lowercase()));
        let missing = match word("lookup.missing")?.as_deref() {
            None | Some("null") => Missing::Null,
            Some("drop") => Missing::Drop,
            Some("retry") => Missing::Retry,
            Some("invalid") => Missing::Invalid,
            Some(_) => return Err("`missing` must be \"null\", \"drop\", \"retry\" or \"invalid\"".into()),
        };
        let into: Path = settings.require("lookup.into")?;
        if into.set(Json::parse(b"null").map_err(|error| error.to_string())?, "null").is_none() {
            return Err("`into` must name one place, so it cannot have a `*`".into());
        }
        let (by, sends_value) = (settings.get("lookup.by")?, word("lookup.method")?.as_deref() == Some("post"));
        Ok(Self { by, into, missing, sends_value, answers: VecDeque::new(), queries: Vec::new() })
    }

    /// The batch is asked for together, so that its requests run side by side. No record after a bad one is reached.
    fn look_ahead<'a>(&mut self, records: impl Iterator<Item = Record<'a>>) {
        self.answers.clear();
        let asked = records.filter_map(|record| Some((record.key, record.value?)));
        let queries = asked.map_while(|(key, value)| Some(self.query(key, Json::parse(value).ok()?)));
        self.queries = queries.flatten().collect();
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        let Some(value) = record.value else {
            out.emit("default", [record.key.into(), record.value.into()]);
            return Ok(());
        };
        let document = Json::parse(value)?;
        let answer = if self.by(record.key, document).is_some() { self.next_answer() } else { Answer::Missing };
        let row = match (answer, self.missing) {
            (Answer::Row(row), _) => as_json(row)?,
            (Answer::Missing, Missing::Null) => "null".into(),
            (Answer::Missing, Missing::Drop) => return Ok(()),
            (Answer::Missing, Missing::Retry) => return Err(Error::Retry(self.nothing_found())),
            (Answer::Missing, Missing::Invalid) => return Err(Error::Invalid(self.nothing_found())),
            (Answer::Invalid(reason), _) => return Err(Error::Invalid(reason)),
            (Answer::Retry(reason), _) => return Err(Error::Retry(reason)),
            (Answer::Unavailable(reason), _) => return Err(Error::Hold(reason)),
        };
        let no_place = || Error::Invalid(format!("it has no place for `{}`, which needs an object", self.into));
        let enriched = self.into.set(document, &row).ok_or_else(no_place)?;
        out.emit("default", [record.key.into(), enriched.as_bytes().into()]);
        Ok(())
    }
}

impl Lookup {
    fn query(&self, key: Option<&[u8]>, document: Json<'_>) -> Option<Query> {
        Some(Query { by: self.by(key, document)?, body: self.sends_value.then(|| document.text().into()) })
    }

    /// The text to look for. A key that was decoded is JSON, and stands for its text as a field does.
    fn by(&self, key: Option<&[u8]>, document: Json<'_>) -> Option<Vec<u8>> {
        let found = match &self.by {
            Some(path) => path.find(document).next().filter(|found| !found.is_null())?,
            None => match Json::parse(key?) {
                Ok(string) if string.as_str().is_some() => string,
                _ => return key.map(Vec::from),
            },
        };
        Some(found.unquoted().as_bytes().into())
    }

    fn next_answer(&mut self) -> Answer {
        if self.answers.is_empty() {
            self.answers = source::find(&self.queries).into();
            self.queries.drain(..self.answers.len());
        }
        self.answers.pop_front().expect("the host answers at least one query")
    }

    fn nothing_found(&self) -> String {
        self.by.as_ref().map_or("nothing is found for its key".into(), |by| format!("nothing is found for its `{by}`"))
    }
}

/// A row that is not JSON becomes a string.
fn as_json(row: Vec<u8>) -> Result<String, Error> {
    match (Json::parse(&row), str::from_utf8(&row)) {
        (Ok(document), _) => Ok(document.text().into()),
        (_, Ok(text)) if !text.starts_with('\0') => Ok(json::quote(text)),
        _ => Err(Error::Invalid("what is found is neither JSON nor text; a topic of Avro needs `decode`".into())),
    }
}

spouthost_sdk::transformer!(Lookup);
