//! What a request's answer, or the lack of one, does to its batches.

use std::collections::HashMap;
use std::time::Instant;

use kafka_protocol::ResponseError;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::ProduceResponse;

use super::Sender;
use super::brokers::{Request, SentBatch};
use crate::produce::{Answer, Event};

/// The Java client's usual batch. A broker that closes the connection on a smaller request has another reason.
const LEAST_TOO_LARGE: usize = 16 << 10;

impl Sender {
    pub(super) fn handle_response(&mut self, request: &Request, response: &ProduceResponse, now: Instant) {
        self.stalls.largest_answered = self.stalls.largest_answered.max(request.bytes);
        let mut by_partition = HashMap::new();
        for topic in &response.responses {
            let number = self.topic_numbers.get(topic.name.as_str()).copied();
            by_partition.extend(topic.partition_responses.iter().map(|it| ((number, it.index), it)));
        }
        for batch in &request.batches {
            let found = by_partition.get(&(Some(batch.key.topic), batch.key.partition as i32));
            let answer = found.map_or(Answer::Unknown, |found| Answer::of(found));
            if matches!(answer, Answer::Unknown | Answer::NotWritten | Answer::OutOfSequence) {
                self.note_refusal(batch, found.and_then(|found| found.error_code.err()));
            }
            self.answer(batch, answer, now);
        }
    }

    /// `was_cut` says that the broker closed the connection when this request was its next.
    pub(super) fn handle_unanswered(&mut self, broker: i32, request: &Request, was_cut: bool, now: Instant) {
        let may_be_too_large = was_cut && request.bytes >= LEAST_TOO_LARGE;
        let answer = match &request.batches[..] {
            [only] if may_be_too_large && (only.records > 1 || request.bytes > self.stalls.largest_answered) => {
                Answer::Cut
            }
            _ => Answer::Unknown,
        };
        // Smaller requests either get through, or end with one batch that is alone to blame.
        if let Some(broker) = self.brokers.get_mut(&broker).filter(|_| may_be_too_large && request.batches.len() > 1) {
            broker.request_size.refused(request.bytes, now);
        }
        for batch in &request.batches {
            self.lookups.ask(&self.topics[batch.key.topic].name);
            self.answer(batch, answer.clone(), now);
        }
    }

    fn note_refusal(&mut self, batch: &SentBatch, error: Option<ResponseError>) {
        let topic = &mut self.topics[batch.key.topic];
        if let Some(wait) = &mut topic.partitions[batch.key.partition].wait {
            // A batch behind one that failed is out of sequence, which says nothing of the cause.
            wait.error =
                if error == Some(ResponseError::OutOfOrderSequenceNumber) { wait.error.or(error) } else { error };
        }
        match error {
            Some(ResponseError::OutOfOrderSequenceNumber) => {}
            Some(ResponseError::TopicAuthorizationFailed) => {
                self.events.push(Event::Forbidden(batch.key.topic));
                self.ask_to_withdraw(batch.key.topic);
            }
            _ => self.lookups.ask(&topic.name),
        }
    }

    fn answer(&mut self, batch: &SentBatch, answer: Answer, now: Instant) {
        self.topics[batch.key.topic].partitions[batch.key.partition].sequencer.handle_answer(batch.serial, answer, now);
        self.settle(batch.key, now);
    }
}
