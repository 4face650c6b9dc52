//! The cases. Each differs in one way from the case that it is compared with.

use std::fmt;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::languages::{JAVASCRIPT, PYTHON, Sdk};
use super::stuck::Stuck;
use crate::shared::measure::Input;
use crate::shared::pipelines::{scripted, with_plugin};
use crate::shared::topic_to_topic::TopicToTopic;
use crate::shared::workload::{Job, Workload};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Case {
    /// Redaction of 200-byte records, from 6 partitions to 6
    Usual,
    /// Ten times the records
    Backlog,
    /// Records of 2,000 bytes
    Size,
    /// 60 input partitions
    MorePartitions,
    /// 1,000 input partitions
    Partitions,
    /// Input in lz4
    Lz4,
    /// Input in zstd
    Zstd,
    /// 10 topics of one partition, under a pattern
    FewTopics,
    /// 100 such topics
    Topics,
    /// HTTP sink, 10,000 records waiting behind a stuck one
    FewStuck,
    /// 100,000 waiting
    Stuck,
    /// A copy by a plugin that can be told to fail
    NoFailures,
    /// 1% invalid, into dead letters
    DeadLetters,
    /// Redaction by a Python plugin, built with the first release's SDK
    ReleasedPython,
    /// The same plugin, built with today's SDK
    Python,
    /// Redaction by a JavaScript plugin, built with the first release's SDK
    ReleasedJavascript,
    /// The same plugin, built with today's SDK
    Javascript,
}

impl Case {
    pub(super) fn against(self) -> Option<Case> {
        match self {
            Self::Usual | Self::FewStuck | Self::NoFailures => None,
            Self::Backlog | Self::Size | Self::MorePartitions | Self::Partitions => Some(Self::Usual),
            Self::Lz4 | Self::Zstd | Self::FewTopics => Some(Self::Usual),
            Self::ReleasedPython | Self::ReleasedJavascript => Some(Self::Usual),
            Self::Python => Some(Self::ReleasedPython),
            Self::Javascript => Some(Self::ReleasedJavascript),
            Self::Topics => Some(Self::FewTopics),
            Self::Stuck => Some(Self::FewStuck),
            Self::DeadLetters => Some(Self::NoFailures),
        }
    }

    pub(super) fn size(self) -> usize {
        if self == Self::Size { 2000 } else { 200 }
    }

    /// A run gets 5 s, and 3 s more for each million records, so that a slow case costs little.
    pub(super) fn deadline(self, usual_records: u64) -> Duration {
        Duration::from_secs(5) + Duration::from_micros(3 * self.records(usual_records))
    }

    pub(super) fn about(self) -> String {
        self.value().get_help().expect("every case is described").to_string()
    }

    /// `usual_records` is the size of the usual case.
    pub(super) fn write_input(self, usual_records: u64) -> Box<dyn Input> {
        let records = self.records(usual_records);
        let usual = Workload { size: self.size(), ..Workload::of(records) };
        let redact =
            |workload, topics| TopicToTopic::write(workload, topics, Job::Redact, |to| with_plugin(Job::Redact, to));
        let script = |marker| TopicToTopic::write(Workload { marker, ..usual.clone() }, 1, Job::Copy, scripted);
        let slow = |with| TopicToTopic::write(usual.clone(), 1, Job::Redact, with);
        Box::new(match self {
            Self::Usual | Self::Backlog | Self::Size => redact(usual, 1),
            Self::MorePartitions => redact(Workload { partitions: 60, ..usual }, 1),
            Self::Partitions => redact(Workload { partitions: 1000, ..usual }, 1),
            Self::Lz4 | Self::Zstd => redact(Workload { compression: self.to_string(), ..usual }, 1),
            Self::FewTopics => redact(Workload { partitions: 1, ..usual }, 10),
            Self::Topics => redact(Workload { partitions: 1, ..usual }, 100),
            Self::FewStuck => return Box::new(Stuck::write(10_000, records)),
            Self::Stuck => return Box::new(Stuck::write(100_000, records)),
            Self::NoFailures => script(""),
            Self::DeadLetters => script("!invalid ").with_dead_letters(),
            Self::ReleasedPython => slow(|to| PYTHON.redact(Sdk::Released, to)),
            Self::Python => slow(|to| PYTHON.redact(Sdk::Current, to)),
            Self::ReleasedJavascript => slow(|to| JAVASCRIPT.redact(Sdk::Released, to)),
            Self::Javascript => slow(|to| JAVASCRIPT.redact(Sdk::Current, to)),
        })
    }

    fn records(self, usual_records: u64) -> u64 {
        match self {
            Self::Backlog => usual_records * 10,
            Self::Size => usual_records / 2,
            Self::Python | Self::Javascript => usual_records / 4,
            Self::ReleasedPython | Self::ReleasedJavascript => usual_records / 10,
            Self::FewStuck | Self::Stuck => usual_records / 20,
            _ => usual_records,
        }
    }

    fn value(self) -> PossibleValue {
        self.to_possible_value().expect("no variant is skipped")
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.value().get_name())
    }
}
