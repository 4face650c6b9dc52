//! The metrics of a pipeline's state and lookups.

use spouthost::inspection::{Inspection, Lookup, PartitionState};

use super::text::{Exposition, Labels};

impl Exposition {
    pub(super) fn state(&mut self, at: &Labels, live: &Inspection) {
        let disk_bytes = live.state.as_ref().map(|state| state.disk_bytes);
        self.add_known("state_disk_bytes", "Size on the disk of this member's local copy of the state", at, disk_bytes);
        for (it, state) in live.partitions.iter().filter_map(|it| Some((it, it.state.as_ref()?))) {
            self.partition_state(&at.and("topic", &it.topic).and("partition", it.partition), state);
        }
        for lookup in &live.lookups {
            self.lookup(&at.and("stage", &lookup.stage), lookup);
        }
    }

    fn partition_state(&mut self, at: &Labels, state: &PartitionState) {
        self.add("state_keys", "Keys in the partition's state", at, state.keys);
        self.add("state_bytes", "Size of the keys and values in the partition's state", at, state.bytes);
        self.add("state_restoring", "1 while the partition waits for its state", at, u8::from(state.restoring));
        self.add_known(
            "state_restore_lag_records",
            "Offsets of the changelog that the partition has left to read",
            at,
            state.restore_lag,
        );
    }

    fn lookup(&mut self, at: &Labels, lookup: &Lookup) {
        let is_available = lookup.trouble.is_none() && !lookup.loading;
        self.add(
            "lookup_available",
            "1 if the lookup's source answers, 0 while it loads or is down",
            at,
            u8::from(is_available),
        );
        self.add_known(
            "lookup_load_lag_records",
            "Offsets of the lookup's topic that are left to load",
            at,
            lookup.load_lag,
        );
        self.add_known("lookup_rows", "Rows in the lookup's table", at, lookup.rows);
        if lookup.rows.is_none() {
            self.add("lookup_requests_total", "Requests that the lookup has sent", at, lookup.requests);
            self.add("lookup_cache_hits_total", "Lookups that the cache has answered", at, lookup.cache_hits);
        }
    }
}
