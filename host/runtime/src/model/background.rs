//! Dropping what is slow to drop.

/// Drops `value` on a thread of its own. If no thread can be started, it is dropped here.
pub(crate) fn drop_in_background(value: impl Send + 'static) {
    let _ = std::thread::Builder::new().name("spout-close".into()).spawn(move || drop(value));
}
