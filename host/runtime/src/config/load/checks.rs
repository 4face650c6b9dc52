//! Keys that are good alone but cannot work together.

use std::collections::HashSet;
use std::time::Duration;

use spouthost_core::{Guarantee, RetryMode};

use super::Loader;
use crate::config::spelling::quote;
use crate::config::{KafkaSink, Pipeline, Position, Properties, SinkKind, Topics};

/// How long a dead member's open transaction holds readers up.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);

impl Loader<'_> {
    pub(super) fn check(&mut self, pipeline: &mut Pipeline) -> anyhow::Result<()> {
        self.check_positions(pipeline)?;
        self.check_loops(pipeline)?;
        self.check_default_transformer(pipeline)?;
        if pipeline.group.is_none() {
            pipeline.kafka.remove("group.instance.id");
        }
        if pipeline.settings.guarantee != Guarantee::ExactlyOnce {
            self.drop_transactions("kafka", &mut pipeline.kafka);
            return Ok(());
        }
        let timeout = pipeline.kafka.millis("transaction.timeout.ms").unwrap_or(TRANSACTION_TIMEOUT);
        pipeline.kafka.set("transaction.timeout.ms", timeout.as_millis().to_string())?;
        self.check_exactly_once(pipeline, timeout)
    }

    pub(super) fn drop_transactions(&mut self, table: &str, kafka: &mut Properties) {
        for name in ["transactional.id", "transaction.timeout.ms"] {
            if kafka.remove(name).is_some() {
                self.warn(
                    &format!("{table}.{name}"),
                    &format!("`{name}` is ignored unless the guarantee is \"exactly-once\""),
                );
            }
        }
    }

    fn check_positions(&self, pipeline: &Pipeline) -> anyhow::Result<()> {
        let source = &pipeline.source;
        if source.start.is_none() && pipeline.group.is_none() {
            let message = "`auto.offset.reset=none` starts only from a group's commits, and there is no group";
            return Err(self.document.error("kafka.auto.offset.reset", message));
        }
        let named = source.topics.named();
        for (key, position) in [("source.start", &source.start), ("source.end", &source.end)] {
            let Some(Position::Offsets(table) | Position::Timestamps(table)) = position else { continue };
            if let Some(topic) = table.topics().into_iter().find(|topic| !named.is_empty() && !named.contains(topic)) {
                return Err(self.document.error(key, format!("the position names topic {topic}, which is not read")));
            }
            // With `assign`, the partitions are known already. A group's commits would make the start moot.
            if let Topics::Assign(assigned) = &source.topics
                && (key == "source.end" || pipeline.group.is_none())
            {
                let partitions: Vec<_> = assigned.iter().cloned().collect();
                table.cover(&partitions).map_err(|why| self.document.error(key, why))?;
            }
        }
        Ok(())
    }

    /// A pipeline that reads its own output never ends.
    fn check_loops(&self, pipeline: &Pipeline) -> anyhow::Result<()> {
        let named = pipeline.source.topics.named();
        let sources: HashSet<_> = named.iter().copied().collect();
        let read_too =
            |topic: &str| format!("topic {topic} is also a source, so the pipeline would read its own output");
        if let Some(dead) = pipeline.dead_letter.as_ref().filter(|dead| named.contains(&dead.topic.as_str())) {
            return Err(self.document.error("dead_letter.topic", read_too(&dead.topic)));
        }
        for (index, sink) in pipeline.sinks.iter().enumerate() {
            let SinkKind::Kafka(kafka) = &sink.kind else { continue };
            let is_written =
                |topic| !kafka.topic.is_open() && kafka.topic.could_produce_from(topic, |name| sources.contains(name));
            let message = if !kafka.is_on(&pipeline.kafka) {
                continue;
            } else if kafka.topic.is_source() {
                "this writes each record back to its own topic; add to the name, as in \"{topic}.clean\"".into()
            } else if kafka.topic.is_open() && named.is_empty() {
                "this could be any topic, even one that is read; add to the name, as in \"out.{route}\"".into()
            } else if let Some(topic) = named.iter().find(|topic| is_written(topic)) {
                read_too(topic)
            } else {
                continue;
            };
            return Err(self.document.error(&format!("sink[{index}].topic"), message));
        }
        Ok(())
    }

    /// With no plugin, the streams and attributes are known already.
    fn check_default_transformer(&mut self, pipeline: &Pipeline) -> anyhow::Result<()> {
        if !pipeline.transforms.is_empty() {
            return Ok(());
        }
        for (index, sink) in pipeline.sinks.iter().enumerate() {
            if let Some(stream) = sink.streams.iter().flatten().find(|stream| *stream != "default") {
                let message =
                    format!("there is no stream {}: with no [[transform]], the only one is `default`", quote(stream));
                return Err(self.document.error(&format!("sink[{index}].streams"), message));
            }
            if matches!(&sink.kind, SinkKind::Kafka(kafka) if kafka.topic.uses_route()) {
                let message = "only a plugin can set `{route}`, and there is no [[transform]]";
                return Err(self.document.error(&format!("sink[{index}].topic"), message));
            }
        }
        Ok(())
    }

    fn check_exactly_once(&self, pipeline: &Pipeline, timeout: Duration) -> anyhow::Result<()> {
        let refuse = |key: &str, why: &str| Err(self.document.error(key, format!("exactly-once {why}")));
        if !pipeline.declares_sinks {
            return refuse(
                "guarantee",
                "needs a [[sink]] of type kafka, as stdout cannot take part in a Kafka transaction",
            );
        }
        for (index, sink) in pipeline.sinks.iter().enumerate() {
            let why = match &sink.kind {
                SinkKind::Kafka(KafkaSink { kafka: None, .. }) | SinkKind::Drop => continue,
                SinkKind::Kafka(_) => {
                    "cannot write to another cluster, as outputs and offsets share one transaction".into()
                }
                other => {
                    format!("cannot use this {} sink, which cannot take part in a Kafka transaction", other.name())
                }
            };
            return refuse(&format!("sink[{index}]"), &why);
        }
        if matches!(pipeline.source.topics, Topics::Assign(_)) {
            return refuse(
                "source.assign",
                "cannot use `assign`, as only a group can fence a member that was replaced",
            );
        }
        if pipeline.kafka.get("isolation.level") == Some("read_uncommitted") {
            return refuse(
                "kafka.isolation.level",
                "cannot use `read_uncommitted`, which would pass on aborted records",
            );
        }
        if pipeline.settings.retry.mode == RetryMode::Record {
            return refuse("retry.mode", "needs \"rewind\", as a refused record aborts its whole transaction");
        }
        if pipeline.settings.commit.interval >= timeout {
            let why =
                format!("needs an interval shorter than `transaction.timeout.ms`, which is {}", timeout.as_millis());
            return refuse("commit.interval", &why);
        }
        if pipeline.kafka.millis("linger.ms").is_some_and(|linger| linger >= timeout) {
            let why = format!("needs a `linger.ms` below `transaction.timeout.ms`, which is {}", timeout.as_millis());
            return refuse("kafka.linger.ms", &why);
        }
        Ok(())
    }
}
