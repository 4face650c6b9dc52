//! The cases. Each differs in one way from the case that it is compared with.

use std::fmt;

use clap::ValueEnum;
use clap::builder::PossibleValue;
use spouthost_tests::{Pipeline, plugin};

use super::languages;
use super::stuck::Stuck;
use super::topics::TopicToTopic;
use crate::contender::doing;
use crate::measure::Run;
use crate::workload::{Job, Workload};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Case {
    /// Redaction of 200-byte records, from 6 partitions to 6
    Usual,
    /// Ten times the records
    Backlog,
    /// Records of 2,000 bytes
    Size,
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
    /// 1% retried once after 1 ms, in `rewind` mode
    RetryRewind,
    /// The same in `record` mode
    RetryRecord,
    /// 1% invalid, into dead letters
    DeadLetters,
    /// Redaction by a Python plugin
    Python,
    /// Redaction by a JavaScript plugin
    Javascript,
}

/// An input that is ready to be run.
pub(super) trait Trial {
    /// Times Spout on it, as a new group, and checks the output.
    fn run(&self) -> Run;
}

impl Case {
    pub(super) fn against(self) -> Option<Case> {
        match self {
            Self::Usual | Self::FewStuck | Self::NoFailures => None,
            Self::Backlog | Self::Size | Self::Partitions | Self::Lz4 | Self::Zstd | Self::FewTopics => {
                Some(Self::Usual)
            }
            Self::Python | Self::Javascript => Some(Self::Usual),
            Self::Topics => Some(Self::FewTopics),
            Self::Stuck => Some(Self::FewStuck),
            Self::RetryRewind | Self::RetryRecord | Self::DeadLetters => Some(Self::NoFailures),
        }
    }

    pub(super) fn size(self) -> usize {
        if self == Self::Size { 2000 } else { 200 }
    }

    pub(super) fn about(self) -> String {
        self.value().get_help().expect("every case is described").to_string()
    }

    /// Writes the input. `records` is the size of the usual case.
    pub(super) fn trial(self, records: u64) -> Box<dyn Trial> {
        let usual = Workload { size: self.size(), ..Workload::of(records) };
        let redact = |workload, topics| TopicToTopic::write(workload, topics, Job::Redact, |to| doing(Job::Redact, to));
        let script = |marker, with| TopicToTopic::write(Workload { marker, ..usual.clone() }, 1, Job::Copy, with);
        let slow = |with| TopicToTopic::write(Workload::of(records / 10), 1, Job::Redact, with);
        Box::new(match self {
            Self::Usual => redact(usual, 1),
            Self::Backlog => redact(Workload { records: records * 10, ..usual }, 1),
            Self::Size => redact(Workload { records: records / 2, ..usual }, 1),
            Self::Partitions => redact(Workload { partitions: 1000, ..usual }, 1),
            Self::Lz4 | Self::Zstd => redact(Workload { compression: self.to_string(), ..usual }, 1),
            Self::FewTopics => redact(Workload { partitions: 1, ..usual }, 10),
            Self::Topics => redact(Workload { partitions: 1, ..usual }, 100),
            Self::FewStuck => return Box::new(Stuck::write(10_000, records / 20)),
            Self::Stuck => return Box::new(Stuck::write(100_000, records / 20)),
            Self::NoFailures => script("", scripted),
            Self::RetryRewind => script("!retry:2 ", |to| scripted(to).with("retry.mode = 'rewind'")),
            Self::RetryRecord => script("!retry:2 ", |to| scripted(to).with("retry.mode = 'record'")),
            Self::DeadLetters => script("!invalid ", scripted).with_dead_letters(),
            Self::Python => slow(languages::python),
            Self::Javascript => slow(languages::javascript),
        })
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

fn scripted(pipeline: Pipeline) -> Pipeline {
    pipeline.transform(plugin("scripted"), "").with("retry.backoff = { first = '1ms', max = '1ms' }")
}
