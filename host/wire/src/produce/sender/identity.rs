//! The producer's id. It needs one at the start, and another whenever a partition has used up its epochs.

use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::InitProducerIdRequest;
use tokio::time::sleep;

use super::{Message, Sender};
use crate::Error;
use crate::client::Task;
use crate::error::describe;
use crate::metadata::AnyBroker;
use crate::produce::sequencer::Identity;

#[derive(Default)]
pub(super) struct Identities {
    pub(super) newest: Option<Identity>,
    /// The task that asks until it is answered.
    asking: Option<Task>,
    /// Why it has not been answered.
    pub(super) trouble: Option<String>,
}

impl Sender {
    /// Asks for the first id, unless that is done or under way.
    pub(super) fn ask_for_identity(&mut self) {
        if self.identities.newest.is_none() {
            self.ask_for_new_identity();
        }
    }

    pub(super) fn ask_for_new_identity(&mut self) {
        if self.identities.asking.is_some() {
            return;
        }
        let (client, inbox) = (self.client.clone(), self.inbox.clone());
        self.identities.asking = Some(self.client.spawn(async move {
            let mut cluster = AnyBroker::new(client.clone());
            for failures in 1.. {
                let answer = ask(&mut cluster).await;
                let is_answered = answer.is_ok();
                if inbox.send(Message::Identity(answer)).is_err() || is_answered {
                    return;
                }
                sleep(client.settings().retry.after(failures)).await;
            }
        }));
    }

    pub(super) fn handle_identity(&mut self, answer: Result<Identity, Error>) {
        match answer {
            Ok(identity) => self.identities = Identities { newest: Some(identity), asking: None, trouble: None },
            Err(error) => self.identities.trouble = Some(self.note_error(error)),
        }
    }
}

async fn ask(cluster: &mut AnyBroker) -> Result<Identity, Error> {
    let request = InitProducerIdRequest::default().with_transactional_id(None).with_transaction_timeout_ms(i32::MAX);
    let response = cluster.call(&request).await?;
    match response.error_code.err() {
        None => Ok(Identity { id: *response.producer_id, epoch: response.producer_epoch }),
        Some(error) => Err(Error::Failed(format!("the cluster gives the producer no id: {}", describe(error)))),
    }
}
