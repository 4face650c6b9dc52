//! Deliberate bugs, which show that the checkers can fail. Only the feature `sabotage` compiles them in.

use std::sync::LazyLock;

use crate::partition::Partition;
use crate::run::RunId;
use crate::{Records, Tuples};

#[derive(PartialEq)]
enum Sabotage {
    HighestAck,
    IgnoreEpoch,
    EarlySettle,
    BlockedSink,
}

static CHOSEN: LazyLock<Option<Sabotage>> = LazyLock::new(|| match std::env::var("SPOUT_SABOTAGE").ok()?.as_str() {
    "highest-ack" => Some(Sabotage::HighestAck),
    "ignore-epoch" => Some(Sabotage::IgnoreEpoch),
    "early-settle" => Some(Sabotage::EarlySettle),
    "blocked-sink" => Some(Sabotage::BlockedSink),
    other => panic!("SPOUT_SABOTAGE is {other:?}, and must be highest-ack, ignore-epoch, early-settle or blocked-sink"),
});

/// `highest-ack`: the offset after the highest settled record is committed, whatever is unsettled below it.
pub(crate) fn highest_ack<R: Records, T: Tuples>(partition: &Partition<R, T>) -> Option<i64> {
    (*CHOSEN == Some(Sabotage::HighestAck)).then(|| partition.settled().last().map(|range| range.end))?
}

/// `ignore-epoch`: an ack from before a rewind is taken for today's progress, so the partition goes on after it.
pub(crate) fn ignore_epoch<R: Records, T: Tuples>(partition: &mut Partition<R, T>, run: RunId, offset: i64) {
    if *CHOSEN == Some(Sabotage::IgnoreEpoch) && partition.acks.run(run).is_none() {
        partition.advance_to(offset + 1);
        partition.mark_for_seek();
    }
}

/// `early-settle`: a record is settled as soon as its dead letter is queued.
pub(crate) fn settles_early() -> bool {
    *CHOSEN == Some(Sabotage::EarlySettle)
}

/// `blocked-sink`: one destination that is not open keeps the sink from taking any tuple.
pub(crate) fn blocks_whole_sink() -> bool {
    *CHOSEN == Some(Sabotage::BlockedSink)
}
