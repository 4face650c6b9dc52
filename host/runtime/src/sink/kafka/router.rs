//! Which topic and partition a tuple goes to, and whose fault it is if it cannot.

use std::sync::Arc;

use spouthost_core::Verdict;

use crate::batch::Tuple;
use crate::config::{self, Partitioning};
use crate::is_legal_topic;
use crate::produce::{Destination, Found, Producer};
use crate::tenant::Tenant;

pub(super) struct Router {
    config: config::KafkaSink,
    tenant: Option<Arc<Tenant>>,
    topic: String,
}

/// What decides a tuple's topic and partition, besides the topic that it came from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Address<'a> {
    stream: &'a str,
    route: Option<&'a str>,
    pub(super) partition: Option<i64>,
}

/// What becomes of a tuple.
pub(super) enum Way {
    Go(Destination),
    /// With the reason, unless the cluster has yet to answer.
    Wait(Option<Arc<str>>),
    Fail(Verdict),
}

impl Router {
    pub(super) fn new(config: &config::KafkaSink, tenant: Option<Arc<Tenant>>) -> Self {
        Self { config: config.clone(), tenant, topic: String::new() }
    }

    pub(super) fn uses_route(&self) -> bool {
        self.config.topic.uses_route()
    }

    /// The topic of the last tuple whose way was to go or to wait.
    pub(super) fn topic(&self) -> &str {
        &self.topic
    }

    #[inline]
    pub(super) fn address<'a>(&self, tuple: &Tuple<'a>) -> Address<'a> {
        let by_source = (self.config.partition == Partitioning::Source).then_some(tuple.record().partition.into());
        Address { stream: tuple.stream().name(), route: tuple.route(), partition: tuple.partition().or(by_source) }
    }

    /// The way of every tuple, where that is known before there is one. Asking so early shows a mistake at the start.
    pub(super) fn fixed_way(&self, producer: &mut dyn Producer) -> Option<Way> {
        let topic = self.config.topic.fixed()?;
        if let Some(reason) = self.tenant.as_ref().and_then(|tenant| tenant.forbids_writing(topic)) {
            return Some(Way::Wait(Some(reason.into())));
        }
        (!self.config.create).then(|| producer.find(topic, None, None).into())
    }

    pub(super) fn way(&mut self, producer: &mut dyn Producer, tuple: &Tuple<'_>) -> Way {
        let reject = |reason: &str| Way::Fail(Verdict::Reject(reason.into()));
        let (address, template, source) = (self.address(tuple), &self.config.topic, tuple.record().topic);
        if template.uses_route() && address.route.is_none() {
            return reject("the topic needs a `route` attribute, and the tuple has none");
        }
        template.render(&mut self.topic, source, address.stream, address.route.unwrap_or_default());
        if !is_legal_topic(&self.topic) {
            // The name may be made from the payload, so it is not shown.
            return reject(
                "its topic's name is illegal: one has 1 to 249 letters, digits, dots, dashes and underscores",
            );
        }
        if self.topic == source && self.config.kafka.is_none() {
            return reject("its topic is the one that it came from, so it would go round for ever");
        }
        if self.tenant.as_ref().is_some_and(|tenant| !tenant.may_write(&self.topic)) {
            // A fixed topic was allowed at the start, so the rules have changed, which is no record's fault.
            return match template.fixed() {
                Some(_) => Way::Wait(None),
                None => reject("the tenant may not write its topic: see `write` in the host file"),
            };
        }
        let partition = address.partition.map(|partition| i32::try_from(partition).ok().filter(|number| *number >= 0));
        if partition == Some(None) {
            return reject("its `partition` is not a partition's number");
        }
        let like = self.config.create.then_some(source);
        let found = producer.find(&self.topic, partition.flatten(), like);
        // What the record chose is its own failure. What the pipeline file chose is a wrong set-up.
        let mut is_own = || match producer.find(&self.topic, None, like) {
            Found::Ready(_) | Found::Pending(None) => tuple.partition().is_some(),
            _ => template.uses_route(),
        };
        match found {
            Found::Refused(reason) if is_own() => Way::Fail(Verdict::Fail(reason)),
            Found::Pending(Some(_)) if is_own() => Way::Wait(None),
            found => found.into(),
        }
    }
}

impl From<Found> for Way {
    fn from(found: Found) -> Self {
        match found {
            Found::Ready(destination) => Self::Go(destination),
            other => Self::Wait(other.obstacle()),
        }
    }
}
