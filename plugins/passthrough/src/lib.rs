//! Passes every record on unchanged.

use spouthost_sdk::{Error, Output, Record};

fn pass(record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
    out.emit("default", [record.key.into(), record.value.into()]);
    Ok(())
}

spouthost_sdk::transformer!(fn pass);
