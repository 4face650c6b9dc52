//! Which topics a producer can write to. It learns that by asking, as a send would take 30 s to say so.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::scout::{Answer, Question, Scout, SourcePartitions};
use crate::config::Properties;
use crate::kafka::librdkafka::ffi::Waker;
use crate::produce::Found;

/// How long it is believed that a topic or partition is missing or refused.
const FRESH: Duration = Duration::from_millis(500);

/// The same after a refused write. It is longer, as the record must come round again to hear of it.
const FRESH_AFTER_WRITE: Duration = Duration::from_secs(2);

/// Routes come from records, so past this many names all are forgotten and learnt again.
const MAX_TOPICS: usize = 10_000;

pub(super) struct Destinations {
    by_name: HashMap<Arc<str>, Entry>,
    /// How many names are kept before they are forgotten.
    capacity: usize,
    questions: Sender<Question>,
    answers: Receiver<(Arc<str>, Answer)>,
}

#[derive(Default)]
struct Entry {
    /// With the time until which it is fresh.
    answer: Option<(Answer, Instant)>,
    asking: bool,
}

impl Destinations {
    pub(super) fn new(properties: &Properties, source_partitions: SourcePartitions, waker: Waker) -> Self {
        let (sender, answers) = crossbeam_channel::unbounded();
        let questions = Scout { properties: properties.clone(), source_partitions, answers: sender, waker }.start();
        Self { by_name: HashMap::new(), capacity: MAX_TOPICS, questions, answers }
    }

    /// Takes in the scout's answers.
    pub(super) fn update(&mut self, now: Instant) {
        if self.by_name.len() > self.capacity {
            self.by_name.retain(|_, entry| entry.asking || entry.is_fresh(now));
            self.capacity = self.by_name.len() + MAX_TOPICS;
        }
        for (topic, answer) in self.answers.try_iter() {
            self.by_name.insert(topic, Entry { answer: Some((answer, now + FRESH)), asking: false });
        }
    }

    /// How many partitions `topic` has, if it can take a record for `partition`.
    pub(super) fn find(
        &mut self,
        topic: &str,
        partition: Option<i32>,
        create_like: Option<&str>,
    ) -> Result<i32, Found> {
        let wanted = partition.unwrap_or(0) as usize;
        let Some((answer, fresh_until)) = self.by_name.get(topic).and_then(|entry| entry.answer.as_ref()) else {
            self.ask(topic, create_like);
            return Err(Found::Pending(None));
        };
        let found = match answer {
            &Answer::Exists { partitions, .. } if wanted < partitions => return Ok(partitions as i32),
            Answer::Exists { .. } => Found::Refused(format!("topic {topic} has no partition {wanted}").into()),
            Answer::Missing if create_like.is_some() => Found::Pending(None),
            Answer::Missing => Found::Refused(missing(topic)),
            Answer::Refused(reason) => Found::Refused(reason.clone()),
            Answer::Unknown(reason) => Found::Unavailable(reason.clone()),
        };
        if Instant::now() < *fresh_until && !matches!(found, Found::Pending(_)) {
            return Err(found);
        }
        self.ask(topic, create_like);
        Err(if let Found::Refused(reason) = found { Found::Pending(Some(reason)) } else { found })
    }

    /// The last answer about a topic whose writes do not get through. It is asked for again once it is stale.
    pub(super) fn follow(&mut self, topic: &str, now: Instant) -> Option<&Answer> {
        if self.by_name.get(topic).is_none_or(|entry| !entry.is_fresh(now)) {
            self.ask(topic, None);
        }
        self.by_name.get(topic)?.answer.as_ref().map(|(answer, _)| answer)
    }

    /// The broker has refused a write, for a reason that goes for the whole topic.
    pub(super) fn refuse(&mut self, topic: &str, reason: Arc<str>, now: Instant) {
        self.by_name.entry(topic.into()).or_default().answer = Some((Answer::Refused(reason), now + FRESH_AFTER_WRITE));
    }

    /// Stops believing that `topic` exists as it did.
    pub(super) fn doubt(&mut self, topic: &str) {
        self.by_name.get_mut(topic).into_iter().for_each(Entry::doubt);
    }

    pub(super) fn doubt_all(&mut self) {
        self.by_name.values_mut().for_each(Entry::doubt);
    }

    fn ask(&mut self, topic: &str, create_like: Option<&str>) {
        if self.by_name.get(topic).is_none_or(|entry| !entry.asking) {
            self.by_name.entry(topic.into()).or_default().asking = true;
            let _ = self.questions.send(Question { topic: topic.into(), create_like: create_like.map(Into::into) });
        }
    }
}

impl Entry {
    fn doubt(&mut self) {
        self.answer.take_if(|(answer, _)| matches!(answer, Answer::Exists { .. }));
    }

    fn is_fresh(&self, now: Instant) -> bool {
        self.answer.as_ref().is_some_and(|(_, until)| now < *until)
    }
}

pub(super) fn missing(topic: &str) -> Arc<str> {
    format!("topic {topic} does not exist").into()
}
