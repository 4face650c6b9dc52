//! The topics that a tenant may read and write.

use super::spelling::quote;
use super::validate::{Problem, refuse};
use super::{Pipeline, SinkKind, TopicFilter};
use crate::is_legal_topic;

/// The topics that a tenant may read and write, whether a host file or a program gave them.
#[derive(Clone, Debug, Default)]
pub(crate) struct TopicRules {
    pub(crate) read: Vec<TopicFilter>,
    pub(crate) write: Vec<TopicFilter>,
}

impl TopicRules {
    pub(crate) fn may_read(&self, topic: &str) -> bool {
        self.read.iter().any(|filter| filter.matches(topic))
    }

    pub(crate) fn may_write(&self, topic: &str) -> bool {
        self.write.iter().any(|filter| filter.matches(topic))
    }

    /// Refuses a pipeline that names a forbidden topic outright.
    ///
    /// The topics that patterns, providers and templates give are checked as the pipeline meets them.
    pub(crate) fn admit(&self, tenant: &str, pipeline: &Pipeline) -> Result<(), Problem> {
        if let Some(topic) = pipeline.source.topics.named().into_iter().find(|topic| !self.may_read(topic)) {
            return refuse("source", format!("tenant {tenant} may not read topic {topic}"));
        }
        let may_not_write = |topic: &str| format!("tenant {tenant} may not write topic {topic}");
        if let Some(dead) = pipeline.dead_letter.as_ref().filter(|dead| !self.may_write(&dead.topic)) {
            return refuse("dead_letter.topic", may_not_write(&dead.topic));
        }
        for (index, sink) in pipeline.sinks.iter().enumerate() {
            let SinkKind::Kafka(kafka) = &sink.kind else { continue };
            if let Some(topic) = kafka.topic.fixed().filter(|topic| !self.may_write(topic)) {
                return refuse(format!("sink[{index}].topic"), may_not_write(topic));
            }
            for (part, encoding) in kafka.encode.parts() {
                if let Some(subject) = encoding.subject.as_ref().filter(|subject| !self.may_use_subject(subject)) {
                    let message = format!(
                        "tenant {tenant} may not use subject {}, only TOPIC-key and TOPIC-value of topics that it may write",
                        quote(subject)
                    );
                    return refuse(format!("sink[{index}].encode.{part}.subject"), message);
                }
            }
        }
        Ok(())
    }

    /// A subject in another context, such as `:.other:orders-value`, is no legal topic's, whatever a pattern matches.
    fn may_use_subject(&self, subject: &str) -> bool {
        let topic = subject.strip_suffix("-key").or(subject.strip_suffix("-value"));
        topic.is_some_and(|topic| is_legal_topic(topic) && self.may_write(topic))
    }
}
