//! Fetched records, as the core holds them.

use std::ops::Range;
use std::sync::Arc;

use crate::batch::Records;

#[derive(Clone)]
pub(crate) struct Batch(pub(crate) Arc<Records>);

impl spouthost_core::Records for Batch {
    fn offsets(&self) -> &[i64] {
        self.0.offsets()
    }

    fn bytes(&self, range: Range<usize>) -> usize {
        self.0.bytes(range)
    }

    fn subset(&self, indexes: &[usize]) -> Option<Self> {
        Some(Self(Arc::new(self.0.subset(indexes))))
    }
}
