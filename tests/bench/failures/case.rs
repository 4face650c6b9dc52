//! The cases, and the input of each.

use std::fmt;

use clap::builder::PossibleValue;
use clap::{Args, ValueEnum, value_parser};

use super::refusals::Refusals;
use crate::shared::measure::Input;
use crate::shared::pipelines::scripted;
use crate::shared::posts::Posts;
use crate::shared::topic_to_topic::TopicToTopic;
use crate::shared::workload::{Job, Workload};

/// Tells the scripted plugin to answer `retry` until the second attempt.
const RETRY_ONCE: &str = "!retry:2 ";

#[derive(Clone, Copy, PartialEq, Eq, Hash, ValueEnum)]
pub(super) enum Case {
    /// A copy by a plugin that can be told to fail
    NoRetries,
    /// 1% retried once after 1 ms, in `rewind` mode
    RetryRewind,
    /// The same in `record` mode
    RetryRecord,
    /// An HTTP sink whose endpoint takes every request
    Http,
    /// The endpoint answers 1% of requests with 503
    #[value(name = "http-503")]
    Http503,
    /// Exactly once, into a topic that refuses 1% of records
    Refusals,
}

#[derive(Args)]
pub(super) struct Sizes {
    /// How many records the cases with a plugin have.
    #[arg(long, value_name = "N", default_value_t = 1_200_000, value_parser = value_parser!(u64).range(1000..))]
    records: u64,
    /// How many records the cases with an HTTP sink have.
    #[arg(long, value_name = "N", default_value_t = 90_000, value_parser = value_parser!(u64).range(1000..))]
    http_records: u64,
    /// How many records the case `refusals` has.
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u64).range(400..))]
    pub(super) refusal_records: u64,
}

impl Case {
    /// The same work with no failures.
    pub(super) fn against(self) -> Option<Case> {
        match self {
            Self::NoRetries | Self::Http | Self::Refusals => None,
            Self::RetryRewind | Self::RetryRecord => Some(Self::NoRetries),
            Self::Http503 => Some(Self::Http),
        }
    }

    pub(super) fn records(self, sizes: &Sizes) -> u64 {
        match self {
            Self::NoRetries | Self::RetryRewind | Self::RetryRecord => sizes.records,
            Self::Http | Self::Http503 => sizes.http_records,
            Self::Refusals => sizes.refusal_records,
        }
    }

    pub(super) fn about(self) -> String {
        self.value().get_help().expect("every case is described").to_string()
    }

    pub(super) fn write_input(self, sizes: &Sizes) -> Box<dyn Input> {
        let records = self.records(sizes);
        let copy = |marker, configure| {
            Box::new(TopicToTopic::write(Workload { marker, ..Workload::of(records) }, 1, Job::Copy, configure))
        };
        match self {
            Self::NoRetries => copy("", scripted),
            Self::RetryRewind => copy(RETRY_ONCE, |pipeline| scripted(pipeline).with("retry.mode = 'rewind'")),
            Self::RetryRecord => copy(RETRY_ONCE, |pipeline| scripted(pipeline).with("retry.mode = 'record'")),
            Self::Http => Box::new(Posts::write(records)),
            Self::Http503 => Box::new(Posts::write(records).with_503s()),
            Self::Refusals => Box::new(Refusals::write(records)),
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
