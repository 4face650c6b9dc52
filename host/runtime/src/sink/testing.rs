//! What the sinks' unit tests share.

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use spouthost_core::Verdict;

use super::{Delivery, Report, Reporter, Routed};
use crate::TopicPartition;
use crate::batch::{Builder, Records, Tuples};
use crate::transform::{DefaultTransformer, Transformer};

/// The default tuple of each record.
pub(super) fn tuples(records: Records) -> Tuples {
    let records = Arc::new(records);
    let mut transformer = DefaultTransformer::default();
    let mut builder = Builder::new(&records, 0, transformer.streams());
    for _ in 0..records.len() {
        builder.add(usize::MAX, |record, out| transformer.transform(record, out)).unwrap().unwrap();
    }
    builder.finish(None).tuples
}

/// `count` tuples whose ids, offsets and values are the numbers from 0.
pub(super) fn deliveries(count: usize) -> Delivery {
    let mut records = Records::with_capacity(TopicPartition::new("orders", 0), 0, 0);
    for offset in 0..count as i64 {
        records.push(offset, None, None, Some(offset.to_string().as_bytes()), []);
    }
    let routed = Routed::new(tuples(records), 1, |_, _| true, 0, Default::default());
    Delivery { routed, sink: 0, range: 0..count, first_id: 0, alone: false, reporter: Reporter::new(drop) }
}

/// The driver's end of a [`Reporter`].
pub(super) struct Reports(mpsc::Receiver<Report>);

impl Reports {
    pub(super) fn new() -> (Reporter, Self) {
        let (sender, receiver) = mpsc::channel();
        (Reporter::new(move |report| drop(sender.send(report))), Self(receiver))
    }

    pub(super) fn next(&self) -> Report {
        self.0.recv_timeout(Duration::from_secs(60)).expect("a report")
    }

    pub(super) fn verdict(&self) -> (Range<u64>, Verdict) {
        match self.next() {
            Report::Verdict(ids, verdict) => (ids, verdict),
            Report::Taken(_) => self.verdict(),
            other => panic!("{other:?}"),
        }
    }
}
