//! A sink's way back to the driver.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use spouthost_core::{Availability, Verdict};

/// What a sink tells the driver.
#[derive(Debug)]
pub(crate) enum Report {
    /// The tuple has really left, which starts its timeout.
    Taken(u64),
    /// One verdict on each of these ids.
    Verdict(Range<u64>, Verdict),
    /// A verdict on one id or on its batch, with the receiver's own words for it. They may quote the record, so they are never logged.
    Explained(u64, Verdict, Arc<str>),
    /// The batch with this id was too large. Its verdict follows.
    TooLarge(u64),
    /// Whether this destination takes tuples.
    Destination(u64, Availability),
    /// The batch with these ids has had no effect, and is taken back in place of a verdict.
    Returned(Range<u64>),
    /// Nobody reads this sink's output any more, so the run ends quietly.
    Closed,
    /// The sink can never work again, so the run fails.
    Broken(anyhow::Error),
}

/// Takes one sink's reports to the driver, from any thread. It only sends to a channel, which a panic cannot damage.
#[derive(Clone)]
pub(crate) struct Reporter(Arc<AssertUnwindSafe<Receive>>);

type Receive = Box<dyn Fn(Report) + Send + Sync>;

impl Reporter {
    pub(crate) fn new(receive: impl Fn(Report) + Send + Sync + 'static) -> Self {
        Self(Arc::new(AssertUnwindSafe(Box::new(receive))))
    }

    pub(crate) fn report(&self, report: Report) {
        (self.0.0)(report);
    }

    pub(crate) fn verdict(&self, id: u64, verdict: Verdict) {
        self.report(Report::Verdict(id..id + 1, verdict));
    }
}
