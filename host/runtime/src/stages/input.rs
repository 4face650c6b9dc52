//! Which records the stages are given for a job.

use std::ops::Range;
use std::sync::Arc;

use spouthost_core::Job;

use super::Batch;
use crate::batch::{Record, Records};

/// Turns a dead letter back into a batch of its one source record, or into `None` to pass the letter over.
pub(crate) type Restore = Arc<dyn Fn(Record<'_>) -> anyhow::Result<Option<Records>> + Send + Sync>;

pub(crate) enum Input {
    /// The stages see the records that were fetched.
    Fetched,
    /// In a redrive, the stages see the source record of each fetched letter, one at a time.
    DeadLetters(Restore),
}

impl Input {
    /// The records that stand for the job's first ones, in order. `None` passes the job's first record over.
    pub(super) fn read(&self, job: &Job<Batch>) -> anyhow::Result<Option<(Arc<Records>, Range<usize>)>> {
        let Batch(fetched) = &job.records;
        match self {
            Self::Fetched => Ok(Some((fetched.clone(), job.range.clone()))),
            Self::DeadLetters(restore) => {
                let source = restore(fetched.get(job.range.start))?;
                Ok(source.map(|source| (Arc::new(source), 0..1)))
            }
        }
    }
}
