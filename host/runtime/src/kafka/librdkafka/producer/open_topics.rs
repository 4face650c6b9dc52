//! The topics that a producer has been given records for, each with its handle and its backlog.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::producer::Producer as _;

use super::Client;
use super::backlog::Backlog;
use crate::kafka::librdkafka::ffi::Topic;

/// A topic keeps its number for good, and outlives the client that its handle is on.
#[derive(Default)]
pub(super) struct OpenTopics {
    numbers: HashMap<Arc<str>, usize>,
    pub(super) all: Vec<OpenTopic>,
    has_handles: bool,
}

pub(super) struct OpenTopic {
    pub(super) name: Arc<str>,
    pub(super) handle: Option<Topic>,
    /// How many partitions it had when it was last opened.
    pub(super) partitions: i32,
    pub(super) backlog: Backlog,
}

impl OpenTopics {
    pub(super) fn number(&self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied()
    }

    /// The number of a topic that exists, which then has a handle on `client`.
    pub(super) fn open(&mut self, name: &str, partitions: i32, client: &Arc<Client>) -> Option<usize> {
        let number = self.number(name).unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            let backlog = Backlog::new(Instant::now());
            self.numbers.insert(name.clone(), self.all.len());
            self.all.push(OpenTopic { name, handle: None, partitions, backlog });
            self.all.len() - 1
        });
        let topic = &mut self.all[number];
        if topic.handle.is_none() {
            topic.handle = Some(Topic::new(client.clone(), name)?);
            topic.partitions = partitions;
            if !std::mem::replace(&mut self.has_handles, true) {
                hasten_start(client.clone(), topic.name.clone());
            }
        }
        Some(number)
    }

    /// Gives up the handles on a client that is being replaced.
    pub(super) fn close(&mut self) -> Vec<Topic> {
        self.has_handles = false;
        self.all.iter_mut().for_each(|topic| topic.backlog.forget_tries());
        self.all.iter_mut().filter_map(|topic| topic.handle.take()).collect()
    }
}

/// A new client asks for its producer id every half second, and whenever metadata comes while it has a connection.
/// The first metadata ends the bootstrap connection, so only a later answer spares it the wait.
fn hasten_start(client: Arc<Client>, topic: Arc<str>) {
    // With no thread to spare, the client just starts more slowly.
    let _ = std::thread::Builder::new().name("spout-lookup".into()).spawn(move || {
        (0..3).try_for_each(|_| client.client().fetch_metadata(Some(&topic), Duration::from_millis(500)).map(drop))
    });
}
