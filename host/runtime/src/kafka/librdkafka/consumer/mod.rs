//! librdkafka's consumer, which implements both the group's port and the fetch port.

mod assignment;
mod context;
mod fetch;
mod fetcher;
mod group;

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use rdkafka::consumer::{BaseConsumer, Consumer as _};

pub(in crate::kafka) use self::context::Context;
use self::fetcher::Fetcher;
pub(in crate::kafka) use self::fetcher::Polled;
use self::group::GroupState;
use super::client::{Role, client_config, create_consumer};
use super::ffi::{GroupQueue, Waker};
use super::topic_ids::TopicIds;
use crate::config::Properties;
use crate::kafka::Statistics;
use crate::model::drop_in_background;

/// librdkafka cannot assign partitions without a group's name. This group is never joined or committed to.
const NO_GROUP: &str = "spout-no-group";

/// A Kafka consumer that never commits by itself, for a [`ConsumerFactory`](crate::ConsumerFactory) to return.
pub struct Consumer {
    // The queues come first, as the client cannot be destroyed while they exist.
    fetcher: Fetcher,
    group_queue: GroupQueue,
    pub(in crate::kafka) client: Arc<BaseConsumer<Context>>,
    group: GroupState,
    /// Disconnects when the client is gone, which may be after a lookup that still holds it.
    gone: Receiver<()>,
}

impl Consumer {
    /// Connects in the background. Whatever `properties` say, auto commit is off and an offset out of range is an error.
    pub fn new(properties: &Properties) -> anyhow::Result<Self> {
        let mut config = client_config(properties, Role::Consumer);
        if properties.get("group.id").is_none() {
            config.set("group.id", NO_GROUP).remove("group.instance.id");
        }
        TopicIds::enable_log(&mut config);
        let (alive, gone) = crossbeam_channel::bounded(0);
        let client = create_consumer(&config, properties, Context::new(properties, alive))?;
        Ok(Self {
            fetcher: Fetcher::new(client.clone()),
            group_queue: GroupQueue::new(client.clone()),
            client,
            group: GroupState::new(properties),
            gone,
        })
    }

    pub(crate) fn properties(&self) -> &Properties {
        &self.client.context().properties
    }

    pub(in crate::kafka) fn wake_with(&mut self, waker: &Waker) {
        self.fetcher.wake_with(waker.clone());
        self.group_queue.wake_with(waker.clone());
    }

    /// A channel that gets a message whenever there is something new to poll or fetch.
    pub(in crate::kafka) fn wake_channel(&mut self) -> Receiver<()> {
        let (wake, woken) = crossbeam_channel::bounded(1);
        let waker: Waker = Arc::new(move || {
            let _ = wake.try_send(());
        });
        self.wake_with(&waker);
        woken
    }

    pub(in crate::kafka) fn statistics(&self) -> Option<Statistics> {
        self.client.context().log.statistics()
    }

    /// Leaves the group, and waits for that until `deadline`. Any rebalance that was polled must be answered first.
    pub(crate) fn close(self, deadline: Instant) {
        self.client.context().begin_closing(&self.client);
        let gone = self.gone.clone();
        // Dropping the client closes it, which with the broker away can block for a whole session.
        drop_in_background(self);
        let _ = gone.recv_deadline(deadline);
    }

    /// Runs the context's callbacks for all that librdkafka has queued.
    fn serve(&self) {
        loop {
            // Errors reach the context by themselves, and records never come this way.
            let _ = self.client.poll(Duration::ZERO);
            if self.group_queue.is_empty() {
                break;
            }
        }
    }
}
