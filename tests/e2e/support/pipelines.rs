//! Pipelines and settings that many tests start from.

use spouthost_tests::{Pipeline, Topic, plugin};

/// Commits often, so that a wrong commit shows within `A_WHILE`.
pub(crate) const QUICK_COMMITS: &str = "commit.interval = '50ms'";

/// A pipeline through the `scripted` guest, which obeys these settings and the markers in values. It retries quickly.
pub(crate) fn scripted(topic: &Topic, settings: &str) -> Pipeline {
    Pipeline::reading(topic)
        .transform(plugin("scripted"), &format!("settings = {{ {settings} }}"))
        .with("retry.backoff = { first = '5ms', max = '100ms' }")
}
