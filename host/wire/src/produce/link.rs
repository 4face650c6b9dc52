//! The task that carries requests to one broker and brings their answers back. It lives as long as its connection.

use std::time::Duration;

use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, TopicName};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::sleep;

use super::ProduceSettings;
use super::sender::Message;
use crate::client::{Held, Task};
use crate::connection::Connection;
use crate::{Address, Client, Error};

/// All in-sync replicas must have a batch before the broker answers.
const ALL_REPLICAS: i16 = -1;

/// One partition's batch of a request.
pub(super) struct Load {
    pub(super) topic: TopicName,
    pub(super) partition: i32,
    pub(super) batch: Sealed,
    pub(super) held: Held,
}

pub(super) enum Sealed {
    Ready(Vec<u8>),
    /// Each batch is compressed by a task of its own, so that one request can use several cores.
    Compressing(Task<Vec<u8>>),
}

pub(super) enum LinkEvent {
    /// The link would write a request at once. It says so again after each.
    Ready,
    /// The answer to its oldest request.
    Answered(ProduceResponse),
    /// It has ended. With no error, it had been idle for too long.
    Ended(Option<Error>),
}

pub(super) struct LinkTask {
    pub(super) client: Client,
    pub(super) settings: ProduceSettings,
    pub(super) address: Address,
    /// The broker's id, and a number that tells this link from its earlier ones.
    pub(super) name: (i32, u64),
    pub(super) requests: UnboundedReceiver<Vec<Load>>,
    pub(super) sender: UnboundedSender<Message>,
}

impl LinkTask {
    pub(super) async fn run(mut self) {
        let ended = self.serve().await;
        self.client.note_load(&self.address, |load| load.requests = 0);
        self.tell(LinkEvent::Ended(ended.err()));
    }

    async fn serve(&mut self) -> Result<(), Error> {
        let settings = self.client.settings();
        let max_idle = settings.max_idle.unwrap_or(Duration::MAX);
        let mut connection = Connection::open(&self.client, &self.address, settings.connect_timeout).await?;
        connection.version::<ProduceRequest>()?;
        self.tell(LinkEvent::Ready);
        loop {
            let is_idle = connection.unanswered() == 0;
            tokio::select! {
                biased;
                answered = receive(&self.client, &self.address, &mut connection) => self.tell(answered?),
                Some(loads) = self.requests.recv() => self.send(&mut connection, loads).await?,
                () = sleep(max_idle), if is_idle => return Ok(()),
            }
        }
    }

    async fn send(&self, connection: &mut Connection, loads: Vec<Load>) -> Result<(), Error> {
        let (request, _held) = self.request(loads).await;
        while connection.is_throttled() || connection.is_login_due() && connection.unanswered() > 0 {
            match connection.unanswered() {
                0 => connection.wait_for_throttle().await,
                _ => self.tell(receive(&self.client, &self.address, connection).await?),
            }
        }
        if connection.is_login_due() && connection.unanswered() == 0 {
            connection.log_in().await?;
        }
        if let Err(error) = connection.send(&request, Duration::ZERO).await {
            // The answers to earlier requests may have come before the connection broke.
            while matches!(error, Error::Closed(_)) && connection.unanswered() > 1 {
                self.tell(receive(&self.client, &self.address, connection).await?);
            }
            return Err(error);
        }
        self.client.note_load(&self.address, |load| load.requests = connection.unanswered());
        self.tell(LinkEvent::Ready);
        Ok(())
    }

    /// A topic's batches must be next to each other in `loads`.
    async fn request(&self, loads: Vec<Load>) -> (ProduceRequest, Vec<Held>) {
        let mut topics: Vec<TopicProduceData> = Vec::new();
        let mut all_held = Vec::new();
        for Load { topic, partition, batch, held } in loads {
            let batch = match batch {
                Sealed::Ready(batch) => batch,
                Sealed::Compressing(task) => task.join().await,
            };
            all_held.push(held);
            let data = PartitionProduceData::default().with_index(partition).with_records(Some(batch.into()));
            match topics.last_mut().filter(|last| last.name == topic) {
                Some(last) => last.partition_data.push(data),
                None => topics.push(TopicProduceData::default().with_name(topic).with_partition_data(vec![data])),
            }
        }
        let timeout = i32::try_from(self.settings.replica_timeout.as_millis()).unwrap_or(i32::MAX);
        (ProduceRequest::default().with_acks(ALL_REPLICAS).with_timeout_ms(timeout).with_topic_data(topics), all_held)
    }

    fn tell(&self, event: LinkEvent) {
        // The sender's task is gone only when the producer is, which stops this one too.
        let _ = self.sender.send(Message::Link(self.name, event));
    }
}

async fn receive(client: &Client, address: &Address, connection: &mut Connection) -> Result<LinkEvent, Error> {
    let answer = connection.receive::<ProduceRequest>().await?;
    client.note_load(address, |load| (load.round_trip, load.requests) = (Some(answer.took), connection.unanswered()));
    Ok(LinkEvent::Answered(answer.response))
}
