//! Choosing topics by pattern.

use std::sync::Arc;

use parking_lot::Mutex;

/// A provider that any thread can ask.
pub(crate) type SharedProvider = Arc<Mutex<dyn PatternProvider>>;

/// Chooses the pattern of the topics to read. It is asked at start and at every topic refresh.
pub trait PatternProvider: Send + 'static {
    /// The pattern to use now, given the `topics` that the pipeline may read.
    ///
    /// An error stops a pipeline that is starting. Later, the last good subscription stays.
    fn pattern(&mut self, topics: &[String]) -> anyhow::Result<TopicPattern>;
}

/// Regular expressions, each matched against a topic's whole name. As a provider, it always gives itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicPattern {
    /// The topics to read.
    pub include: String,
    /// Those of them to leave out.
    pub exclude: Option<String>,
}

impl PatternProvider for TopicPattern {
    fn pattern(&mut self, _topics: &[String]) -> anyhow::Result<TopicPattern> {
        Ok(self.clone())
    }
}
