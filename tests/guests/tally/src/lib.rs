//! A transformer that counts records by key in its state. It adds ` #` and the count to each value.
//!
//! | Setting | Effect on every record |
//! |---|---|
//! | `step = N` | Counts N, in place of 1 |
//! | `pad = N` | Pads the count with spaces to N bytes, in the state |
//! | `ttl = N` | The count expires after N milliseconds |
//! | `dedupe = true` | Filters a record whose first word has been seen, after it is counted |
//!
//! | Word in a value | Effect |
//! |---|---|
//! | `again:WORD` | For `dedupe`, stands for the first word |
//! | `^trap`, `^invalid` | Panics, or gives that error, after the record is counted |
//! | `^delete` | Deletes the count, after the record is counted |

use std::time::Duration;

use spouthost_sdk::{Error, Output, Record, Settings, Transformer, state};

struct Tally {
    step: i64,
    pad: usize,
    ttl: Option<Duration>,
    dedupes: bool,
}

impl Transformer for Tally {
    fn configure(settings: &Settings) -> Result<Self, String> {
        Ok(Self {
            step: settings.get("step")?.unwrap_or(1),
            pad: settings.get::<i64>("pad")?.unwrap_or(0) as usize,
            ttl: settings.get::<i64>("ttl")?.map(|millis| Duration::from_millis(millis as u64)),
            dedupes: settings.get("dedupe")? == Some(true),
        })
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        let (key, text) = (record.key.unwrap_or_default(), str::from_utf8(record.value.unwrap_or_default())?);
        let count = self.step + state::get(key).map_or(0, |old| String::from_utf8_lossy(&old).trim().parse().unwrap());
        let mut stored = count.to_string().into_bytes();
        stored.resize(self.pad.max(stored.len()), b' ');
        state::set(key, stored, self.ttl);
        let mut identity = text.split(' ').next().unwrap_or_default();
        for word in text.split(' ') {
            match word {
                "^trap" => panic!("marked trap"),
                "^invalid" => return Err(Error::Invalid("marked invalid".into())),
                "^delete" => state::delete(key),
                _ => identity = word.strip_prefix("again:").unwrap_or(identity),
            }
        }
        if self.dedupes {
            let seen = format!("seen {identity}");
            if state::get(&seen).is_some() {
                return Ok(());
            }
            state::set(seen, "", None);
        }
        out.emit("default", [record.key.into(), format!("{text} #{count}").as_bytes().into()]);
        Ok(())
    }
}

spouthost_sdk::transformer!(Tally);
