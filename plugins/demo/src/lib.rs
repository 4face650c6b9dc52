//! The plugin of `spout demo`: it upper-cases text, and fails the first attempt at a value that contains "flaky".

use spouthost_sdk::{Error, Output, Record, Value};

fn shout(record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
    match record.value.and_then(|value| str::from_utf8(value).ok()) {
        Some(text) if text.contains("flaky") && record.attempt == 1 => {
            return Err(Error::Retry("a flaky record fails its first attempt".into()));
        }
        Some(text) => out.emit("default", [record.key.into(), Value::Text(&text.to_uppercase())]),
        None => out.emit("default", [record.key.into(), record.value.into()]),
    };
    Ok(())
}

spouthost_sdk::transformer!(fn shout);
