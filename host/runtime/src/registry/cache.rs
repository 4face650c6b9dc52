//! The registry's answers, so that each question is asked once however many threads have it.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;

use super::CodingError;

/// Records choose the questions, so their number needs a bound.
const MAX_ENTRIES: usize = 10_000;

/// How long it is remembered that the registry lacks something.
const MISS_LIFETIME: Duration = Duration::from_secs(5);

/// How long an unavailable registry is left alone, unless it asks for longer.
const OUTAGE_LIFETIME: Duration = Duration::from_millis(500);

pub(super) struct Cache<K, V> {
    shared: Arc<Shared<K, V>>,
    runtime: Handle,
    /// How long after a question was asked its answer is still waited for.
    patience: Duration,
    /// How long a good answer serves before it is asked for again, which nobody waits for.
    lifetime: Option<Duration>,
}

struct Shared<K, V> {
    entries: Mutex<HashMap<K, Entry<V>>>,
    answered: Condvar,
}

struct Entry<V> {
    answer: Option<Result<V, CodingError>>,
    expires: Option<Instant>,
    /// When the request that is under way was sent.
    asked: Option<Instant>,
}

impl<K: Clone + Eq + Hash + Send + 'static, V: Clone + Send + 'static> Cache<K, V> {
    pub(super) fn new(runtime: Handle, patience: Duration, lifetime: Option<Duration>) -> Self {
        Self {
            shared: Arc::new(Shared { entries: Mutex::default(), answered: Condvar::new() }),
            runtime,
            patience,
            lifetime,
        }
    }

    /// The answer for `key`. `ask` is called only if there is none that still holds, and no request is under way.
    pub(super) fn get<F>(&self, key: &K, ask: impl FnOnce() -> F) -> Result<V, CodingError>
    where
        F: Future<Output = Result<V, CodingError>> + Send + 'static,
    {
        let now = Instant::now();
        let mut entries = self.shared.entries.lock();
        if !entries.contains_key(key) {
            make_room(&mut entries);
        }
        let entry = entries.entry(key.clone()).or_insert(Entry { answer: None, expires: None, asked: None });
        if entry.asked.is_none() && (entry.answer.is_none() || entry.expires.is_some_and(|time| time <= now)) {
            entry.asked = Some(now);
            // A miss that has expired must not condemn a record.
            entry.answer.take_if(|answer| matches!(answer, Err(CodingError::Invalid(_))));
            self.spawn(key.clone(), ask());
        }
        if let Some(asked) = entry.asked.filter(|_| !matches!(entry.answer, Some(Ok(_)))) {
            let is_asking = |entries: &mut HashMap<K, Entry<V>>| entries.get(key).is_some_and(|it| it.asked.is_some());
            self.shared.answered.wait_while_until(&mut entries, is_asking, asked + self.patience);
        }
        let answer = entries.get(key).and_then(|entry| entry.answer.clone());
        answer.unwrap_or_else(|| Err(CodingError::unavailable("it has not answered yet")))
    }

    /// Makes the next [`get`](Self::get) wait for a new answer.
    pub(super) fn forget(&self, key: &K) {
        if let Some(entry) = self.shared.entries.lock().get_mut(key) {
            entry.answer = None;
        }
    }

    fn spawn(&self, key: K, request: impl Future<Output = Result<V, CodingError>> + Send + 'static) {
        let (shared, lifetime) = (self.shared.clone(), self.lifetime);
        self.runtime.spawn(async move {
            let answer = request.await;
            if let Some(entry) = shared.entries.lock().get_mut(&key) {
                entry.take_answer(answer, lifetime);
            }
            shared.answered.notify_all();
        });
    }
}

impl<V> Entry<V> {
    fn take_answer(&mut self, answer: Result<V, CodingError>, lifetime: Option<Duration>) {
        let lifetime = match &answer {
            Ok(_) => lifetime,
            Err(CodingError::Invalid(_)) => Some(MISS_LIFETIME),
            Err(CodingError::Unavailable { retry_after, .. }) => {
                Some(retry_after.unwrap_or_default().max(OUTAGE_LIFETIME))
            }
        };
        self.asked = None;
        self.expires = lifetime.map(|lifetime| Instant::now() + lifetime);
        // What was known before an outage serves through it.
        if !matches!((&self.answer, &answer), (Some(Ok(_)), Err(CodingError::Unavailable { .. }))) {
            self.answer = Some(answer);
        }
    }
}

/// Drops the failures, which damaged records can make without end, and then the rest if that is not enough.
fn make_room<K, V>(entries: &mut HashMap<K, Entry<V>>) {
    if entries.len() >= MAX_ENTRIES {
        entries.retain(|_, entry| entry.asked.is_some() || matches!(entry.answer, Some(Ok(_))));
        if entries.len() >= MAX_ENTRIES / 2 {
            entries.retain(|_, entry| entry.asked.is_some());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{Ready, pending, ready};

    use super::*;
    use crate::model::io_runtime;

    fn cache(patience: Duration, lifetime: Option<Duration>) -> Cache<u32, &'static str> {
        Cache::new(io_runtime().unwrap().clone(), patience, lifetime)
    }

    fn unasked() -> Ready<Result<&'static str, CodingError>> {
        panic!("the question was asked again")
    }

    const LONG: Duration = Duration::from_secs(600);

    #[test]
    fn an_answer_and_a_requested_pause_are_remembered_until_forgotten() {
        let cache = cache(LONG, None);
        let busy = CodingError::Unavailable { reason: "429".into(), retry_after: Some(LONG) };
        for (key, answer) in [(1, Ok("schema")), (2, Err(busy))] {
            assert_eq!(cache.get(&key, || ready(answer.clone())), answer);
            assert_eq!(cache.get(&key, unasked), answer);
            cache.forget(&key);
            assert_eq!(cache.get(&key, || ready(Ok("newer"))), Ok("newer"));
        }
    }

    #[test]
    fn a_registry_that_hangs_is_unavailable_and_is_not_asked_twice() {
        let cache = cache(Duration::ZERO, None);
        assert!(matches!(cache.get(&1, pending), Err(CodingError::Unavailable { .. })));
        assert!(matches!(cache.get(&1, unasked), Err(CodingError::Unavailable { .. })));
    }

    #[test]
    fn an_old_answer_serves_through_an_outage() {
        let cache = cache(LONG, Some(Duration::ZERO));
        assert_eq!(cache.get(&1, || ready(Ok("old"))), Ok("old"));
        assert_eq!(cache.get(&1, || ready(Err(CodingError::unavailable("down")))), Ok("old"));
        while cache.get(&1, || ready(Ok("new"))) == Ok("old") {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(cache.get(&1, pending), Ok("new"));
    }

    #[test]
    fn misses_without_end_push_out_no_schema() {
        let cache = cache(LONG, None);
        assert_eq!(cache.get(&0, || ready(Ok("schema"))), Ok("schema"));
        for key in 1..=MAX_ENTRIES as u32 {
            assert!(cache.get(&key, || ready(Err(CodingError::invalid("missing")))).is_err());
        }
        assert!(cache.shared.entries.lock().len() < MAX_ENTRIES);
        assert_eq!(cache.get(&0, unasked), Ok("schema"));
    }
}
