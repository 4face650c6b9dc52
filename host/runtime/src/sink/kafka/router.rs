//! Which topic and partition a tuple goes to, and whose fault it is if it cannot.

use std::sync::Arc;

use spouthost_core::{Availability, Verdict};

use crate::batch::Tuple;
use crate::config::{self, Partitioning};
use crate::is_legal_topic;
use crate::kafka::produce::{Create, Found, Produce, TopicHandle};
use crate::tenant::Tenant;

pub(super) const TOPIC_FORBIDDEN: &str = "the tenant may not write its topic: see `write` in the host file";

pub(in crate::sink) struct Router {
    config: config::KafkaSink,
    tenant: Option<Arc<Tenant>>,
    /// The target of the last tuple that was asked about. Its strings are used again.
    last: Target,
}

/// The topic and the partition that a tuple is for.
#[derive(Clone, Default)]
pub(super) struct Target {
    topic: String,
    partition: Option<i32>,
    /// Whether the tuple chose the partition, and not the pipeline file.
    is_own_partition: bool,
    /// The topic that the tuple came from.
    source: String,
}

/// What becomes of a tuple.
pub(super) enum Way {
    /// It is sent to this topic, and to this partition if it names one.
    Go(TopicHandle, Option<i32>),
    Wait(Availability),
    Fail(Verdict),
}

impl Router {
    pub(in crate::sink) fn new(config: &config::KafkaSink, tenant: Option<Arc<Tenant>>) -> Self {
        Self { config: config.clone(), tenant, last: Target::default() }
    }

    pub(super) fn uses_route(&self) -> bool {
        self.config.topic.uses_route()
    }

    pub(super) fn is_fixed(&self) -> bool {
        self.config.topic.fixed().is_some()
    }

    /// The target of the last tuple whose way was to go or to wait.
    pub(super) fn last_target(&self) -> &Target {
        &self.last
    }

    /// The name that [`topic_of`](Self::topic_of) gave last.
    pub(super) fn last_topic(&self) -> &str {
        &self.last.topic
    }

    /// Whether the sink's topic takes records, if it has only one. Asking before any tuple shows a mistake at once.
    pub(super) fn fixed_topic(&self, producer: &mut dyn Produce) -> Availability {
        let Some(topic) = self.config.topic.fixed() else { return Availability::Open };
        match self.tenant.as_ref().and_then(|tenant| tenant.forbids_writing(topic)) {
            Some(reason) => Availability::Closed(reason.into()),
            // The topic is created like the source of its first tuple.
            None if self.config.create => Availability::Open,
            None => producer.find(topic, None, None).availability(),
        }
    }

    /// The name of the tuple's topic, or why it can have none.
    pub(super) fn topic_of(&mut self, tuple: &Tuple<'_>) -> Result<&str, &'static str> {
        let template = &self.config.topic;
        let source = tuple.record().topic;
        if template.uses_route() && tuple.route().is_none() {
            return Err("the topic needs a `route` attribute, and the tuple has none");
        }
        template.render(&mut self.last.topic, source, tuple.stream().name(), tuple.route().unwrap_or_default());
        if !is_legal_topic(&self.last.topic) {
            // The name may be made from the payload, so it is not shown.
            return Err("its topic's name is illegal: one has 1 to 249 letters, digits, dots, dashes and underscores");
        }
        if self.last.topic == source && self.config.kafka.is_none() {
            return Err("its topic is the one that it came from, so it would go round for ever");
        }
        Ok(&self.last.topic)
    }

    /// Says why the tuple must be rejected, whatever the cluster has.
    pub(in crate::sink) fn check(&mut self, tuple: &Tuple<'_>) -> Result<(), &'static str> {
        self.choose_target(tuple).and_then(|()| check_timestamp(tuple))
    }

    pub(super) fn way(&mut self, producer: &mut dyn Produce, tuple: &Tuple<'_>) -> Way {
        match self.choose_target(tuple) {
            Ok(()) => self.way_to(producer, &self.last),
            Err(reason) => Way::reject(reason),
        }
    }

    /// Makes the tuple's target the last one.
    fn choose_target(&mut self, tuple: &Tuple<'_>) -> Result<(), &'static str> {
        self.topic_of(tuple)?;
        let record = tuple.record();
        self.last.partition = match tuple.partition().map(i32::try_from) {
            Some(Ok(partition @ 0..)) => Some(partition),
            Some(_) => return Err("its `partition` is not a partition's number"),
            None => (self.config.partition == Partitioning::Source).then_some(record.partition),
        };
        self.last.is_own_partition = tuple.partition().is_some();
        record.topic.clone_into(&mut self.last.source);
        Ok(())
    }

    pub(super) fn way_to(&self, producer: &mut dyn Produce, target: &Target) -> Way {
        if self.tenant.as_ref().is_some_and(|tenant| !tenant.may_write(&target.topic)) {
            // A fixed topic was allowed at the start, so the rules have changed, which is no record's fault.
            return match self.config.topic.fixed() {
                Some(_) => Way::Wait(Availability::Pending),
                None => Way::reject(TOPIC_FORBIDDEN),
            };
        }
        let create = self.config.create.then_some(Create { settings: &self.config.new_topics, like: &target.source });
        let found = producer.find(&target.topic, target.partition, create);
        // What the record chose is its own failure. What the pipeline file chose is a wrong set-up.
        let mut is_own = || match producer.find(&target.topic, None, create) {
            Found::Ready(_) | Found::Pending(None) => target.is_own_partition,
            _ => self.uses_route(),
        };
        match found {
            Found::Ready(topic) => Way::Go(topic, target.partition),
            Found::Refused(reason) if is_own() => Way::Fail(Verdict::Fail(reason)),
            Found::Pending(Some(_)) if is_own() => Way::Wait(Availability::Pending),
            found => Way::Wait(found.availability()),
        }
    }
}

#[inline]
pub(super) fn check_timestamp(tuple: &Tuple<'_>) -> Result<(), &'static str> {
    if tuple.timestamp().is_some_and(|time| time < 0) { Err("its `timestamp` is negative") } else { Ok(()) }
}

impl Way {
    fn reject(reason: &str) -> Self {
        Self::Fail(Verdict::Reject(reason.into()))
    }

    /// A destination whose tuples fail is open, as they must be sent to hear so.
    pub(super) fn availability(self) -> Availability {
        match self {
            Self::Wait(availability) => availability,
            Self::Go(..) | Self::Fail(_) => Availability::Open,
        }
    }
}
