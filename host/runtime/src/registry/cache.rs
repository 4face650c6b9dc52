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

/// One schema may have megabytes, so the answers' size needs a bound too.
const MAX_BYTES: usize = 32 << 20;

/// How long it is remembered that the registry lacks something, from when a record first hears so.
const MISS_LIFETIME: Duration = Duration::from_secs(5);

/// How long an unavailable registry is left alone, unless it asks for longer.
const OUTAGE_PAUSE: Duration = Duration::from_millis(500);

/// What a cache remembers.
pub(super) trait Cached: Clone + Send + 'static {
    /// The size of the schemas' text that it holds.
    fn bytes(&self) -> usize;
}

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
    /// The last answer, which serves through an outage.
    answer: Option<Answer<V>>,
    /// Why the last request got none, and when the next may be sent.
    outage: Option<(CodingError, Instant)>,
    /// When the request that is under way was sent.
    asking: Option<Instant>,
}

struct Answer<V> {
    result: Result<V, CodingError>,
    asked: Instant,
    expires: Option<Instant>,
}

impl<K: Clone + Eq + Hash + Send + 'static, V: Cached> Cache<K, V> {
    pub(super) fn new(runtime: Handle, patience: Duration, lifetime: Option<Duration>) -> Self {
        Self {
            shared: Arc::new(Shared { entries: Mutex::default(), answered: Condvar::new() }),
            runtime,
            patience,
            lifetime,
        }
    }

    /// The answer for `key`, which with `since` was asked for no earlier than that.
    ///
    /// `ask` is called only if there is no such answer, and no request is under way.
    pub(super) fn get<F>(&self, key: &K, since: Option<Instant>, ask: impl Fn() -> F) -> Result<V, CodingError>
    where
        F: Future<Output = Result<V, CodingError>> + Send + 'static,
    {
        let mut entries = self.shared.entries.lock();
        loop {
            let now = Instant::now();
            if !entries.contains_key(key) {
                make_room(&mut entries);
            }
            let entry = entries.entry(key.clone()).or_insert(Entry { answer: None, outage: None, asking: None });
            let answer = entry.answer.as_mut().filter(|answer| since.is_none_or(|since| answer.asked >= since));
            let holds = answer.as_ref().is_some_and(|answer| answer.expires.is_none_or(|time| now < time));
            let may_ask = entry.asking.is_none() && entry.outage.as_ref().is_none_or(|(_, until)| *until <= now);
            if may_ask && !holds {
                entry.asking = Some(now);
                self.spawn(key.clone(), now, ask());
            }
            // A miss that has expired must not condemn a record.
            if let Some(answer) = answer.filter(|answer| holds || answer.result.is_ok()) {
                if answer.result.is_err() {
                    answer.expires.get_or_insert(now + MISS_LIFETIME);
                }
                return answer.result.clone();
            }
            let Some(deadline) = entry.asking.map(|asked| asked + self.patience).filter(|&time| now < time) else {
                let unanswered = || CodingError::unavailable("it has not answered yet");
                return Err(entry.outage.as_ref().map_or_else(unanswered, |(error, _)| error.clone()));
            };
            self.shared.answered.wait_until(&mut entries, deadline);
        }
    }

    fn spawn(&self, key: K, asked: Instant, request: impl Future<Output = Result<V, CodingError>> + Send + 'static) {
        let (shared, lifetime) = (self.shared.clone(), self.lifetime);
        self.runtime.spawn(async move {
            let result = request.await;
            if let Some(entry) = shared.entries.lock().get_mut(&key) {
                entry.note(result, asked, lifetime);
            }
            shared.answered.notify_all();
        });
    }
}

impl<V: Cached> Entry<V> {
    fn value(&self) -> Option<&V> {
        self.answer.as_ref()?.result.as_ref().ok()
    }

    fn note(&mut self, result: Result<V, CodingError>, asked: Instant, lifetime: Option<Duration>) {
        let now = Instant::now();
        self.asking = None;
        match result {
            Err(outage @ CodingError::Unavailable { retry_after, .. }) => {
                self.outage = Some((outage, now + retry_after.unwrap_or_default().max(OUTAGE_PAUSE)));
            }
            result => {
                let lifetime = lifetime.filter(|_| result.is_ok());
                self.answer = Some(Answer { result, asked, expires: lifetime.map(|lifetime| now + lifetime) });
                self.outage = None;
            }
        }
    }
}

/// Drops the failures, which damaged records can make without end, and then the rest if that is not enough.
fn make_room<K, V: Cached>(entries: &mut HashMap<K, Entry<V>>) {
    let is_too_large = entries.values().filter_map(Entry::value).map(V::bytes).sum::<usize>() >= MAX_BYTES;
    if is_too_large || entries.len() >= MAX_ENTRIES {
        entries.retain(|_, entry| entry.asking.is_some() || entry.value().is_some());
        if is_too_large || entries.len() >= MAX_ENTRIES / 2 {
            entries.retain(|_, entry| entry.asking.is_some());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{Ready, pending, ready};

    use super::*;
    use crate::model::io_runtime;

    impl Cached for &'static str {
        fn bytes(&self) -> usize {
            self.len()
        }
    }

    fn cache(patience: Duration, lifetime: Option<Duration>) -> Cache<u32, &'static str> {
        Cache::new(io_runtime().unwrap().clone(), patience, lifetime)
    }

    fn unasked() -> Ready<Result<&'static str, CodingError>> {
        panic!("the question was asked again")
    }

    const LONG: Duration = Duration::from_secs(600);

    #[test]
    fn an_answer_is_remembered_unless_a_newer_is_wanted_and_a_requested_pause_is_kept() {
        let cache = cache(LONG, None);
        let busy = Err(CodingError::Unavailable { reason: "429".into(), retry_after: Some(LONG) });
        assert_eq!(cache.get(&1, None, || ready(Ok("old"))), Ok("old"));
        assert_eq!(cache.get(&1, None, unasked), Ok("old"));

        let since = Some(Instant::now());
        assert_eq!(cache.get(&1, since, || ready(Ok("new"))), Ok("new"));
        assert_eq!(cache.get(&1, since, unasked), Ok("new"));

        let since = Some(Instant::now());
        assert_eq!(cache.get(&1, since, || ready(busy.clone())), busy);
        assert_eq!(cache.get(&1, since, unasked), busy);
        assert_eq!(cache.get(&1, None, unasked), Ok("new"));
    }

    #[test]
    fn a_registry_that_hangs_is_unavailable_and_is_not_asked_twice() {
        let cache = cache(Duration::ZERO, None);
        assert!(matches!(cache.get(&1, None, pending), Err(CodingError::Unavailable { .. })));
        assert!(matches!(cache.get(&1, None, unasked), Err(CodingError::Unavailable { .. })));
    }

    #[test]
    fn an_old_answer_serves_through_an_outage() {
        let cache = cache(LONG, Some(Duration::ZERO));
        assert_eq!(cache.get(&1, None, || ready(Ok("old"))), Ok("old"));
        assert_eq!(cache.get(&1, None, || ready(Err(CodingError::unavailable("down")))), Ok("old"));
        while cache.get(&1, None, || ready(Ok("new"))) == Ok("old") {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(cache.get(&1, None, pending), Ok("new"));
    }

    #[test]
    fn large_answers_are_forgotten_long_before_there_are_too_many() {
        let (cache, large) = (cache(LONG, None), &*"x".repeat(MAX_BYTES / 4).leak());
        for key in 0..20 {
            assert!(cache.get(&key, None, || ready(Ok(large))).is_ok());
            assert!(cache.get(&key, None, unasked).is_ok());
            assert!(cache.shared.entries.lock().len() <= 4);
        }
    }

    #[test]
    fn misses_without_end_push_out_no_schema() {
        let cache = cache(LONG, None);
        assert_eq!(cache.get(&0, None, || ready(Ok("schema"))), Ok("schema"));
        for key in 1..=MAX_ENTRIES as u32 {
            assert!(cache.get(&key, None, || ready(Err(CodingError::invalid("missing")))).is_err());
        }
        assert!(cache.shared.entries.lock().len() < MAX_ENTRIES);
        assert_eq!(cache.get(&0, None, unasked), Ok("schema"));
    }
}
