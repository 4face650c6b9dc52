//! The API's open connections, and which of them makes room for a new one.
//!
//! A new connection is always taken, so the health checks always answer. When there are too many, one is closed of
//! whoever has the most. So no caller can be pushed below an equal share.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::tenants::Caller;

pub(super) struct Connections(Mutex<Table>);

struct Table {
    most: usize,
    last_id: u64,
    open: HashMap<u64, Entry>,
}

struct Entry {
    owner: Owner,
    is_busy: bool,
    used_at: Instant,
    /// The connection is closed when this is dropped.
    _keep: oneshot::Sender<()>,
}

/// Whose token a connection has shown last.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Admin,
    Tenant(String),
    Nobody,
}

/// One connection's place in the table, which is freed when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Place(Arc<PlaceId>);

struct PlaceId(Arc<Connections>, u64);

/// A connection counts as busy until this is dropped.
pub(super) struct Busy(Place);

impl Connections {
    pub(super) fn new(most: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Table { most, last_id: 0, open: HashMap::new() })))
    }

    /// The place of a new connection, and a channel that closes when it must go.
    pub(super) fn admit(self: &Arc<Self>) -> (Place, oneshot::Receiver<()>) {
        let mut table = self.0.lock();
        if let Some(id) = table.least_needed() {
            table.open.remove(&id);
        }
        let (keep, closed) = oneshot::channel();
        table.last_id += 1;
        let id = table.last_id;
        table.open.insert(id, Entry { owner: Owner::Nobody, is_busy: false, used_at: Instant::now(), _keep: keep });
        (Place(Arc::new(PlaceId(self.clone(), id))), closed)
    }
}

impl Table {
    /// If the table is full, this is the longest unused connection of the owner that has the most. An idle one goes first.
    fn least_needed(&self) -> Option<u64> {
        if self.open.len() < self.most {
            return None;
        }
        let mut counts = BTreeMap::<_, usize>::new();
        self.open.values().for_each(|entry| *counts.entry(&entry.owner).or_default() += 1);
        let (owner, _) = counts.into_iter().max_by_key(|(_, count)| *count)?;
        let owned = self.open.iter().filter(|(_, entry)| entry.owner == *owner);
        owned.min_by_key(|(_, entry)| (entry.is_busy, entry.used_at)).map(|(&id, _)| id)
    }
}

impl Place {
    /// Takes note of a request that has come through the connection.
    pub(super) fn begin_request(self, caller: &Caller) -> Busy {
        let owner = caller.own_tenant().map_or(Owner::Admin, |name| Owner::Tenant(name.into()));
        self.update(|entry| (entry.owner, entry.is_busy) = (owner, true));
        Busy(self)
    }

    fn update(&self, change: impl FnOnce(&mut Entry)) {
        let PlaceId(connections, id) = &*self.0;
        if let Some(entry) = connections.0.lock().open.get_mut(id) {
            entry.used_at = Instant::now();
            change(entry);
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.update(|entry| entry.is_busy = false);
    }
}

impl Drop for PlaceId {
    fn drop(&mut self) {
        self.0.0.lock().open.remove(&self.1);
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;

    #[test]
    fn room_is_made_by_an_idle_connection_of_whoever_has_the_most() {
        let connections = Connections::new(4);
        let mut all = Vec::from_iter((0..4).map(|_| connections.admit()));
        let owners = ["globex", "acme", "acme", "acme"].map(Caller::tenant);
        let mut requests =
            Vec::from_iter(all.iter().zip(&owners).map(|((place, _), it)| Some(place.clone().begin_request(it))));
        (requests[0], requests[2]) = (None, None);
        let _new = connections.admit();
        let is_closed =
            Vec::from_iter(all.iter_mut().map(|(_, closed)| closed.try_recv() == Err(TryRecvError::Closed)));
        assert_eq!(is_closed, [false, false, true, false]);
    }
}
