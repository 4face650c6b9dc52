//! The tries that librdkafka makes by itself. It tells of them only in its `msg` log, which is read while writes wait.

use std::sync::LazyLock;

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};
use regex::Regex;

use crate::kafka::librdkafka::client_log::ClientLog;

/// A batch's partition, and librdkafka's number for its first record.
pub(super) type BatchId = (i32, u64);

/// One step of one try of a batch.
pub(super) struct Try {
    pub(super) topic: String,
    pub(super) batch: BatchId,
    pub(super) step: RequestStep,
}

pub(super) enum RequestStep {
    Sent {
        records: usize,
        bytes: usize,
    },
    /// It will be tried again.
    Failed(String),
    /// It was written, or refused for good.
    Ended,
}

/// Takes the lines about tries out of a producer's events, and passes on the rest.
pub(super) struct RetryLog {
    client_log: ClientLog,
    /// The user's own `debug` property.
    debug: Option<String>,
    tries: Mutex<Vec<Try>>,
}

impl RetryLog {
    /// Adds the `msg` context to `config`. It costs nothing until the client's level is raised.
    pub(super) fn new(config: &mut ClientConfig, client_log: ClientLog) -> Self {
        let debug = config.get("debug").map(String::from);
        config.set("debug", debug.as_ref().map_or("msg".into(), |own| format!("msg,{own}")));
        Self { client_log, debug, tries: Mutex::default() }
    }

    /// Whether the user wants the client's level raised all the time.
    pub(super) fn is_always_on(&self) -> bool {
        self.debug.is_some()
    }

    pub(super) fn take(&self) -> Vec<Try> {
        std::mem::take(&mut self.tries.lock())
    }
}

impl ClientContext for RetryLog {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        let is_about_batch = matches!(facility, "PRODUCE" | "MSGSET");
        if is_about_batch {
            self.tries.lock().extend(parse(message));
        }
        let is_asked_for = |own: &String| !is_about_batch || own.contains("msg") || own.contains("all");
        if !matches!(level, RDKafkaLogLevel::Debug) || self.debug.as_ref().is_some_and(is_asked_for) {
            self.client_log.log(level, facility, message);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.client_log.error(error, reason);
    }

    fn stats_raw(&self, json: &[u8]) {
        self.client_log.stats_raw(json);
    }
}

fn parse(line: &str) -> Option<Try> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = concat!(
            r"(?<topic>[^ ]+) \[(?<partition>[0-9]+)\]: (?:Produce )?MessageSet with (?<records>[0-9]+) message\(s\) ",
            r"\((?:(?<bytes>[0-9]+) bytes, .*)?MsgId (?<first>[0-9]+)",
            r"(?:.* encountered error: (?<error>.*) \(actions (?<actions>.*))?",
        );
        Regex::new(pattern).expect("the pattern is valid")
    });
    let parts = PATTERN.captures(line)?;
    let step = match (parts.name("bytes"), parts.name("error")) {
        (Some(bytes), _) => {
            RequestStep::Sent { records: parts["records"].parse().ok()?, bytes: bytes.as_str().parse().ok()? }
        }
        (None, Some(error)) if !parts["actions"].contains("Permanent") => RequestStep::Failed(error.as_str().into()),
        (None, _) => RequestStep::Ended,
    };
    let batch = (parts["partition"].parse().ok()?, parts["first"].parse().ok()?);
    Some(Try { topic: parts["topic"].into(), batch, step })
}
