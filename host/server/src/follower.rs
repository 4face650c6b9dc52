//! The thread that tells each pipeline's supervisor when the fleet desires something else of it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use crate::fleet::{Desired, Fleet};
use crate::pipeline_id::PipelineId;
use crate::server::Server;
use crate::supervisor::{Command, Hosted};

/// A supervisor that was ending when it was told, or a tenant that has come, is noticed within this time.
const INTERVAL: Duration = Duration::from_secs(1);

/// Runs until the server stops.
pub(crate) fn start(server: Arc<Server>, fleet: Arc<Fleet>) -> anyhow::Result<()> {
    let changes = fleet.watch();
    let mut told = BTreeMap::new();
    tell_changes(&server, &fleet, &mut told);
    thread::Builder::new().name("spout-follower".into()).spawn(move || {
        while !server.is_stopping() {
            let _ = changes.recv_timeout(INTERVAL);
            tell_changes(&server, &fleet, &mut told);
        }
    })?;
    Ok(())
}

fn tell_changes(server: &Arc<Server>, fleet: &Fleet, told: &mut BTreeMap<PipelineId, (Weak<Hosted>, Option<Desired>)>) {
    for id in fleet.pipelines() {
        let desired = fleet.desired(&id).ok();
        let Ok(Some(hosted)) = server.follower_of(&id) else {
            told.remove(&id);
            continue;
        };
        let weak = Arc::downgrade(&hosted);
        if told.get(&id).is_none_or(|(whom, what)| !whom.ptr_eq(&weak) || *what != desired) {
            drop(hosted.submit(Command::Follow));
            told.insert(id, (weak, desired));
        }
    }
}
