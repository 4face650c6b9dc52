//! Which other servers there are, going by their heartbeats. Time is an argument.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A server that has not been heard for this long is silent, and nobody waits for it.
pub(crate) const SILENT_AFTER: Duration = Duration::from_secs(10);
/// A silent server is forgotten after this long.
pub(super) const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);

/// What a server says of itself, each second.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Heartbeat {
    /// It is new at each start of the server.
    pub(crate) instance: String,
    pub(crate) name: String,
    pub(crate) version: String,
    /// A call quotes this, so that the server can tell by its own clock how old the call is.
    pub(crate) uptime_ms: u64,
    pub(crate) state: ServerState,
}

/// Whether a server of the fleet is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ServerState {
    /// It is heard, and follows changes.
    Live,
    /// It is draining its pipelines.
    Stopping,
    /// It has not been heard for ten seconds, and did not say that it would stop.
    Silent,
}

#[derive(Default)]
pub(super) struct Peers(BTreeMap<String, (Heartbeat, Instant)>);

impl Peers {
    pub(super) fn hear(&mut self, heartbeat: Heartbeat, now: Instant) {
        // A server that has restarted takes the place of what it was. One that only shares its name is heard again.
        let is_new = !self.0.contains_key(&heartbeat.instance);
        self.0.retain(|_, (other, heard_at)| {
            now.duration_since(*heard_at) < FORGOTTEN_AFTER
                && !(is_new && other.name == heartbeat.name && other.uptime_ms > heartbeat.uptime_ms)
        });
        self.0.insert(heartbeat.instance.clone(), (heartbeat, now));
    }

    pub(super) fn forget(&mut self, instance: &str) {
        self.0.remove(instance);
    }

    pub(super) fn list(&self, now: Instant) -> Vec<Heartbeat> {
        let as_of_now = |(heartbeat, heard_at): &(Heartbeat, Instant)| match now.duration_since(*heard_at) {
            silence if silence >= FORGOTTEN_AFTER => None,
            silence if silence >= SILENT_AFTER => Some(Heartbeat { state: ServerState::Silent, ..heartbeat.clone() }),
            _ => Some(heartbeat.clone()),
        };
        self.0.values().filter_map(as_of_now).collect()
    }
}
