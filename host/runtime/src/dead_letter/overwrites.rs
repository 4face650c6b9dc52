//! Which sinks keep only the last record of a key, so that a redriven one would replace a newer.

use super::Scope;
use crate::config::{HttpMethod, KafkaSink, Pipeline, SinkKind};
use crate::kafka::OffsetReader;

/// Of the topics that a template can give, this many are asked for their settings.
const MAX_TOPICS: usize = 50;

/// What a redrive that does not skip superseded letters warns of, if the pipeline has such a sink.
pub fn overwrite_warning(pipeline: &Pipeline, scope: &Scope) -> Option<String> {
    let sink: String = pipeline.sinks.iter().find_map(|sink| match &sink.kind {
        SinkKind::Postgres(postgres) if !postgres.key.is_empty() => Some("the postgres sink upserts".into()),
        SinkKind::Http(http) if http.method != HttpMethod::Post => Some("the http sink puts or patches".into()),
        SinkKind::Kafka(kafka) => {
            compacted_topic(kafka, pipeline, scope).map(|topic| format!("topic {topic} is compacted"))
        }
        _ => None,
    })?;
    Some(format!("{sink}, so a letter may replace a newer record of its key; `--skip-superseded` passes over those"))
}

/// A cluster that cannot be asked is left for the run to report.
fn compacted_topic(sink: &KafkaSink, pipeline: &Pipeline, scope: &Scope) -> Option<String> {
    let is_compacted = |policy: Option<&String>| policy.is_some_and(|policy| policy.contains("compact"));
    if sink.create && is_compacted(sink.new_topics.config.get("cleanup.policy")) {
        return Some(sink.topic.to_string());
    }
    let reader = OffsetReader::new(sink.kafka.as_ref().unwrap_or(&pipeline.kafka)).ok()?;
    let topics = match sink.topic.fixed() {
        Some(topic) => vec![topic.into()],
        None => Vec::from_iter(reader.topics().ok()?.into_keys().filter(|topic| sink.topic.could_produce(topic))),
    };
    let topics = topics.into_iter().filter(|topic| scope.tenant.as_ref().is_none_or(|tenant| tenant.may_write(topic)));
    let mut topics = topics.take(MAX_TOPICS).map(|topic| topic.to_string());
    topics.find(|topic| reader.settings(topic).is_ok_and(|settings| is_compacted(settings.get("cleanup.policy"))))
}
