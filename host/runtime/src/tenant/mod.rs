//! What the pipelines of one team may read, write and use, when they share a process with others.

mod budget;
mod turn;

use std::fmt;
use std::sync::{Arc, Weak};

use anyhow::Context;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};

pub(crate) use self::budget::{Budget, Buffers, Priority};
pub use self::turn::Turn;
use crate::config::{Pipeline, Properties, SinkKind, TopicFilter};
use crate::invalid;
use crate::kafka::OffsetReader;
use crate::model::printable;
use crate::transform::TopicPattern;

/// Below this, one tick of a plugin would be paid off for over ten seconds.
const LEAST_CPU: f64 = 0.001;

/// The topics and the one budget of all the pipelines that are given it with [`Runner::tenant`](crate::Runner::tenant).
pub struct Tenant {
    name: String,
    topics: RwLock<Topics>,
    pub(crate) budget: Budget,
    readers: Mutex<Vec<(Properties, Weak<OffsetReader>)>>,
}

/// What a tenant is allowed. The default is no topic, and no budget to keep to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    /// Patterns for the whole names of the topics that it may read.
    pub read: Vec<String>,
    /// Likewise, those that it may write.
    pub write: Vec<String>,
    /// Cores of plugin time.
    pub cpu: Option<f64>,
    /// Bytes of plugin memory and buffered records together.
    pub memory: Option<usize>,
}

/// What a tenant uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The CPU time of its plugins so far.
    pub cpu_seconds: f64,
    /// How long its threads have waited for the CPU budget, added up.
    pub throttled_seconds: f64,
    /// The bytes that its plugins' instances have now.
    pub plugin_memory: usize,
    /// The bytes of its records and tuples in flight.
    pub buffered: usize,
    /// [`Rules::cpu`]
    pub cpu_limit: Option<f64>,
    /// [`Rules::memory`]
    pub memory_limit: Option<usize>,
}

#[derive(Default)]
struct Topics {
    read: Vec<TopicFilter>,
    write: Vec<TopicFilter>,
}

impl Tenant {
    /// A tenant that uses nothing yet.
    pub fn new(name: &str, rules: &Rules) -> anyhow::Result<Arc<Self>> {
        let tenant =
            Self { name: printable(name), topics: RwLock::default(), budget: Budget::new(), readers: Mutex::default() };
        tenant.set_rules(rules)?;
        Ok(Arc::new(tenant))
    }

    /// The reader that its pipelines with these properties share, which is `own` for the first of them.
    ///
    /// Each Kafka client has three threads that wake every second, however idle it is.
    pub(crate) fn share_reader(&self, properties: &Properties, own: &Arc<OffsetReader>) -> Arc<OffsetReader> {
        let mut readers = self.readers.lock();
        readers.retain(|(_, reader)| reader.strong_count() > 0);
        let shared = readers.iter().filter(|(known, _)| known == properties).find_map(|(_, reader)| reader.upgrade());
        shared.unwrap_or_else(|| {
            readers.push((properties.clone(), Arc::downgrade(own)));
            own.clone()
        })
    }

    /// Changes the rules of running pipelines too. What they read follows at their next `source.refresh`.
    pub fn set_rules(&self, rules: &Rules) -> anyhow::Result<()> {
        let topics =
            Topics { read: compile(&rules.read).context("`read`")?, write: compile(&rules.write).context("`write`")? };
        if rules.cpu.is_some_and(|cores| !cores.is_finite() || cores < LEAST_CPU) {
            return Err(invalid!("`cpu` is a number of cores, and at least {LEAST_CPU}"));
        }
        *self.topics.write() = topics;
        self.budget.set_limits(rules.cpu, rules.memory);
        Ok(())
    }

    /// What errors call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether its pipelines may read `topic`, or learn that it exists.
    pub fn may_read(&self, topic: &str) -> bool {
        self.topics().read.iter().any(|filter| filter.matches(topic))
    }

    /// Whether its pipelines may write to `topic`, or create it.
    pub fn may_write(&self, topic: &str) -> bool {
        self.topics().write.iter().any(|filter| filter.matches(topic))
    }

    /// What it uses, and may use.
    pub fn usage(&self) -> Usage {
        self.budget.usage()
    }

    /// Refuses a pipeline that names a forbidden topic outright.
    pub(crate) fn admit(&self, pipeline: &Pipeline) -> anyhow::Result<()> {
        if let Some(topic) = pipeline.source.topics.named().into_iter().find(|topic| !self.may_read(topic)) {
            return Err(invalid!("tenant {} may not read topic {topic}: see `read` in the host file", self.name));
        }
        let fixed = pipeline.sinks.iter().filter_map(|sink| match &sink.kind {
            SinkKind::Kafka(sink) => sink.topic.fixed(),
            _ => None,
        });
        let mut written = fixed.chain(pipeline.dead_letter.iter().map(|dead| dead.topic.as_str()));
        written.find_map(|topic| self.forbids_writing(topic)).map_or(Ok(()), |reason| Err(invalid!("{reason}")))
    }

    /// Why `topic` may not be written, if that is so.
    pub(crate) fn forbids_writing(&self, topic: &str) -> Option<String> {
        (!self.may_write(topic))
            .then(|| format!("tenant {} may not write topic {topic}: see `write` in the host file", self.name))
    }

    fn topics(&self) -> RwLockReadGuard<'_, Topics> {
        self.topics.read()
    }
}

impl fmt::Debug for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tenant").field(&self.name).finish()
    }
}

fn compile(patterns: &[String]) -> Result<Vec<TopicFilter>, crate::Invalid> {
    patterns.iter().map(|pattern| TopicFilter::new(&TopicPattern { include: pattern.clone(), exclude: None })).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_names_and_bad_rules_change_nothing() {
        let rules = Rules { read: vec![r"acme\..*".into(), "shared".into()], ..Rules::default() };
        let tenant = Tenant::new("acme", &rules).unwrap();
        for bad in [Rules { write: vec!["(".into()], ..Rules::default() }, Rules { cpu: Some(0.0), ..Rules::default() }]
        {
            assert!(crate::Invalid::is_cause_of(&tenant.set_rules(&bad).unwrap_err()));
        }
        let readable = ["acme.a", "shared", "not.acme.a", "shared2"].map(|topic| tenant.may_read(topic));
        assert_eq!(readable, [true, true, false, false]);
        assert!(!tenant.may_write("acme.a"));
    }
}
