//! What a client holds, and how its brokers answer.

use std::sync::Arc;

use super::librdkafka;
use crate::inspection::Client;

/// One client's latest figures.
#[derive(Clone)]
pub(crate) enum Statistics {
    /// librdkafka's JSON is kept as it comes, and parsed only when somebody asks.
    Librdkafka(Arc<[u8]>),
    Direct(Client),
}

impl Statistics {
    pub(crate) fn parse(self, name: String) -> Option<Client> {
        match self {
            Self::Librdkafka(json) => librdkafka::statistics::parse(&json, name),
            Self::Direct(client) => Some(Client { name, ..client }),
        }
    }
}
