//! Which client moves a pipeline's records.

use super::values::{FromValue, words};
use crate::Invalid;

/// It stands in for a `transport` that a file leaves out.
const VARIABLE: &str = "SPOUT_TRANSPORT";

/// How records are fetched and produced. Groups, commits, transactions and lookups are always librdkafka's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// Whole batches on Spout's own connections, and librdkafka where those lack something that is needed.
    #[default]
    Auto,
    /// librdkafka alone.
    Librdkafka,
    /// Like `Auto`, but what the own connections lack is an error.
    Direct,
}

words!(Transport {
    "auto" => Transport::Auto,
    "librdkafka" => Transport::Librdkafka,
    "direct" => Transport::Direct,
});

impl Transport {
    /// What a file has chosen, or else the environment.
    pub(super) fn chosen(given: Option<Self>) -> Result<Self, Invalid> {
        match (given, std::env::var(VARIABLE).ok().filter(|text| !text.trim().is_empty())) {
            (None, Some(text)) => Self::from_value(&text.into()).map_err(|why| Invalid(format!("{VARIABLE}: {why}"))),
            _ => Ok(given.unwrap_or_default()),
        }
    }
}
