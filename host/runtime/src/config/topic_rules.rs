//! The topics that a tenant may read and write, and the URLs that it may look up.

use reqwest::Url;

use super::host::is_under;
use super::spelling::quote;
use super::validate::{Problem, refuse};
use super::{Lookup, Pipeline, SinkKind, TopicFilter};
use crate::is_legal_topic;

/// The most requests that a tenant's sink or lookup has under way.
pub(super) const MAX_CONCURRENCY: usize = 256;

/// The topics that a tenant may read and write, whether a host file or a program gave them.
#[derive(Clone, Debug, Default)]
pub(crate) struct TopicRules {
    pub(crate) read: Vec<TopicFilter>,
    pub(crate) write: Vec<TopicFilter>,
    /// What its URLs must start with. Only a host file sets that.
    pub(crate) http: Option<Vec<Url>>,
}

impl TopicRules {
    pub(crate) fn may_read(&self, topic: &str) -> bool {
        self.read.iter().any(|filter| filter.matches(topic))
    }

    pub(crate) fn may_write(&self, topic: &str) -> bool {
        self.write.iter().any(|filter| filter.matches(topic))
    }

    pub(crate) fn may_call(&self, url: &Url) -> bool {
        self.http.as_ref().is_none_or(|prefixes| prefixes.iter().any(|prefix| is_under(url, prefix)))
    }

    /// The key of a lookup that breaks the rules, and the end of a sentence about the tenant that says how.
    pub(crate) fn objection(&self, lookup: &Lookup) -> Option<(&'static str, String)> {
        match (lookup, &self.http) {
            (Lookup::Topic { topic, .. }, _) if !self.may_read(topic) => {
                Some(("topic", format!("may not read topic {topic}")))
            }
            (Lookup::Topic { .. }, _) | (_, None) => None,
            (Lookup::Http(http), Some(prefixes)) if !self.may_call(&http.url.example) => {
                let prefixes = Vec::from_iter(prefixes.iter().map(Url::as_str));
                let allowed = if prefixes.is_empty() { "none".into() } else { prefixes.join(", ") };
                Some(("url", format!("may not call this URL; its allowed prefixes are: {allowed}")))
            }
            (Lookup::Http(http), _) if http.headers.contains_key("host") => {
                Some(("headers", "may not set `Host`, which would name another site than the URL".into()))
            }
            (Lookup::Http(http), _) if http.ca.is_some() => Some(("ca", "trusts the server's authorities only".into())),
            (Lookup::Http(http), _) => (http.concurrency > MAX_CONCURRENCY)
                .then(|| ("concurrency", format!("may ask for {MAX_CONCURRENCY} at most"))),
        }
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
        if let Some(changelog) = pipeline.changelog().filter(|topic| !self.may_write(topic)) {
            return refuse("state.topic", format!("{}, which would be the changelog", may_not_write(&changelog)));
        }
        for (index, stage) in pipeline.transforms.iter().enumerate() {
            if let Some((key, why)) = Lookup::of_stage(stage).and_then(|lookup| self.objection(&lookup)) {
                return refuse(format!("transform[{index}].lookup.{key}"), format!("tenant {tenant} {why}"));
            }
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
