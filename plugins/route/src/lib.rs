//! Sends each record to the stream that a JSON field names: `settings = { field = "type", streams = "click,view" }`.
//!
//! Of the values that a `*` finds, the first that names a stream counts. Any other record, a tombstone included, goes
//! to `default`. A value that is not JSON is invalid.

use spouthost_sdk::json::{Json, Path};
use spouthost_sdk::{Error, Output, Record, Settings, Stream, Transformer};

struct Route {
    field: Path,
    streams: Vec<String>,
}

impl Transformer for Route {
    fn configure(settings: &Settings) -> Result<Self, String> {
        let mut streams: Vec<String> = settings.require("streams")?;
        if streams.is_empty() {
            return Err("the setting `streams` must name at least one stream".into());
        }
        streams.retain(|stream| stream != "default");
        streams.push("default".into());
        Ok(Self { field: settings.require("field")?, streams })
    }

    fn streams(&self) -> Vec<Stream> {
        self.streams.iter().map(|name| Stream::new(name, ["key", "value"])).collect()
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        let document = record.value.map(Json::parse).transpose()?;
        let mut found = document.into_iter().flat_map(|document| self.field.find(document)).map(Json::unquoted);
        let stream = found.find(|found| self.streams.iter().any(|stream| stream == found));
        out.emit(stream.as_deref().unwrap_or("default"), [record.key.into(), record.value.into()]);
        Ok(())
    }
}

spouthost_sdk::transformer!(Route);
