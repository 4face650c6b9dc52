//! The id by which a consumer fetches each topic.
//!
//! When a topic is created again, librdkafka takes its new id and goes on from the old offsets. The only sign of
//! that is a line of its `metadata` debug log, which is queued before any record of the new topic can be fetched.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

use spouthost_core::cluster::TopicId;

#[derive(Default)]
pub(super) struct TopicIds(HashMap<String, TopicId>);

impl TopicIds {
    /// Makes a client write the lines that [`read_line`](Self::read_line) needs.
    pub(super) fn enable_log(config: &mut ClientConfig) {
        let contexts = config.get("debug").map_or("metadata".into(), |others| format!("metadata,{others}"));
        config.set("debug", contexts).set_log_level(RDKafkaLogLevel::Debug);
    }

    pub(super) fn read_line(&mut self, line: &str) {
        self.0.extend(parse_change(line));
    }

    pub(super) fn get(&self, topic: &str) -> Option<TopicId> {
        self.0.get(topic).copied()
    }

    pub(super) fn retain(&mut self, is_read: impl Fn(&str) -> bool) {
        self.0.retain(|topic, _| is_read(topic));
    }
}

fn parse_change(line: &str) -> Option<(String, TopicId)> {
    let (before, ids) = line.split_once(" changed id from ")?;
    let topic = before.rsplit(' ').next()?;
    let id = ids.rsplit(' ').next()?;
    let id = TopicId::from_be_bytes(BASE64_STANDARD_NO_PAD.decode(id).ok()?.try_into().ok()?);
    (id != 0).then(|| (topic.to_owned(), id))
}
