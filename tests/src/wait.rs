//! Waiting for conditions.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long any wait lasts. It is generous, as only a failing test ever spends it.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Waits until `condition` holds. `what` completes the words "waiting for".
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Like [`wait_until`], for brokers to start or catch up, which on a busy machine takes minutes.
#[track_caller]
pub(crate) fn wait_long(what: &str, mut condition: impl FnMut() -> bool) {
    assert!(poll(4 * PATIENCE, || condition().then_some(())).is_some(), "timed out waiting for {what}");
}

/// Waits until `probe` finds something, and returns that.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(PATIENCE, probe) else { panic!("timed out waiting for {what}") };
    found
}

/// Waits until `probe` gives `expected`, and on a timeout shows what it gave last.
#[track_caller]
pub fn wait_until_eq<T: PartialEq<E> + Debug, E: Debug>(what: &str, mut probe: impl FnMut() -> T, expected: E) {
    if poll(PATIENCE, || (probe() == expected).then_some(())).is_none() {
        panic!("timed out waiting for {what} to be {expected:?}; the last seen was {:?}", probe());
    }
}

/// Watches `condition` for a while: the one way to show that something does not happen.
///
/// A busy machine may do nothing in that time, so first wait for a sign that Spout has had its chance to go wrong.
#[track_caller]
pub fn holds_for(time: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    assert!(poll(time, || (!condition()).then_some(())).is_none(), "it stopped being true that {what}");
}

fn poll<T>(time: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + time;
    let mut pause = Duration::from_millis(5);
    loop {
        let found = probe();
        if found.is_some() || Instant::now() > deadline {
            return found;
        }
        sleep(pause);
        pause = (pause * 3 / 2).min(Duration::from_millis(150));
    }
}

/// Waits for a future on this thread.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(future)
}
