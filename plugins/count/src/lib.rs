//! Counts records by key and minute. Each becomes its minute's count so far, such as `{"minute":29000000,"count":3}`.
//!
//! A minute is forgotten an hour after its last record, so a later straggler counts from one again.

use std::time::Duration;

use spouthost_sdk::{Error, Output, Record, Value, state};

const KEPT_FOR: Duration = Duration::from_secs(3600);

fn count(record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
    let minute = record.timestamp.unwrap_or_default() / 60_000;
    let key = [format!("{minute}/").as_bytes(), record.key.unwrap_or_default()].concat();
    let count = match state::get(&key) {
        Some(before) => str::from_utf8(&before)?.parse::<u64>()? + 1,
        None => 1,
    };
    state::set(&key, count.to_string(), Some(KEPT_FOR));
    out.emit("default", [record.key.into(), Value::Json(&format!(r#"{{"minute":{minute},"count":{count}}}"#))]);
    Ok(())
}

spouthost_sdk::transformer!(fn count);
