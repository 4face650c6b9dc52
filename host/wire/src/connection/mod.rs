//! One connection to a broker: its versions, its login, and requests with their answers.

mod api;
mod login;
mod message;
mod shape;
mod stream;

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use kafka_protocol::messages::ApiVersionsRequest;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::protocol::{Request, StrBytes};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

pub(crate) use self::api::{Api, FETCH_BY_ID};
use self::stream::Stream;
use crate::client::Held;
use crate::{Address, Client, Error};

/// The longest throttle that is honoured. The broker holds a longer one against the next request by itself.
const MAX_THROTTLE: Duration = Duration::from_secs(300);

/// A connection that has failed once is of no more use.
pub(crate) struct Connection {
    client: Client,
    address: Address,
    client_id: StrBytes,
    stream: Stream,
    versions: Vec<ApiVersion>,
    next_id: i32,
    /// The requests that are unanswered, the oldest first.
    awaited: VecDeque<Awaited>,
    /// The broker has asked to be sent nothing before this.
    throttled_until: Instant,
    login_due: Option<Instant>,
    /// The answer that is being read.
    reading: Held,
}

struct Awaited {
    id: i32,
    version: i16,
    sent_at: Instant,
    /// How long the request lets the broker wait before it answers.
    wait: Duration,
}

/// An answer, with the memory that it takes.
pub(crate) struct Answer<T> {
    pub(crate) response: T,
    pub(crate) bytes: usize,
    pub(crate) took: Duration,
}

impl Connection {
    /// Connects, learns the broker's versions and logs in, all within `patience`.
    pub(crate) async fn open(client: &Client, address: &Address, patience: Duration) -> Result<Self, Error> {
        let unreachable = |why: &str| Error::Failed(format!("cannot reach Kafka at {address}: {why}"));
        let open = async {
            let stream = Stream::open(address, client.settings()).await;
            let mut connection = Self {
                stream: stream.map_err(|error| unreachable(&error.to_string()))?,
                client: client.clone(),
                address: address.clone(),
                client_id: client.settings().client_id.clone().into(),
                versions: vec![ApiVersion::default().with_api_key(ApiVersionsRequest::KEY)],
                next_id: 0,
                awaited: VecDeque::new(),
                throttled_until: Instant::now(),
                login_due: None,
                reading: client.hold(0),
            };
            connection.versions = connection.exchange(&ApiVersionsRequest::default()).await?.api_keys;
            connection.log_in().await?;
            Ok(connection)
        };
        timeout(patience, open).await.unwrap_or_else(|_| Err(unreachable(&format!("no answer within {patience:?}"))))
    }

    /// The highest version of `R` that both ends speak.
    pub(crate) fn version<R: Api>(&self) -> Result<i16, Error> {
        let offered = self.versions.iter().find(|offered| offered.api_key == R::KEY);
        let is_offered = |version: &i16| offered.is_some_and(|it| (it.min_version..=it.max_version).contains(version));
        R::SPOKEN.rev().find(is_offered).ok_or_else(|| {
            let (address, name, version) = (&self.address, R::NAME, *R::SPOKEN.start());
            Error::Unsupported(format!("the broker at {address} lacks version {version} of {name}, from Kafka 2.8"))
        })
    }

    /// Sends a request that lets the broker `wait`, and returns its answer. No other request may be unanswered.
    pub(crate) async fn call<R: Api>(&mut self, request: &R, wait: Duration) -> Result<Answer<R::Response>, Error> {
        // The session may run out while the throttle is waited for.
        self.wait_for_throttle().await;
        if self.is_login_due() {
            self.log_in().await?;
        }
        self.send(request, wait).await?;
        self.receive::<R>().await
    }

    /// Like [`call`](Self::call), for the requests that come before a login or make it.
    async fn exchange<R: Api>(&mut self, request: &R) -> Result<R::Response, Error> {
        self.send(request, Duration::ZERO).await?;
        Ok(self.receive::<R>().await?.response)
    }

    pub(crate) async fn wait_for_throttle(&self) {
        if self.is_throttled() {
            sleep_until(self.throttled_until).await;
        }
    }

    pub(crate) fn is_throttled(&self) -> bool {
        Instant::now() < self.throttled_until
    }

    pub(crate) fn unanswered(&self) -> usize {
        self.awaited.len()
    }

    /// Writes a request. Even after an error it counts as unanswered, as the broker may have read it.
    pub(crate) async fn send<R: Api>(&mut self, request: &R, wait: Duration) -> Result<(), Error> {
        let (id, version, sent_at) = (self.next_id, self.version::<R>()?, Instant::now());
        let frame = message::encode(request, version, id, &self.client_id);
        let frame = frame.ok_or_else(|| self.failure(&format!("a {} request cannot be encoded", R::NAME)))?;
        let _held = self.client.hold(frame.len());
        self.next_id = id.checked_add(1).unwrap_or(0);
        self.awaited.push_back(Awaited { id, version, sent_at, wait });
        let written = timeout_at(self.deadline(), self.stream.write(&frame)).await;
        written.map_err(|_| self.timed_out())?.map_err(|error| self.broken(&error))
    }

    /// Reads the answer to the oldest request, which must be an `R`. Nothing is lost if the future is dropped.
    ///
    /// With no request unanswered, it waits for the connection to end.
    pub(crate) async fn receive<R: Api>(&mut self) -> Result<Answer<R::Response>, Error> {
        let Some(&Awaited { id, version, sent_at, .. }) = self.awaited.front() else {
            let unasked = self.stream.next_length().await;
            return Err(unasked.map_or_else(|error| self.broken(&error), |_| self.failure("it answers unasked")));
        };
        let deadline = self.deadline();
        let bytes = timeout_at(deadline, self.stream.next_length()).await;
        let bytes = bytes.map_err(|_| self.timed_out())?.map_err(|error| self.broken(&error))?;
        let limit = R::MAX_ANSWER_BYTES.min(self.client.settings().max_answer_bytes);
        if bytes > limit {
            let cure = "check `security.protocol`, and `receive.message.max.bytes`";
            return Err(self.failure(&format!("its {} answer has {bytes} bytes, over {limit}; {cure}", R::NAME)));
        }
        self.reading.set(bytes);
        let frame = timeout_at(deadline, self.stream.next_frame(bytes)).await;
        let frame = frame.map_err(|_| self.timed_out())?.map_err(|error| self.broken(&error))?;
        self.reading.set(0);
        let response = message::decode::<R>(frame, version, id);
        let response = response.ok_or_else(|| self.failure(&format!("its {} answer is malformed", R::NAME)))?;
        self.awaited.pop_front();
        let throttle = Duration::from_millis(R::throttle(&response).max(0) as u64);
        self.throttled_until = Instant::now() + throttle.min(MAX_THROTTLE);
        Ok(Answer { response, bytes, took: sent_at.elapsed() })
    }

    /// When the oldest request is given up. Its time starts once the broker has answered and unmuted the one before.
    fn deadline(&self) -> Instant {
        let (sent_at, wait) = self.awaited.front().map_or((Instant::now(), Duration::ZERO), |it| (it.sent_at, it.wait));
        sent_at.max(self.throttled_until) + wait + self.client.settings().answer_timeout
    }

    fn timed_out(&self) -> Error {
        self.silence(self.client.settings().answer_timeout)
    }

    pub(crate) fn silence(&self, waited: Duration) -> Error {
        self.failure(&format!("no answer within {waited:?}"))
    }

    fn failure(&self, why: &str) -> Error {
        Error::Failed(format!("gave up a connection to Kafka at {}: {why}", self.address))
    }

    fn broken(&self, error: &io::Error) -> Error {
        let why = if error.kind() == io::ErrorKind::UnexpectedEof { "it was closed".into() } else { error.to_string() };
        Error::Closed(format!("lost a connection to Kafka at {}: {why}", self.address))
    }
}
