//! The task that asks for metadata. Questions that pile up become one request, and repeated ones are spaced out.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::protocol::StrBytes;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use super::{AnyBroker, Metadata};
use crate::client::Task;
use crate::{Client, Error};

/// After this long with no question the connection is closed, and the next question is not spaced out.
const QUIET: Duration = Duration::from_secs(2);

pub(crate) struct Lookups {
    questions: Arc<Questions>,
    _task: Task,
}

#[derive(Default)]
struct Questions {
    topics: Mutex<BTreeSet<Arc<str>>>,
    asked: Notify,
}

impl Lookups {
    /// `answer` gets each result. A question that fails is not asked again by itself.
    pub(crate) fn start(client: &Client, answer: impl FnMut(Result<Metadata, Error>) + Send + 'static) -> Self {
        let questions = Arc::<Questions>::default();
        Self { _task: client.spawn(serve(client.clone(), questions.clone(), answer)), questions }
    }

    pub(crate) fn ask(&self, topic: &Arc<str>) {
        if self.questions.topics.lock().insert(topic.clone()) {
            self.questions.asked.notify_one();
        }
    }
}

async fn serve(client: Client, questions: Arc<Questions>, mut answer: impl FnMut(Result<Metadata, Error>)) {
    let mut cluster = AnyBroker::new(client.clone());
    // These are the topics that were asked about since the last quiet time, and how often one came again.
    let mut recent = BTreeSet::new();
    let mut repeats = 0;
    loop {
        if timeout(QUIET, questions.wait_for_other_than(&BTreeSet::new())).await.is_err() {
            cluster.disconnect();
            (recent, repeats) = (BTreeSet::new(), 0);
            questions.wait_for_other_than(&recent).await;
        }
        let due = Instant::now() + client.settings().retry.after(repeats + 1);
        if timeout_at(due, questions.wait_for_other_than(&recent)).await.is_err() {
            repeats = repeats.saturating_add(1);
        }
        let topics = std::mem::take(&mut *questions.topics.lock());
        let result = cluster.call(&request(&topics)).await.map(Metadata::of);
        if let Ok(metadata) = &result {
            cluster.set_known(metadata.brokers.values().cloned().collect());
        }
        recent.extend(topics);
        answer(result);
    }
}

impl Questions {
    async fn wait_for_other_than(&self, topics: &BTreeSet<Arc<str>>) {
        while self.topics.lock().is_subset(topics) {
            self.asked.notified().await;
        }
    }
}

fn request(topics: &BTreeSet<Arc<str>>) -> MetadataRequest {
    let named =
        |topic: &Arc<str>| MetadataRequestTopic::default().with_name(Some(StrBytes::from(topic.to_string()).into()));
    MetadataRequest::default()
        .with_topics(Some(topics.iter().map(named).collect()))
        .with_allow_auto_topic_creation(false)
}
