//! A transformer that does as its settings and its records say. With neither, it passes records on.
//!
//! | Setting | Effect on every record |
//! |---|---|
//! | `filter = true` | No tuples |
//! | `streams = "a,b"` | Declares these streams in place of `default`, and emits on each |
//! | `side = "name"` | Also declares this stream, for the marker `!side` |
//! | `copies = N` | N tuples on each stream |
//! | `route = "x"` | Sets the attribute; `"{key}"` stands for the record's key |
//! | `partition = N`, `timestamp = N` | Sets the attribute |
//! | `header = "name=value"` | Adds it to the record's headers; without `=`, it has no value |
//! | `every_type = true` | The fields are `key`, `null`, `boolean` (true), `integer` (the offset), `float` (1.5), `text` (`é`), `bytes` (ff 00) and `json` (`{"a":[1]}`) |
//! | `value = "count"` | The value is how many records this instance has seen, this one included |
//! | `value = "attempt"` | The value is the record's attempt |
//! | `value = "json"` | The value is the record's, as a `json` value |
//! | `value = "record"`, `"settings"` | The value is text that describes all of the record, or all of the settings |
//! | `drop_repeats = true` | Filters a value that this instance has seen |
//! | `leak = N` | Leaks N bytes |
//! | `inflate = N` | Pads the value with spaces to N bytes |
//! | `each = "!marker"` | Acts as if the value had this marker |
//! | `markers = false` | Ignores markers in values, as a mended plugin would |
//! | `configure = "!marker"` | Obeys the marker once, in `configure` |
//!
//! A marker is the first `!` of a value and the word after it, as in `order 7 !retry:3`.
//!
//! | Marker | Effect |
//! |---|---|
//! | `!filter` | No tuples |
//! | `!side` | Emits on that stream alone |
//! | `!invalid`, `!hold`, `!retry` | That error, every time, with the message `marked invalid` and so on |
//! | `!retry:N` | `retry` until attempt N, which succeeds |
//! | `!panic` | Panics with `marked panic` |
//! | `!loop`, `!recurse`, `!sleep`, `!exit` | Loops or recurses for ever, sleeps for an hour, or exits |
//! | `!spin:N` | Is busy for N milliseconds |
//! | `!allocate:N` | Allocates N bytes, and frees them |
//! | `!inflate:N` | Pads the value with spaces to N bytes |
//! | `!log:N` | Prints N lines |
//! | `!quote` | Prints the value, and is `invalid` with it as the message |
//! | `!reach:N` | `invalid` if it has any variable, can read the setting `file`, or can connect to loopback port N |

mod marker;

use std::collections::HashSet;
use std::hint::black_box;

use marker::Marker;
use spouthost_sdk::{Emitted, Error, Header, Output, Record, Settings, Stream, Transformer, Value};

const EVERY_TYPE: [&str; 8] = ["key", "null", "boolean", "integer", "float", "text", "bytes", "json"];

struct Scripted {
    streams: Vec<String>,
    side: Option<String>,
    copies: i64,
    attributes: Attributes,
    every_type: bool,
    value: Option<String>,
    drop_repeats: bool,
    leak: usize,
    inflate: usize,
    each: Option<String>,
    markers: bool,
    file: String,
    settings: String,
    seen: HashSet<Option<Vec<u8>>>,
    count: i64,
}

struct Attributes {
    route: Option<String>,
    partition: Option<i64>,
    timestamp: Option<i64>,
    header: Option<String>,
}

impl Transformer for Scripted {
    fn configure(settings: &Settings) -> Result<Self, String> {
        let text = |name| settings.get::<&str>(name).map(|text| text.map(String::from));
        let flag = |name| settings.get(name).map(|flag| flag == Some(true));
        let size = |name| settings.get::<i64>(name).map(|size| size.unwrap_or(0) as usize);
        if let Some(marker) = settings.get::<&[u8]>("configure")?.and_then(Marker::find) {
            marker.obey(1, "").map_err(|error| format!("{error:?}"))?;
        }
        Ok(Self {
            streams: settings.get("streams")?.unwrap_or_else(|| vec!["default".into()]),
            side: text("side")?,
            copies: if flag("filter")? { 0 } else { settings.get("copies")?.unwrap_or(1) },
            attributes: Attributes {
                route: text("route")?,
                partition: settings.get("partition")?,
                timestamp: settings.get("timestamp")?,
                header: text("header")?,
            },
            every_type: flag("every_type")?,
            value: text("value")?,
            drop_repeats: flag("drop_repeats")?,
            leak: size("leak")?,
            inflate: size("inflate")?,
            each: text("each")?,
            markers: settings.get("markers")?.unwrap_or(true),
            file: text("file")?.unwrap_or_default(),
            settings: format!("{:?}", settings.iter().collect::<Vec<_>>()),
            seen: HashSet::new(),
            count: 0,
        })
    }

    fn streams(&self) -> Vec<Stream> {
        let fields: &[&str] = if self.every_type { &EVERY_TYPE } else { &["key", "value"] };
        self.streams.iter().chain(&self.side).map(|name| Stream::new(name, fields.iter().copied())).collect()
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        self.count += 1;
        black_box(Vec::<u8>::with_capacity(self.leak).leak());
        if self.drop_repeats && !self.seen.insert(record.value.map(Vec::from)) {
            return Ok(());
        }
        let marked = self.each.as_ref().map(String::as_bytes).or(record.value.filter(|_| self.markers));
        let marker = marked.and_then(Marker::find);
        // Tuples come first, so that an error has some to discard.
        match marker {
            Some(Marker { word: "filter", .. }) => {}
            Some(Marker { word: "inflate", number: Some(size), .. }) => self.emit(record, &self.streams, size, out),
            Some(Marker { word: "side", .. }) => self.emit(record, self.side.as_slice(), self.inflate, out),
            _ => self.emit(record, &self.streams, self.inflate, out),
        }
        marker.map_or(Ok(()), |marker| marker.obey(record.attempt, &self.file))
    }
}

impl Scripted {
    fn emit(&self, record: Record<'_>, streams: &[String], inflate: usize, out: &mut Output<'_>) {
        let (description, mut padded);
        let value = match self.value.as_deref() {
            Some("count") => self.count.into(),
            Some("attempt") => i64::from(record.attempt).into(),
            Some("json") => record.value.and_then(|value| str::from_utf8(value).ok()).map(Value::Json).into(),
            Some("settings") => Value::Text(&self.settings),
            Some("record") => {
                let Record { topic, partition, offset, timestamp, key, value, attempt, .. } = record;
                let headers: Vec<_> = record.headers().map(|header| (header.name, header.value)).collect();
                description = format!("{:?}", (topic, partition, offset, timestamp, key, value, headers, attempt));
                Value::Text(&description)
            }
            _ if inflate > 0 => {
                padded = record.value.unwrap_or_default().to_vec();
                padded.resize(inflate.max(padded.len()), b' ');
                Value::Bytes(&padded)
            }
            _ => record.value.into(),
        };
        let (key, bytes, json) = (record.key.into(), Value::Bytes(b"\xff\0"), Value::Json(r#"{"a":[1]}"#));
        let every_type = [key, Value::Null, true.into(), record.offset.into(), 1.5.into(), "é".into(), bytes, json];
        let values: &[Value<'_>] = if self.every_type { &every_type } else { &[key, value] };
        for stream in streams {
            for _ in 0..self.copies {
                self.attributes.set(record, &mut out.emit(stream, values.iter().copied()));
            }
        }
    }
}

impl Attributes {
    fn set(&self, record: Record<'_>, tuple: &mut Emitted<'_>) {
        if let Some(route) = &self.route {
            tuple.route(&route.replace("{key}", &String::from_utf8_lossy(record.key.unwrap_or_default())));
        }
        if let Some(partition) = self.partition {
            tuple.partition(partition as i32);
        }
        if let Some(timestamp) = self.timestamp {
            tuple.timestamp(timestamp);
        }
        if let Some(header) = &self.header {
            let added = match header.split_once('=') {
                Some((name, value)) => Header::new(name, value),
                None => Header { name: header.into(), value: None },
            };
            tuple.headers(record.headers().chain([added]));
        }
    }
}

spouthost_sdk::transformer!(Scripted);
