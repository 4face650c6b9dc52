//! What the stages may use while they work on one job: their partition's state, and lookups.

mod entry;
mod state;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::entry::{CLEAR, CLOCK, Entry, POSITION, stage_key, stage_of};
pub(crate) use self::state::{JobState, StageState, StateError, StateView, Stored};
use super::{Setting, Transformed, Transformer};
use crate::batch::Records;

/// The default has neither state nor lookups.
#[doc(hidden)]
#[derive(Clone, Default)]
pub struct Context {
    pub(crate) state: Option<JobState>,
    pub(crate) lookups: Option<Arc<dyn Lookups>>,
    /// How long the stages have waited for lookups, which is no measure of their work.
    pub(crate) waited: Duration,
}

/// Answers lookups. Its methods block.
pub(crate) trait Lookups: Send + Sync {
    /// Answers the first of `queries`, at least one. Only the last answer can be an error.
    fn find(&self, stage: &Arc<LookupStage>, queries: &[Query]) -> Vec<Found>;
}

/// One version of a lookup stage. What it looks in is kept open while this lives.
pub(crate) struct LookupStage {
    pub(crate) name: String,
    pub(crate) settings: Arc<[(String, Setting)]>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    pub(crate) by: Vec<u8>,
    /// The record's value, if the request sends it.
    pub(crate) body: Option<Vec<u8>>,
}

#[derive(Clone)]
pub(crate) enum Found {
    Row(Arc<[u8]>),
    Missing,
    Invalid(String),
    Retry(String),
    /// The record must wait, through no fault of its own.
    Unavailable(String),
}

impl Found {
    /// A list of answers ends once it has this many bytes of rows.
    pub(crate) const MAX_BYTES: usize = 1 << 20;

    /// The first of `answers`, up to an error or to [`MAX_BYTES`](Self::MAX_BYTES).
    pub(crate) fn prefix(answers: impl Iterator<Item = Self>) -> Vec<Self> {
        let (mut taken, mut bytes) = (Vec::new(), 0);
        for answer in answers {
            bytes += answer.bytes();
            let is_last = answer.is_error() || bytes >= Self::MAX_BYTES;
            taken.push(answer);
            if is_last {
                break;
            }
        }
        taken
    }

    pub(crate) fn is_error(&self) -> bool {
        !matches!(self, Self::Row(_) | Self::Missing)
    }

    pub(crate) fn bytes(&self) -> usize {
        if let Self::Row(row) = self { row.len() } else { 0 }
    }
}

impl Context {
    /// Transforms the first records of `range`, and keeps only the writes of those that are done.
    pub(crate) fn transform(
        &mut self,
        transformer: &mut dyn Transformer,
        records: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
    ) -> anyhow::Result<Transformed> {
        let transformed = transformer.transform_in(records, range.clone(), attempt, self)?;
        self.drop_writes_from(records, range.start + transformed.done);
        Ok(transformed)
    }

    /// Undoes the writes of the record at `index`, and of all later ones.
    pub(crate) fn drop_writes_from(&mut self, records: &Records, index: usize) {
        if let Some((state, &offset)) = self.state.as_mut().zip(records.offsets().get(index)) {
            state.drop_from(offset);
        }
    }

    /// Whether a stage has read or written state.
    pub(super) fn has_used_state(&self) -> bool {
        self.state.as_ref().is_some_and(JobState::is_used)
    }
}
