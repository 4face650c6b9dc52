//! Reads the JSON of a [`Deploy`](super::bodies::Deploy), with only one of its strings in memory at a time.

use std::collections::BTreeMap;
use std::fmt;
use std::io::BufReader;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, Visitor};
use spouthost::config::Bundle;
use spouthost::sandbox::Turn;

use super::http;
use crate::spool::Spool;
use crate::store::check_sha256;
use crate::upload::Upload;

/// Decodes the JSON in `body` into `spool`. Returns the SHA-256 of the files that are to be added, by path, too.
pub(super) fn read(mut body: Spool, spool: Spool) -> anyhow::Result<(Upload, BTreeMap<String, String>)> {
    let _turn = Turn::wait(0, body.size());
    let mut reader = UploadReader { upload: Upload::new(spool), stored: BTreeMap::new(), count: 0, refusal: None };
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(body.whole()?));
    let read = UploadObject(&mut reader, Members::Request).deserialize(&mut json).and_then(|()| json.end());
    read.map_err(|error| reader.refusal.unwrap_or_else(|| http::json_error(&error)))?;
    Ok((reader.upload, reader.stored))
}

/// Fills an upload as its JSON goes by. A derived `Deserialize` would first hold all of it, whatever its limits.
struct UploadReader {
    upload: Upload,
    stored: BTreeMap<String, String>,
    /// How many files have been named.
    count: usize,
    /// Why reading was stopped, which serde's own error cannot carry.
    refusal: Option<anyhow::Error>,
}

impl UploadReader {
    fn read_request<'de, A: MapAccess<'de>>(&mut self, mut members: A) -> Result<(), A::Error> {
        let mut has_text = false;
        while let Some(name) = members.next_key_seed(Text(|name: &str| format!("{name:.80}")))? {
            match name.as_str() {
                "pipeline" => {
                    let outcome = members.next_value_seed(Text(|text: &str| self.upload.set_text(text)))?;
                    self.stop_on_error(outcome)?;
                    has_text = true;
                }
                "files" => members.next_value_seed(UploadObject(self, Members::Files))?,
                "stored" => members.next_value_seed(UploadObject(self, Members::Stored))?,
                _ => return Err(de::Error::unknown_field(&name, &["pipeline", "files", "stored"])),
            }
        }
        if has_text { Ok(()) } else { Err(de::Error::missing_field("pipeline")) }
    }

    /// Hands `add` each member's name, which is a path, and its text.
    fn read_files<'de, A: MapAccess<'de>>(
        &mut self,
        mut members: A,
        add: fn(&mut Self, String, &str) -> anyhow::Result<()>,
    ) -> Result<(), A::Error> {
        for count in self.count + 1.. {
            let checked = Text(|path: &str| Bundle::check_file(path, count).map(|()| path.to_owned()));
            let Some(path) = members.next_key_seed(checked)? else { break };
            let path = self.stop_on_error(path.map_err(Into::into))?;
            let outcome = members.next_value_seed(Text(|text: &str| add(self, path, text)))?;
            self.stop_on_error(outcome)?;
            self.count = count;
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

/// A JSON object, for a [`UploadReader`].
struct UploadObject<'a>(&'a mut UploadReader, Members);

enum Members {
    Request,
    Files,
    Stored,
}

impl<'de> DeserializeSeed<'de> for UploadObject<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for UploadObject<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<(), A::Error> {
        match self.1 {
            Members::Request => self.0.read_request(members),
            Members::Files => self.0.read_files(members, |reader, path, base64| reader.upload.add_file(path, base64)),
            Members::Stored => self.0.read_files(members, |reader, path, sha256| {
                check_sha256(sha256).map(|()| drop(reader.stored.insert(path, sha256.into())))
            }),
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

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;
    use crate::api::bodies::Deploy;

    #[test]
    fn it_reads_the_type_that_the_document_describes() {
        let deploy = Deploy {
            pipeline: "name = 'orders'".into(),
            files: [("a.wasm".into(), "YWJj".into())].into(),
            stored: [("b.wasm".into(), "0".repeat(64))].into(),
        };
        let mut body = Spool::in_temporary_folder();
        body.append(&serde_json::to_vec(&deploy).unwrap()).unwrap();

        let (mut upload, stored) = read(body, Spool::in_temporary_folder()).unwrap();
        assert_eq!(stored, deploy.stored);
        assert_eq!(upload.text().unwrap(), deploy.pipeline);
        assert_eq!(io::read_to_string(upload.file("a.wasm").unwrap()).unwrap(), "abc");
    }
}
