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

/// Each instance's last heartbeat, and when that was heard. One that has left has none.
#[derive(Default)]
pub(super) struct Peers(BTreeMap<String, (Option<Heartbeat>, Instant)>);

impl Peers {
    /// A heartbeat that was on its way as its server left does not bring it back.
    pub(super) fn hear(&mut self, heartbeat: Heartbeat, now: Instant) {
        self.0.retain(|_, (_, heard_at)| now.duration_since(*heard_at) < FORGOTTEN_AFTER);
        if !matches!(self.0.get(&heartbeat.instance), Some((None, _))) {
            self.0.insert(heartbeat.instance.clone(), (Some(heartbeat), now));
        }
    }

    /// A server that starts takes the place of what it was. One that only shares its name is heard again.
    pub(super) fn joined(&mut self, name: &str) {
        self.0.retain(|_, (heartbeat, _)| heartbeat.as_ref().is_none_or(|other| other.name != name));
    }

    pub(super) fn left(&mut self, instance: String, now: Instant) {
        self.0.insert(instance, (None, now));
    }

    pub(super) fn list(&self, now: Instant) -> Vec<Heartbeat> {
        let as_of_now = |(heartbeat, heard_at): &(Option<Heartbeat>, Instant)| match now.duration_since(*heard_at) {
            silence if silence >= FORGOTTEN_AFTER => None,
            silence if silence >= SILENT_AFTER => Some(Heartbeat { state: ServerState::Silent, ..heartbeat.clone()? }),
            _ => heartbeat.clone(),
        };
        self.0.values().filter_map(as_of_now).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_falls_silent_is_replaced_by_its_restart_and_stays_gone_once_it_has_left() {
        let (mut peers, start) = (Peers::default(), Instant::now());
        let heartbeat = |instance: &str| {
            let (instance, name, version) = (instance.into(), "a".into(), String::new());
            Heartbeat { instance, name, version, uptime_ms: 0, state: ServerState::Live }
        };
        let list = |peers: &Peers, after| {
            Vec::from_iter(peers.list(start + after).into_iter().map(|it| (it.instance, it.state)))
        };
        peers.hear(heartbeat("old"), start);
        assert_eq!(list(&peers, SILENT_AFTER), [("old".into(), ServerState::Silent)]);
        assert_eq!(list(&peers, FORGOTTEN_AFTER), []);

        peers.joined("a");
        peers.hear(heartbeat("new"), start);
        assert_eq!(list(&peers, Duration::ZERO), [("new".into(), ServerState::Live)]);
        peers.left("new".into(), start);
        peers.hear(heartbeat("new"), start);
        assert_eq!(list(&peers, Duration::ZERO), []);
    }
}
