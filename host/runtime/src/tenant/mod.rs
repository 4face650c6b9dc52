//! What the pipelines of one team may read, write and use, when they share a process with others.

mod budget;
mod buffers;
mod quotas;

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

pub(crate) use self::budget::{Budget, Priority, Reservation, ThreadCpu};
pub(crate) use self::buffers::{Buffers, InFlight};
use self::quotas::Quotas;
pub(crate) use self::quotas::{Descriptors, DiskUse};
use crate::config::{Lookup, Pipeline, TenantRules, TopicFilter, TopicRules};
use crate::model::printable;
use crate::transform::TopicPattern;
use crate::{Invalid, invalid};

/// With fewer cores than this, one time slice of a plugin would be followed by a sleep of over ten seconds.
const LEAST_CPU: f64 = 0.001;

/// The topics and the one budget of all the pipelines that are given it with [`Runner::tenant`](crate::Runner::tenant).
pub struct Tenant {
    name: String,
    topics: RwLock<TopicRules>,
    pub(crate) budget: Budget,
    quotas: Quotas,
}

/// What a tenant is allowed. The default is no topic, and no budget to keep to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    /// Patterns for the whole names of the topics that it may read.
    pub read: Vec<String>,
    /// Patterns for the whole names of the topics that it may write.
    pub write: Vec<String>,
    /// Cores of CPU time.
    pub cpu: Option<f64>,
    /// Bytes of plugin memory and buffered records together.
    pub memory: Option<usize>,
}

/// What a tenant uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The CPU time of its pipelines so far.
    pub cpu_seconds: f64,
    /// How long its threads have waited for the CPU budget, added up.
    pub throttled_seconds: f64,
    /// The bytes that its plugins' instances have now.
    pub plugin_memory: usize,
    /// The bytes of its records and tuples in flight, and of what is fetched ahead.
    pub buffered: usize,
    /// The cores that it may use.
    pub cpu_limit: Option<f64>,
    /// The bytes that its plugins and its records in flight may take together.
    pub memory_limit: Option<usize>,
}

impl Tenant {
    /// A tenant that uses nothing yet.
    pub fn new(name: &str, rules: &Rules) -> anyhow::Result<Arc<Self>> {
        let tenant = Self::without_rules(name);
        tenant.set_rules(rules)?;
        Ok(tenant)
    }

    /// A tenant that may use no topic until it [follows a host file](Self::follow_host_file).
    #[doc(hidden)]
    pub fn without_rules(name: &str) -> Arc<Self> {
        Arc::new(Self {
            name: printable(name),
            topics: RwLock::default(),
            budget: Budget::new(),
            quotas: Quotas::unlimited(),
        })
    }

    /// Changes the rules of running pipelines too. What they read follows at their next `source.refresh`.
    pub fn set_rules(&self, rules: &Rules) -> anyhow::Result<()> {
        let read = compile(&rules.read).context("`read`")?;
        let write = compile(&rules.write).context("`write`")?;
        if rules.cpu.is_some_and(|cores| !cores.is_finite() || cores < LEAST_CPU) {
            return Err(invalid!("`cpu` is a number of cores, and at least {LEAST_CPU}"));
        }
        *self.topics.write() = TopicRules { read, write, http: None };
        self.budget.set_limits(rules.cpu, rules.memory);
        Ok(())
    }

    /// Like [`set_rules`](Self::set_rules), for rules that reading a host file has compiled and checked.
    ///
    /// It has `equal_share` of the file descriptors, unless the rules give a number.
    #[doc(hidden)]
    pub fn follow_host_file(&self, rules: &TenantRules, equal_share: usize) {
        self.quotas.set_limits(rules.descriptors.unwrap_or(equal_share), rules.max_created_topics, rules.disk);
        *self.topics.write() = rules.topics();
        self.budget.set_limits(Some(rules.cpu), Some(rules.memory));
    }

    /// The tenant's name, as errors give it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether its pipelines may read `topic`, or learn that it exists.
    pub fn may_read(&self, topic: &str) -> bool {
        self.topics.read().may_read(topic)
    }

    /// Whether its pipelines may write to `topic`, or create it.
    pub fn may_write(&self, topic: &str) -> bool {
        self.topics.read().may_write(topic)
    }

    /// What the tenant uses, and may use.
    pub fn usage(&self) -> Usage {
        self.budget.usage()
    }

    /// Refuses a pipeline that names a forbidden topic outright.
    pub(crate) fn admit(&self, pipeline: &Pipeline) -> Result<(), Invalid> {
        Ok(self.topics.read().admit(&self.name, pipeline)?)
    }

    /// Refuses a lookup that is outside the tenant's topics or URLs.
    pub(crate) fn admit_lookup(&self, lookup: &Lookup) -> Result<(), Invalid> {
        let objection = self.topics.read().objection(lookup);
        objection.map_or(Ok(()), |(_, why)| Err(Invalid(format!("tenant {} {why}", self.name))))
    }

    /// Counts CPU time that a shared thread has just used for it, and returns how long further work must wait.
    pub(crate) fn spend(&self, cpu: Duration) -> Duration {
        self.budget.spend(cpu, Priority::Live, Instant::now())
    }

    pub(crate) fn may_call(&self, url: &reqwest::Url) -> bool {
        self.topics.read().may_call(url)
    }

    /// Why `topic` may not be written, if that is so.
    pub(crate) fn forbids_writing(&self, topic: &str) -> Option<String> {
        (!self.may_write(topic))
            .then(|| format!("tenant {} may not write topic {topic}: see `write` in the host file", self.name))
    }
}

// A panic cannot leave the rules or the budget half changed.
impl RefUnwindSafe for Tenant {}

impl fmt::Debug for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tenant").field(&self.name).finish()
    }
}

fn compile(patterns: &[String]) -> Result<Vec<TopicFilter>, Invalid> {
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
            assert!(Invalid::is_cause_of(&tenant.set_rules(&bad).unwrap_err()));
        }
        let readable = ["acme.a", "shared", "not.acme.a", "shared2"].map(|topic| tenant.may_read(topic));
        assert_eq!(readable, [true, true, false, false]);
        assert!(!tenant.may_write("acme.a"));
    }
}
