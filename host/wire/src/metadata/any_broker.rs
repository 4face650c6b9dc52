//! Requests that any broker can answer.

use std::time::Duration;

use tokio::time::timeout;

use crate::connection::{Api, Connection};
use crate::{Address, Client, Error};

/// A broker that hangs gets this long at first, as another may answer at once. The time doubles whenever all have failed.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct AnyBroker {
    client: Client,
    /// The brokers that the cluster has named. The servers of the settings are tried too, as all may have moved.
    known: Vec<Address>,
    connection: Option<Connection>,
    patience: Duration,
}

impl AnyBroker {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, known: Vec::new(), connection: None, patience: FIRST_PATIENCE }
    }

    pub(super) fn set_known(&mut self, brokers: Vec<Address>) {
        self.known = brokers;
    }

    pub(super) fn disconnect(&mut self) {
        self.connection = None;
    }

    /// Asks one broker after another. If none answers, the error is the last one's.
    pub(crate) async fn call<R: Api>(&mut self, request: &R) -> Result<R::Response, Error> {
        if let Some(connection) = self.connection.take()
            && let Ok(response) = self.call_on(connection, request).await
        {
            return Ok(response);
        }
        let client = self.client.clone();
        let settings = client.settings();
        let mut servers = Vec::from_iter(settings.servers.iter().filter(|it| !self.known.contains(it)).cloned());
        fastrand::shuffle(&mut self.known);
        fastrand::shuffle(&mut servers);
        let mut result = Err(Error::Failed("`bootstrap.servers` names no broker".into()));
        for address in self.known.clone().iter().chain(&servers) {
            result = match Connection::open(&client, address, self.patience.min(settings.connect_timeout)).await {
                Ok(connection) => self.call_on(connection, request).await,
                Err(error) => Err(error),
            };
            if matches!(result, Ok(_) | Err(Error::Unsupported(_))) {
                return result;
            }
        }
        self.patience = (2 * self.patience).min(settings.answer_timeout.max(settings.connect_timeout));
        result
    }

    /// Keeps the connection if it has answered.
    async fn call_on<R: Api>(&mut self, mut connection: Connection, request: &R) -> Result<R::Response, Error> {
        connection.wait_for_throttle().await;
        let answer = timeout(self.patience, connection.call(request, Duration::ZERO)).await;
        let answer = answer.map_err(|_| connection.silence(self.patience))??;
        self.connection = Some(connection);
        Ok(answer.response)
    }
}
