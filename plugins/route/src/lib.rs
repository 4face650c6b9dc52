//! Sends each record to the stream that a JSON field names: `settings = { field = "type", streams = "click,view" }`.
//!
//! Any other record, a tombstone included, goes to `default`. A value that is not JSON is invalid.

use spouthost_sdk::json::Json;
use spouthost_sdk::{Error, Output, Record, Settings, Stream, Transformer};

struct Route {
    field: String,
    streams: Vec<String>,
}

impl Transformer for Route {
    fn configure(settings: &Settings) -> Result<Self, String> {
        let mut streams: Vec<String> = settings.require("streams")?;
        streams.retain(|stream| stream != "default");
        streams.push("default".into());
        Ok(Self { field: settings.require::<&str>("field")?.into(), streams })
    }

    fn streams(&self) -> Vec<Stream> {
        self.streams.iter().map(|name| Stream::new(name, ["key", "value"])).collect()
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        let document = record.value.map(Json::parse).transpose()?;
        let found = document.and_then(|document| document.at(&self.field)).map(Json::unquoted);
        let stream = found.filter(|found| self.streams.iter().any(|stream| stream == found));
        out.emit(stream.as_deref().unwrap_or("default"), [record.key.into(), record.value.into()]);
        Ok(())
    }
}

spouthost_sdk::transformer!(Route);
