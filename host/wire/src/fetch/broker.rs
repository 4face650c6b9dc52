//! The task that fetches from one broker.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use spouthost_core::member::Fetched;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::session::Session;
use super::state::{FAILURES_BEFORE_TROUBLE, Plan, Wanted};
use super::{News, Packed, Shared, decode};
use crate::connection::{Answer, Connection, FETCH_BY_ID};
use crate::error::describe;
use crate::{Address, Error};

/// After this long with nothing happening, the broker may hold a fetch for as long again. It still answers as soon as
/// a record comes, and a seek closes the connection rather than wait.
const QUIET: Duration = Duration::from_secs(5);

/// An answer that is this late is a reason to ask who the leader is.
const LATE: Duration = Duration::from_secs(2);

struct BrokerTask<P> {
    shared: Arc<Shared<P>>,
    changed: Arc<Notify>,
    connection: Option<Connection>,
    session: Session,
    /// When records last came, or the partitions last changed.
    active_at: Instant,
    /// How many requests in a row have failed, and how many have had a partition fail.
    failures: u32,
    partial_failures: u32,
}

pub(super) async fn run<P: Packed>(shared: Arc<Shared<P>>, broker: i32, changed: Arc<Notify>) {
    let (session, active_at) = (Session::default(), Instant::now());
    let mut task =
        BrokerTask { shared, changed, connection: None, session, active_at, failures: 0, partial_failures: 0 };
    loop {
        task.shared.client.pace().await;
        task.shared.wait_for_room().await;
        // The plan will have every change so far.
        if pin!(task.changed.notified()).enable() {
            task.active_at = Instant::now();
        }
        let now = Instant::now();
        let fresh_since = now.checked_sub(task.shared.client.settings().metadata_age);
        let plan = task.shared.state.lock().plan(broker, now, fresh_since);
        plan.stale.iter().for_each(|topic| task.shared.lookups.ask(topic));
        match plan.address.as_ref().filter(|_| !plan.wanted.is_empty()) {
            Some(address) => task.fetch(address, &plan).await,
            None => task.wait_for_partitions(plan.rested_at).await,
        }
    }
}

impl<P: Packed> BrokerTask<P> {
    async fn wait_for_partitions(&mut self, rested_at: Option<Instant>) {
        let max_idle = self.shared.client.settings().max_idle.filter(|_| self.connection.is_some());
        let wait = rested_at.map(|at| at.saturating_duration_since(Instant::now())).or(max_idle);
        if timeout(wait.unwrap_or(Duration::MAX), self.changed.notified()).await.is_err() && rested_at.is_none() {
            self.connection = None;
        }
        self.active_at = Instant::now();
    }

    async fn fetch(&mut self, address: &Address, plan: &Plan) {
        let (shared, changed) = (self.shared.clone(), self.changed.clone());
        let is_quiet = plan.rested_at.is_none() && self.active_at.elapsed() > QUIET;
        // A broker that waits for more than one byte holds back records that it has, so it gets no long wait.
        let is_long = is_quiet && shared.settings.min_bytes <= 1;
        let wait = shared.settings.max_wait.max(if is_long { QUIET } else { Duration::ZERO });
        shared.client.note_load(address, |load| load.requests = 1);
        let answer = tokio::select! {
            answer = self.request(address, plan, wait) => Some(answer),
            () = changed.notified(), if is_long => None,
            never = doubt_leader(&shared, plan, wait) => never,
        };
        shared.client.note_load(address, |load| {
            load.requests = 0;
            load.round_trip = answer.iter().flatten().map(|answer| answer.took).next().or(load.round_trip);
        });
        match answer {
            Some(Ok(answer)) => self.handle_answer(answer, plan).await,
            Some(Err(error)) => {
                self.connection = None;
                self.handle_failure(error, plan).await;
            }
            None => {
                (self.connection, self.active_at) = (None, Instant::now());
                self.session.restart();
            }
        }
    }

    async fn request(&mut self, to: &Address, plan: &Plan, wait: Duration) -> Result<Answer<FetchResponse>, Error> {
        let Shared { client, settings, .. } = &*self.shared;
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => Connection::open(client, to, client.settings().connect_timeout).await?,
        };
        let connection = self.connection.insert(connection);
        if connection.version::<FetchRequest>()? >= FETCH_BY_ID
            && plan.wanted.iter().any(|it| it.route.topic_id.is_nil())
        {
            return Err(Error::Unsupported(format!("the broker at {to} fetches by topic ids, but gives none")));
        }
        let number = |number: usize| i32::try_from(number).unwrap_or(i32::MAX);
        let request = (self.session.request(&plan.wanted, number(settings.max_partition_bytes)))
            .with_max_wait_ms(number(wait.as_millis() as usize))
            .with_min_bytes(number(settings.min_bytes))
            .with_max_bytes(number(self.shared.max_answer_bytes(plan.brokers)))
            .with_isolation_level(settings.reads_committed.into());
        connection.call(&request, wait).await
    }

    async fn handle_failure(&mut self, error: Error, plan: &Plan) {
        self.session.restart();
        self.failures = self.failures.saturating_add(1);
        let first = &plan.wanted[0];
        match error {
            Error::Unsupported(why) => self.shared.state.lock().halt(first, News::Unsupported(why)),
            _ if self.failures < FAILURES_BEFORE_TROUBLE => {}
            error => self.shared.state.lock().queue.push_trouble(&first.partition, error.to_string()),
        }
        plan.wanted.iter().for_each(|wanted| self.shared.lookups.ask(&wanted.partition.topic));
        sleep(self.shared.client.settings().reconnect.after(self.failures)).await;
    }

    async fn handle_answer(&mut self, answer: Answer<FetchResponse>, plan: &Plan) {
        if let Some(error) = answer.response.error_code.err() {
            // Most often the broker has dropped the session, to make room for another.
            return self.handle_failure(Error::Failed(describe(error)), plan).await;
        }
        self.failures = 0;
        let mut partitions = self.session.handle(answer.response);
        let answered = partitions.len();
        partitions.retain(|(wanted, data)| self.is_readable(wanted, data));
        if partitions.len() < answered {
            self.partial_failures = self.partial_failures.saturating_add(1);
        } else if plan.rested_at.is_none() {
            self.partial_failures = 0;
        }
        if partitions.iter().any(|(_, data)| data.records.as_ref().is_some_and(|records| !records.is_empty())) {
            self.active_at = Instant::now();
        }
        decode::all(&self.shared, partitions, answer.bytes).await;
    }

    /// Whether a partition was answered with its log. If not, this deals with its error.
    fn is_readable(&self, wanted: &Wanted, data: &PartitionData) -> bool {
        let has_diverged = data.diverging_epoch.epoch >= 0 || data.diverging_epoch.end_offset >= 0;
        let Some(error) = data.error_code.err().or(has_diverged.then_some(OffsetOutOfRange)) else { return true };
        let mut state = self.shared.state.lock();
        if error == OffsetOutOfRange {
            state.halt(wanted, News::Fetched(Fetched::OutOfRange));
        } else if is_cured_by_metadata(error) {
            state.rest(wanted, Instant::now() + self.shared.client.settings().retry.after(self.partial_failures));
            self.shared.lookups.ask(&wanted.partition.topic);
        } else {
            state.rest(wanted, Instant::now() + self.shared.settings.error_backoff);
            state.queue.push_trouble(&wanted.partition, describe(error));
        }
        false
    }
}

/// Asks again and again who leads the partitions of a broker that is late. A new leader's task then takes them over.
async fn doubt_leader<P, T>(shared: &Shared<P>, plan: &Plan, wait: Duration) -> T {
    sleep(wait).await;
    loop {
        sleep(LATE).await;
        plan.wanted.iter().for_each(|wanted| shared.lookups.ask(&wanted.partition.topic));
    }
}

fn is_cured_by_metadata(error: ResponseError) -> bool {
    matches!(
        error,
        NotLeaderOrFollower
            | LeaderNotAvailable
            | ReplicaNotAvailable
            | FencedLeaderEpoch
            | UnknownLeaderEpoch
            | OffsetNotAvailable
            | KafkaStorageError
            | UnknownTopicOrPartition
            | UnknownTopicId
            | InconsistentTopicId
    )
}
