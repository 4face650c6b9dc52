//! A pipeline's text and files, from their arrival until they are stored or refused.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufReader, Read};
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, Visitor};
use spouthost::config::Bundle;
use spouthost::invalid;
use spouthost::tenant::Turn;

use super::http;
use super::spool::Spool;

/// Base64 is decoded this much at a time, which is a whole number of its groups.
const CHUNK_BYTES: usize = 64 << 10;

pub(super) struct Upload {
    spool: Spool,
    text: Range<u64>,
    /// By the paths that the text writes.
    files: BTreeMap<String, Range<u64>>,
}

impl Upload {
    /// Reads the body of a deploy into `spool`. Only one of its strings is in memory at a time.
    pub(super) fn from_json(mut body: Spool, spool: Spool) -> anyhow::Result<Self> {
        let _turn = Turn::wait(0, body.size());
        let mut reader = Reader { upload: Self { spool, text: 0..0, files: BTreeMap::new() }, refusal: None };
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(body.whole()?));
        let read = Object(&mut reader, Members::Request).deserialize(&mut json).and_then(|()| json.end());
        read.map_err(|error| reader.refusal.unwrap_or_else(|| http::json_error(&error)))?;
        Ok(reader.upload)
    }

    pub(super) fn from_bundle(bundle: Bundle, mut spool: Spool) -> anyhow::Result<Self> {
        let files = bundle.files.into_iter().map(|(path, bytes)| Ok((path, spool.append(&bytes)?)));
        let files = files.collect::<anyhow::Result<_>>()?;
        Ok(Self { text: spool.append(bundle.text.as_bytes())?, files, spool })
    }

    pub(super) fn text_bytes(&self) -> usize {
        (self.text.end - self.text.start) as usize
    }

    pub(super) fn text(&mut self) -> io::Result<String> {
        io::read_to_string(self.spool.part(self.text.clone())?)
    }

    pub(super) fn file_bytes(&self, path: &str) -> Option<u64> {
        self.files.get(path).map(|range| range.end - range.start)
    }

    pub(super) fn file(&mut self, path: &str) -> io::Result<impl Read> {
        self.spool.part(self.files.get(path).ok_or(io::ErrorKind::NotFound)?.clone())
    }

    fn set_text(&mut self, text: &str) -> anyhow::Result<()> {
        if text.len() > Bundle::MAX_TEXT_BYTES {
            let most = Bundle::MAX_TEXT_BYTES >> 20;
            return Err(invalid!("the pipeline's text is larger than {most} MiB: give large settings in `files`"));
        }
        self.text = self.spool.append(text.as_bytes())?;
        Ok(())
    }

    fn add_file(&mut self, path: String, base64: &str) -> anyhow::Result<()> {
        let start = self.spool.size();
        for chunk in base64.as_bytes().chunks(CHUNK_BYTES) {
            let bytes = BASE64_STANDARD.decode(chunk).map_err(|_| invalid!("the file {path:?} is not in Base64"))?;
            self.spool.append(&bytes)?;
        }
        self.files.insert(path, start..self.spool.size());
        Ok(())
    }
}

/// Fills an upload as its JSON goes by. A derived `Deserialize` would first hold all of it, whatever its limits.
struct Reader {
    upload: Upload,
    /// Why reading was stopped, which serde's own error cannot carry.
    refusal: Option<anyhow::Error>,
}

impl Reader {
    fn read_request<'de, A: MapAccess<'de>>(&mut self, mut members: A) -> Result<(), A::Error> {
        let mut has_text = false;
        while let Some(name) = members.next_key_seed(Text(|name: &str| format!("{name:.80}")))? {
            match name.as_str() {
                "pipeline" => {
                    let outcome = members.next_value_seed(Text(|text: &str| self.upload.set_text(text)))?;
                    self.stop_on_error(outcome)?;
                    has_text = true;
                }
                "files" => members.next_value_seed(Object(self, Members::Files))?,
                _ => return Err(de::Error::unknown_field(&name, &["pipeline", "files"])),
            }
        }
        if has_text { Ok(()) } else { Err(de::Error::missing_field("pipeline")) }
    }

    fn read_files<'de, A: MapAccess<'de>>(&mut self, mut members: A) -> Result<(), A::Error> {
        for count in 1.. {
            let checked = Text(|path: &str| Bundle::check_file(path, count).map(|()| path.to_owned()));
            let Some(path) = members.next_key_seed(checked)? else { break };
            let path = self.stop_on_error(path.map_err(Into::into))?;
            let outcome = members.next_value_seed(Text(|base64: &str| self.upload.add_file(path, base64)))?;
            self.stop_on_error(outcome)?;
        }
        Ok(())
    }

    fn stop_on_error<T, E: de::Error>(&mut self, outcome: anyhow::Result<T>) -> Result<T, E> {
        outcome.map_err(|refusal| {
            self.refusal = Some(refusal);
            E::custom("refused")
        })
    }
}

/// A JSON object, for a [`Reader`].
struct Object<'a>(&'a mut Reader, Members);

enum Members {
    Request,
    Files,
}

impl<'de> DeserializeSeed<'de> for Object<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<(), A::Error> {
        match self.1 {
            Members::Request => self.0.read_request(members),
            Members::Files => self.0.read_files(members),
        }
    }

    /// The default error quotes all of the string.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<(), E> {
        Err(E::invalid_type(de::Unexpected::Other("a string"), &self))
    }
}

/// A JSON string, which is lent to a function.
struct Text<F>(F);

impl<'de, T, F: FnOnce(&str) -> T> DeserializeSeed<'de> for Text<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<T, F: FnOnce(&str) -> T> Visitor<'_> for Text<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<T, E> {
        Ok(self.0(text))
    }
}
