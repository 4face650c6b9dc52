//! Keeps the orders whose total is at least the setting `minimum`.

use spouthost_sdk::json::Json;
use spouthost_sdk::{Error, Output, Record, Settings, Transformer};

struct LargeOrders {
    minimum: f64,
}

impl Transformer for LargeOrders {
    fn configure(settings: &Settings) -> Result<Self, String> {
        let minimum = settings.get("minimum")?.unwrap_or(100.0);
        Ok(Self { minimum })
    }

    fn transform(&mut self, record: Record<'_>, out: &mut Output<'_>) -> Result<(), Error> {
        // A record with no value is a tombstone, which passes.
        if let Some(value) = record.value {
            let Some(total) = Json::parse(value)?.get("total").and_then(Json::as_f64) else {
                return Err(Error::Invalid("the order has no numeric total".into()));
            };
            if total < self.minimum {
                return Ok(());
            }
        }
        out.emit("default", [record.key.into(), record.value.into()]);
        Ok(())
    }
}

spouthost_sdk::transformer!(LargeOrders);
