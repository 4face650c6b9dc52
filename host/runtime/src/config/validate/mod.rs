//! The one check of a whole [`Pipeline`], for keys that cannot work as they are or cannot work together.
//!
//! A pipeline's fields are public, so it is checked when its file is read and again when it starts.

mod coding;
mod sinks;

use std::collections::HashSet;
use std::time::Duration;

use spouthost_core::{GiveUp, Guarantee, RetryMode, Settings};

use super::filter::illegal_topic;
use super::spelling::quote;
use super::{KafkaSink, Pipeline, Position, SinkKind, Topics};
use crate::{Invalid, is_legal_topic};

/// The longest time that a setting may name. Longer ones could overflow a clock.
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

/// The parts of a pipeline that a program's own code stands in for. What the pipeline says of them is not checked.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Replaced {
    pub(crate) topics: bool,
    pub(crate) transformer: bool,
    pub(crate) sink: bool,
}

/// Why a pipeline is refused.
#[derive(Debug)]
pub(crate) struct Problem {
    /// The path of the key at fault, such as `sink[1].topic`.
    pub(super) key: String,
    pub(super) message: String,
}

impl From<Problem> for Invalid {
    fn from(problem: Problem) -> Self {
        Self(format!("`{}`: {}", problem.key, problem.message))
    }
}

pub(super) fn refuse(key: impl Into<String>, message: impl Into<String>) -> Result<(), Problem> {
    Err(Problem { key: key.into(), message: message.into() })
}

impl Pipeline {
    /// Refuses a pipeline that cannot work, or cannot keep its guarantee.
    pub(crate) fn validate(&self, replaced: Replaced) -> Result<(), Problem> {
        self.check_topic_names()?;
        self.check_counts()?;
        self.check_sinks()?;
        self.check_times()?;
        self.check_giving_up(replaced)?;
        self.check_decoding(replaced)?;
        self.check_state()?;
        if !replaced.sink {
            self.check_encoding()?;
        }
        if !replaced.topics {
            self.check_positions()?;
            self.check_loops()?;
        }
        if !replaced.transformer && self.transforms.is_empty() {
            self.check_default_transformer()?;
        }
        if self.settings.guarantee == Guarantee::ExactlyOnce {
            self.check_exactly_once(replaced)?;
        }
        Ok(())
    }

    fn check_topic_names(&self) -> Result<(), Problem> {
        if let Some(topic) = self.source.topics.named().into_iter().find(|topic| !is_legal_topic(topic)) {
            return refuse("source", illegal_topic(topic));
        }
        match &self.dead_letter {
            Some(dead) if !is_legal_topic(&dead.topic) => refuse("dead_letter.topic", illegal_topic(&dead.topic)),
            _ => Ok(()),
        }
    }

    /// With none of any of these, no record would ever move.
    fn check_counts(&self) -> Result<(), Problem> {
        let Settings { retry, max_in_flight, rate, .. } = &self.settings;
        if retry.attempts == Some(0) {
            return refuse("retry.attempts", "this counts the first attempt too, so it is at least 1");
        }
        if max_in_flight.records == 0 || max_in_flight.bytes == 0 {
            return refuse("source.max_in_flight", "this must leave room for a record");
        }
        if rate.is_some_and(|rate| !rate.is_finite() || rate <= 0.0) {
            return refuse("source.rate", "this must be above zero");
        }
        if self.workers == Some(0) {
            return refuse("transform.workers", "this must be at least 1");
        }
        if self.max_poll_records == Some(0) {
            return refuse("kafka.max.poll.records", "this must be at least 1");
        }
        Ok(())
    }

    fn check_times(&self) -> Result<(), Problem> {
        let Settings { retry, commit, .. } = &self.settings;
        let never_zero = [
            ("retry.backoff.first", retry.backoff.first),
            ("retry.backoff.max", retry.backoff.max),
            ("retry.timeout", retry.timeout),
            ("source.refresh", self.source.refresh),
        ];
        let others = [
            ("commit.interval", commit.interval),
            ("commit.drain", commit.drain),
            ("kafka.retry.backoff.ms", commit.retry_backoff),
        ];
        if let Some((key, _)) = never_zero.iter().find(|(_, time)| time.is_zero()) {
            return refuse(*key, "this must be above zero");
        }
        if let Some((key, _)) = never_zero.iter().chain(&others).find(|(_, time)| *time > MAX_DURATION) {
            return refuse(*key, "no time may be longer than a year");
        }
        Ok(())
    }

    fn check_giving_up(&self, replaced: Replaced) -> Result<(), Problem> {
        if self.settings.retry.give_up != GiveUp::DeadLetter || self.dead_letter.is_some() {
            Ok(())
        } else if replaced.sink {
            refuse("retry.give_up", "name the topic for dead letters, with `dead_letters`")
        } else {
            refuse("retry.give_up", "add a [dead_letter] table with a `topic`")
        }
    }

    fn check_positions(&self) -> Result<(), Problem> {
        let source = &self.source;
        if source.start.is_none() && self.group.is_none() {
            let message = "`auto.offset.reset=none` starts only from a group's commits, and there is no group";
            return refuse("kafka.auto.offset.reset", message);
        }
        let named = source.topics.named();
        for (key, position) in [("source.start", &source.start), ("source.end", &source.end)] {
            let Some(Position::Offsets(table) | Position::Timestamps(table)) = position else { continue };
            if let Some(topic) = table.topics().into_iter().find(|topic| !named.is_empty() && !named.contains(topic)) {
                return refuse(key, format!("the position names topic {topic}, which is not read"));
            }
            // With `assign`, the partitions are known already. A group's commits may make the start needless.
            if let Topics::Assign(assigned) = &source.topics
                && (key == "source.end" || self.group.is_none())
                && let Err(Invalid(why)) = table.cover(&Vec::from_iter(assigned.iter().cloned()))
            {
                return refuse(key, why);
            }
        }
        Ok(())
    }

    /// A pipeline that reads its own output never ends.
    fn check_loops(&self) -> Result<(), Problem> {
        let named = self.source.topics.named();
        let sources: HashSet<_> = named.iter().copied().collect();
        let read_too =
            |topic: &str| format!("topic {topic} is also a source, so the pipeline would read its own output");
        if let Some(dead) = self.dead_letter.as_ref().filter(|dead| named.contains(&dead.topic.as_str())) {
            return refuse("dead_letter.topic", read_too(&dead.topic));
        }
        for (index, sink) in self.sinks.iter().enumerate() {
            let SinkKind::Kafka(kafka) = &sink.kind else { continue };
            let is_written =
                |topic| !kafka.topic.is_open() && kafka.topic.could_produce_from(topic, |name| sources.contains(name));
            let message = if !kafka.is_on(&self.kafka) {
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
            return refuse(format!("sink[{index}].topic"), message);
        }
        Ok(())
    }

    /// With no plugin, the streams and attributes are known already.
    fn check_default_transformer(&self) -> Result<(), Problem> {
        for (index, sink) in self.sinks.iter().enumerate() {
            if let Some(stream) = sink.streams.iter().flatten().find(|stream| *stream != "default") {
                let message =
                    format!("there is no stream {}: with no [[transform]], the only one is `default`", quote(stream));
                return refuse(format!("sink[{index}].streams"), message);
            }
            if let Some(key) = sink.kind.key_with_route() {
                let message = "only a plugin can set `{route}`, and there is no [[transform]]";
                return refuse(format!("sink[{index}].{key}"), message);
            }
        }
        Ok(())
    }

    fn check_exactly_once(&self, replaced: Replaced) -> Result<(), Problem> {
        let refuse = |key: &str, why: &str| refuse(key, format!("exactly-once {why}"));
        if replaced.sink {
            return refuse("guarantee", "needs Kafka sinks, as acks cannot be part of a transaction");
        }
        for (index, sink) in self.sinks.iter().enumerate() {
            let why = match &sink.kind {
                SinkKind::Kafka(KafkaSink { kafka: None, .. }) | SinkKind::Drop => continue,
                SinkKind::Stdout if !self.declares_sinks => {
                    let why = "needs a [[sink]] of type kafka, as stdout cannot take part in a Kafka transaction";
                    return refuse("guarantee", why);
                }
                SinkKind::Kafka(_) => {
                    "cannot write to another cluster, as outputs and offsets share one transaction".into()
                }
                other => {
                    format!("cannot use this {} sink, which cannot take part in a Kafka transaction", other.name())
                }
            };
            return refuse(&format!("sink[{index}]"), &why);
        }
        if matches!(self.source.topics, Topics::Assign(_)) {
            let why = "cannot use `assign`, as only a group can fence a member that was replaced";
            return refuse("source.assign", why);
        }
        if self.group.is_none() {
            return refuse("kafka.group.id", "needs a group, whose offsets are committed with the outputs");
        }
        if self.kafka.get("isolation.level") == Some("read_uncommitted") {
            let why = "cannot use `read_uncommitted`, which would pass on aborted records";
            return refuse("kafka.isolation.level", why);
        }
        if self.settings.retry.mode == RetryMode::Record {
            return refuse("retry.mode", "needs \"rewind\", as a refused record aborts its whole transaction");
        }
        let Some(timeout) = self.kafka.millis("transaction.timeout.ms") else { return Ok(()) };
        let limit = format!("`transaction.timeout.ms`, which is {}", timeout.as_millis());
        if self.settings.commit.interval >= timeout {
            return refuse("commit.interval", &format!("needs an interval shorter than {limit}"));
        }
        if self.kafka.millis("linger.ms").is_some_and(|linger| linger >= timeout) {
            return refuse("kafka.linger.ms", &format!("needs a `linger.ms` below {limit}"));
        }
        Ok(())
    }
}
