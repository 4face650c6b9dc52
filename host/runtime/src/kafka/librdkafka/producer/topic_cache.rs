//! Which topics a producer can write to. It learns that by asking, as a send would take 30 s to say so.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use super::limits::{RefusingTopics, TopicLimits};
use super::resolver::{TopicAnswer, TopicCreation, TopicQuestion, TopicResolver};
use crate::config::Properties;
use crate::kafka::librdkafka::ffi::Waker;
use crate::kafka::produce::{Create, Found};
use crate::model::OnDemandThread;

/// How long it is believed that a topic or partition is missing or refused.
const FRESH: Duration = Duration::from_millis(500);

/// A refused write is believed for longer, as its record must come round again to hear of it.
const FRESH_AFTER_WRITE: Duration = Duration::from_secs(2);

/// Routes come from records, so past this many names all are forgotten and learnt again.
const MAX_TOPICS: usize = 10_000;

pub(in crate::kafka) struct TopicCache {
    by_name: HashMap<Arc<str>, CachedTopic>,
    /// How many names are kept before they are forgotten.
    capacity: usize,
    refusing: RefusingTopics,
    questions: OnDemandThread<TopicQuestion>,
    answers: Receiver<(Arc<str>, TopicAnswer)>,
}

#[derive(Default)]
struct CachedTopic {
    /// The last answer, and the time until which it is fresh.
    answer: Option<(TopicAnswer, Instant)>,
    asking: bool,
}

impl TopicCache {
    pub(in crate::kafka) fn new(properties: &Properties, creation: TopicCreation, waker: Waker) -> Self {
        let (sender, answers) = crossbeam_channel::unbounded();
        let questions = TopicResolver { properties: properties.clone(), creation, answers: sender, waker }.start();
        Self { by_name: HashMap::new(), capacity: MAX_TOPICS, refusing: RefusingTopics::default(), questions, answers }
    }

    /// Takes in the resolver's answers.
    pub(in crate::kafka) fn update(&mut self, now: Instant) {
        if self.by_name.len() > self.capacity {
            self.by_name.retain(|_, entry| entry.asking || entry.is_fresh(now));
            self.capacity = self.by_name.len() + MAX_TOPICS;
        }
        self.refusing.forget_old(now);
        for (topic, answer) in self.answers.try_iter() {
            if let TopicAnswer::Exists { limits: Some(limits), .. } = answer {
                self.refusing.set_limits(&topic, limits, now);
            }
            self.by_name.insert(topic, CachedTopic { answer: Some((answer, now + FRESH)), asking: false });
        }
    }

    /// How many partitions `topic` has, if it can take a record for `partition`.
    pub(in crate::kafka) fn find(
        &mut self,
        topic: &str,
        partition: Option<i32>,
        create: Option<Create<'_>>,
    ) -> Result<i32, Found> {
        let wanted = partition.unwrap_or(0) as usize;
        let Some((answer, fresh_until)) = self.by_name.get(topic).and_then(|entry| entry.answer.as_ref()) else {
            self.ask(topic, create);
            return Err(Found::Pending(None));
        };
        let found = match answer {
            &TopicAnswer::Exists { partitions, .. } if wanted < partitions => return Ok(partitions as i32),
            TopicAnswer::Exists { .. } => Found::Refused(format!("topic {topic} has no partition {wanted}").into()),
            TopicAnswer::Missing if create.is_some() => Found::Pending(None),
            TopicAnswer::Missing => Found::Refused(missing(topic)),
            TopicAnswer::Refused(reason) => Found::Refused(reason.clone()),
            TopicAnswer::Unknown(reason) => Found::Unavailable(reason.clone()),
        };
        if Instant::now() < *fresh_until && !matches!(found, Found::Pending(_)) {
            return Err(found);
        }
        self.ask(topic, create);
        Err(if let Found::Refused(reason) = found { Found::Pending(Some(reason)) } else { found })
    }

    /// The last answer about a topic whose writes do not get through. It is asked for again once it is stale.
    pub(super) fn follow(&mut self, topic: &str, now: Instant) -> Option<&TopicAnswer> {
        if self.by_name.get(topic).is_none_or(|entry| !entry.is_fresh(now)) {
            self.ask(topic, None);
        }
        self.by_name.get(topic)?.answer.as_ref().map(|(answer, _)| answer)
    }

    /// The broker has refused a write, for a reason that goes for the whole topic.
    pub(in crate::kafka) fn refuse(&mut self, topic: &str, reason: Arc<str>, now: Instant) {
        self.by_name.entry(topic.into()).or_default().answer =
            Some((TopicAnswer::Refused(reason), now + FRESH_AFTER_WRITE));
    }

    /// The topic has refused a record for the record's own sake, so its limits are worth knowing.
    pub(super) fn note_refusal(&mut self, topic: &str, now: Instant) {
        self.refusing.note_refusal(topic, now);
        self.refresh_limits(topic, now);
    }

    pub(super) fn has_met_refusals(&self) -> bool {
        !self.refusing.is_empty()
    }

    /// The limits of a topic that has refused a record, if they were read a moment ago.
    pub(super) fn limits(&mut self, topic: &str) -> Option<TopicLimits> {
        if !self.refusing.contains(topic) {
            return None;
        }
        let now = Instant::now();
        self.refresh_limits(topic, now);
        self.refusing.limits(topic, now)
    }

    /// Stops believing that `topic` exists as it did.
    pub(in crate::kafka) fn doubt(&mut self, topic: &str) {
        if let Some(entry) = self.by_name.get_mut(topic) {
            entry.doubt();
        }
    }

    pub(super) fn doubt_all(&mut self) {
        self.by_name.values_mut().for_each(CachedTopic::doubt);
    }

    fn refresh_limits(&mut self, topic: &str, now: Instant) {
        if self.refusing.needs_lookup(topic, now) {
            self.ask(topic, None);
        }
    }

    fn ask(&mut self, topic: &str, create: Option<Create<'_>>) {
        if self.by_name.get(topic).is_none_or(|entry| !entry.asking) {
            let wants_limits = self.refusing.contains(topic);
            let create = create.map(|Create { settings, like }| (settings.clone(), like.into()));
            let question = TopicQuestion { topic: topic.into(), create, wants_limits };
            // With no thread to be had, the question is asked again the next time.
            self.by_name.entry(topic.into()).or_default().asking = self.questions.send(question).is_ok();
        }
    }
}

impl CachedTopic {
    fn doubt(&mut self) {
        self.answer.take_if(|(answer, _)| matches!(answer, TopicAnswer::Exists { .. }));
    }

    fn is_fresh(&self, now: Instant) -> bool {
        self.answer.as_ref().is_some_and(|(_, until)| now < *until)
    }
}

pub(super) fn missing(topic: &str) -> Arc<str> {
    format!("topic {topic} does not exist").into()
}
