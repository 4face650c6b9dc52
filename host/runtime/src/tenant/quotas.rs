//! What a tenant has a fixed number of: file descriptors, topics to create, and bytes of disk.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Tenant;

pub(super) struct Quotas(Mutex<State>);

struct State {
    max_descriptors: usize,
    /// The descriptors that are reserved for Kafka, and for endpoints and databases.
    for_kafka: usize,
    for_services: usize,
    max_created_topics: usize,
    created_topics: HashSet<Box<str>>,
    max_disk: u64,
    disk: u64,
}

/// One file's bytes, which count against its tenant until this is dropped.
pub(crate) struct DiskUse {
    tenant: Arc<Tenant>,
    bytes: u64,
}

/// Descriptors that count against their tenant until this is dropped.
pub(crate) struct Descriptors {
    tenant: Arc<Tenant>,
    for_kafka: usize,
    for_services: usize,
}

impl Quotas {
    pub(super) fn unlimited() -> Self {
        let (max_descriptors, max_created_topics, created_topics) = (usize::MAX, usize::MAX, HashSet::new());
        Self(Mutex::new(State {
            max_descriptors,
            for_kafka: 0,
            for_services: 0,
            max_created_topics,
            created_topics,
            max_disk: u64::MAX,
            disk: 0,
        }))
    }

    pub(super) fn set_limits(&self, descriptors: usize, created_topics: usize, disk: u64) {
        let mut state = self.0.lock();
        (state.max_descriptors, state.max_created_topics, state.max_disk) = (descriptors, created_topics, disk);
    }
}

impl Tenant {
    /// Reserves what a pipeline's Kafka clients will open, or says why the pipeline cannot start.
    pub(crate) fn reserve_for_kafka(self: &Arc<Self>, count: usize) -> Result<Descriptors, String> {
        let mut state = self.quotas.0.lock();
        let (most, left) = (state.max_descriptors, state.left());
        if count > left {
            return Err(format!(
                "it needs {count} file descriptors, and tenant {} has {left} of its {most} left: remove a pipeline, or \
                 raise `descriptors` in the host file or the server's limit on open files",
                self.name
            ));
        }
        state.for_kafka += count;
        Ok(Descriptors { tenant: self.clone(), for_kafka: count, for_services: 0 })
    }

    /// Reserves up to `wanted` connections for a sink or a lookup, and at least one.
    ///
    /// All of those together get half of the tenant's descriptors, so that more pipelines can start.
    pub(crate) fn reserve_for_services(self: &Arc<Self>, wanted: usize) -> Descriptors {
        let mut state = self.quotas.0.lock();
        let count = wanted.min(state.left()).min((state.max_descriptors / 2).saturating_sub(state.for_services)).max(1);
        state.for_services += count;
        Descriptors { tenant: self.clone(), for_kafka: 0, for_services: count }
    }

    /// Counts a topic that is about to be created, or says why it may not be.
    pub(crate) fn reserve_topic(&self, topic: &str) -> Result<(), String> {
        let mut state = self.quotas.0.lock();
        if state.created_topics.len() >= state.max_created_topics && !state.created_topics.contains(topic) {
            let (name, most) = (&self.name, state.max_created_topics);
            return Err(format!(
                "tenant {name} has created its {most} topics: see `max_created_topics` in the host file"
            ));
        }
        state.created_topics.insert(topic.into());
        Ok(())
    }

    /// Stops counting a topic that the cluster has refused to create.
    pub(crate) fn release_topic(&self, topic: &str) {
        self.quotas.0.lock().created_topics.remove(topic);
    }
}

impl State {
    fn left(&self) -> usize {
        self.max_descriptors.saturating_sub(self.for_kafka + self.for_services)
    }
}

impl Descriptors {
    pub(crate) fn count(&self) -> usize {
        self.for_kafka + self.for_services
    }
}

impl DiskUse {
    pub(crate) fn new(tenant: Arc<Tenant>) -> Self {
        Self { tenant, bytes: 0 }
    }

    /// Notes the file's size, and says so if the tenant has no room left.
    pub(crate) fn update(&mut self, bytes: u64) -> Result<(), String> {
        let mut state = self.tenant.quotas.0.lock();
        state.disk = state.disk - std::mem::replace(&mut self.bytes, bytes) + bytes;
        if state.disk <= state.max_disk {
            return Ok(());
        }
        let (name, most) = (&self.tenant.name, bytesize::ByteSize(state.max_disk));
        Err(format!("tenant {name} has used up its {most} of disk: raise `disk` in the host file"))
    }
}

impl Drop for DiskUse {
    fn drop(&mut self) {
        let _ = self.update(0);
    }
}

impl Drop for Descriptors {
    fn drop(&mut self) {
        let mut state = self.tenant.quotas.0.lock();
        state.for_kafka -= self.for_kafka;
        state.for_services -= self.for_services;
    }
}
