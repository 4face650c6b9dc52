//! The endpoint of the HTTP sink. It fails poison records always, a few others once, and all records in an outage.

use std::sync::{Arc, Mutex};

use spouthost_tests::{Answer, Endpoint};

use crate::history::{Delivery, now};
use crate::workload::{self, POISON};

pub(crate) struct Receiver {
    endpoint: Endpoint,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_down: bool,
    accepted: Vec<Delivery>,
    failed: Vec<u64>,
}

impl Receiver {
    pub(crate) fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let theirs = Arc::clone(&state);
        let endpoint = Endpoint::start(move |request| theirs.lock().unwrap().answer(request.tuple().text()));
        Receiver { endpoint, state }
    }

    pub(crate) fn sink(&self) -> String {
        self.endpoint.sink("concurrency = 64")
    }

    pub(crate) fn set_down(&self, is_down: bool) {
        self.state.lock().unwrap().is_down = is_down;
    }

    pub(crate) fn accepted(&self) -> Vec<Delivery> {
        self.state.lock().unwrap().accepted.clone()
    }

    pub(crate) fn failed(&self) -> Vec<u64> {
        self.state.lock().unwrap().failed.clone()
    }
}

impl State {
    fn answer(&mut self, value: &str) -> Answer {
        let id = workload::id(value);
        if workload::rewinds(id) && !self.failed.contains(&id) {
            self.failed.push(id);
            return Answer::Status(500);
        }
        if !self.is_down && !value.contains(POISON) {
            self.accepted.push(Delivery { id, time: now(), count: workload::count(value.as_bytes()) });
            return Answer::Status(200);
        }
        self.failed.push(id);
        // The answers for poison are those of an outage, so that only other records' outcomes tell the two apart.
        match id % 3 {
            0 => Answer::HangUp,
            1 => Answer::Status(502),
            _ => Answer::Status(503),
        }
    }
}
