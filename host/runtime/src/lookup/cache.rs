//! A service's answers, kept for a time and within a size. All last equally long, so the oldest goes first.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::transform::context::{Found, Query};

/// About what an answer takes beside its own bytes.
const OVERHEAD: usize = 256;

pub(super) struct Cache {
    lifetime: Duration,
    max_bytes: usize,
    bytes: usize,
    answers: HashMap<Arc<Query>, Found>,
    by_age: VecDeque<(Instant, Arc<Query>)>,
}

impl Cache {
    pub(super) fn new(lifetime: Duration, max_bytes: usize) -> Self {
        Self { lifetime, max_bytes, bytes: 0, answers: HashMap::new(), by_age: VecDeque::new() }
    }

    pub(super) fn get(&mut self, query: &Query, now: Instant) -> Option<Found> {
        self.evict(now);
        self.answers.get(query).cloned()
    }

    pub(super) fn insert(&mut self, query: Query, found: Found, now: Instant) {
        if !self.answers.contains_key(&query) {
            let query = Arc::new(query);
            self.bytes += bytes(&query, &found);
            self.by_age.push_back((now, query.clone()));
            self.answers.insert(query, found);
        }
        self.evict(now);
    }

    fn evict(&mut self, now: Instant) {
        while let Some((time, query)) = self.by_age.front()
            && (self.bytes > self.max_bytes || now.saturating_duration_since(*time) >= self.lifetime)
        {
            self.bytes -= self.answers.remove(query).map_or(0, |found| bytes(query, &found));
            self.by_age.pop_front();
        }
    }
}

fn bytes(query: &Query, found: &Found) -> usize {
    OVERHEAD + query.by.len() + query.body.as_ref().map_or(0, Vec::len) + found.bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_goes_when_it_is_old_or_the_cache_is_full() {
        let (start, minute) = (Instant::now(), Duration::from_secs(60));
        let query = |by| Query { by: vec![by], body: None };
        let mut cache = Cache::new(2 * minute, 2 * (OVERHEAD + 1));
        for by in 0..3 {
            cache.insert(query(by), Found::Missing, start + minute / 2 * by.into());
        }
        let mut kept = |now| [0, 1, 2].map(|by| cache.get(&query(by), now).is_some());
        assert_eq!(kept(start + minute), [false, true, true]);
        assert_eq!(kept(start + minute * 5 / 2), [false, false, true]);
    }
}
