//! `[fleet]` in a host file, as plain data.

use std::fmt;

use super::{Properties, TenantRules, TopicFilter, Transport};
use crate::Invalid;
use crate::transform::TopicPattern;

/// How a server finds the others that share its deployments.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fleet {
    /// The topic of the deployments, after which the fleet's other topics are named.
    pub topic: String,
    /// Each one opens the fleet's records, and the first seals them.
    pub secrets: Vec<FleetSecret>,
    /// What this server is called. With none, it goes by its machine's name and its port.
    pub name: Option<String>,
    /// The server's client properties, and over them the fleet's own.
    pub kafka: Properties,
    /// Which client reads the topics.
    pub transport: Transport,
}

/// Text from which the keys of a fleet are made.
#[derive(Clone, PartialEq)]
pub struct FleetSecret(pub String);

impl Fleet {
    /// The topic of the deployments' plugins and other files.
    pub fn files_topic(&self) -> String {
        format!("{}.files", self.topic)
    }

    /// The topic of the servers' heartbeats, and of what they ask each other.
    pub fn calls_topic(&self) -> String {
        format!("{}.calls", self.topic)
    }

    /// Takes the fleet's topics out of those that `tenant` may read and write, whatever its patterns match.
    pub(super) fn keep_out(&self, tenant: &mut TenantRules) -> Result<(), Invalid> {
        let names = [self.topic.clone(), self.files_topic(), self.calls_topic()].map(|name| regex::escape(&name));
        for filter in [&mut tenant.read, &mut tenant.write] {
            *filter = TopicFilter::new(&TopicPattern { exclude: Some(names.join("|")), ..filter.pattern().clone() })?;
        }
        Ok(())
    }
}

impl fmt::Debug for FleetSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}
