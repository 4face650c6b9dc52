//! A tuple as part of a batch.

use std::ops::Range;
use std::sync::Arc;

use spouthost_core::Tuples as _;

use super::Delivery;
use crate::batch::Tuple;

/// Makes items for a sink that takes batches.
pub(super) trait ItemEncoder: Send {
    /// Fills in `item`, or says why the sink must reject the tuple. The body is empty, and the rest is the last item's.
    fn encode(&mut self, tuple: &Tuple<'_>, item: &mut Item) -> Result<(), String>;

    /// The bytes that an item takes in a batch besides its body.
    fn framing(&self) -> usize;
}

#[derive(Default)]
pub(super) struct Item {
    /// What many items have in common. Its first line is their destination.
    pub(super) heading: String,
    pub(super) body: Vec<u8>,
    /// What its order goes by.
    pub(super) key: Option<u64>,
}

impl Item {
    pub(super) fn destination(&self) -> &str {
        self.heading.split('\n').next().unwrap_or_default()
    }
}

/// An item as a worker has left it.
pub(super) struct Stored<'a> {
    pub(super) tuple: Tuple<'a>,
    pub(super) heading: &'a [u8],
    pub(super) body: &'a [u8],
    pub(super) key: Option<u64>,
    pub(super) destination: u64,
}

/// The deliveries of one batch, whose ids are consecutive. A sink gathers them until it is flushed.
#[derive(Default)]
pub(super) struct Gathered(Vec<Delivery>);

impl Gathered {
    pub(super) fn push(&mut self, delivery: Delivery) {
        self.0.push(delivery);
    }

    /// The batch and its ids, unless nothing has been gathered.
    pub(super) fn take(&mut self) -> Option<(Self, Range<u64>)> {
        let ids = self.0.first()?.first_id..self.0.last()?.ids().end;
        Some((std::mem::take(self), ids))
    }

    /// Each tuple's item, or why the sink must reject it.
    pub(super) fn items(&self) -> impl Iterator<Item = Result<Stored<'_>, Arc<str>>> {
        self.0.iter().flat_map(|Delivery { routed, sink, range, .. }| {
            range.clone().map(move |index| {
                let parts = routed.encoded(*sink, index).map_err(Arc::clone)?;
                Ok(Stored {
                    tuple: routed.get(*sink, index),
                    heading: parts.key.unwrap_or_default(),
                    body: parts.value.unwrap_or_default(),
                    key: routed.key(*sink, index),
                    destination: routed.destination(*sink, index),
                })
            })
        })
    }
}
