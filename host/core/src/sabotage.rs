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
    IgnoreTopicId,
    JudgeByOffsets,
    StateAhead,
}

const NAMES: [(&str, Sabotage); 7] = [
    ("highest-ack", Sabotage::HighestAck),
    ("ignore-epoch", Sabotage::IgnoreEpoch),
    ("early-settle", Sabotage::EarlySettle),
    ("blocked-sink", Sabotage::BlockedSink),
    ("ignore-topic-id", Sabotage::IgnoreTopicId),
    ("judge-by-offsets", Sabotage::JudgeByOffsets),
    ("state-ahead", Sabotage::StateAhead),
];

static CHOSEN: LazyLock<Option<Sabotage>> = LazyLock::new(|| {
    let chosen = std::env::var("SPOUT_SABOTAGE").ok()?;
    match NAMES.into_iter().find(|(name, _)| *name == chosen) {
        Some((_, sabotage)) => Some(sabotage),
        None => panic!("SPOUT_SABOTAGE is {chosen:?}, and must be one of {:?}", NAMES.map(|(name, _)| name)),
    }
});

/// `highest-ack`: the offset after the highest settled record is committed, whatever is unsettled below it.
pub(crate) fn highest_ack<R: Records, T: Tuples>(partition: &Partition<R, T>) -> Option<i64> {
    (*CHOSEN == Some(Sabotage::HighestAck)).then(|| partition.settled().last().map(|range| range.end))?
}

/// `ignore-epoch`: an ack from before a rewind is taken for today's progress, so the partition goes on after it.
pub(crate) fn ignore_epoch<R: Records, T: Tuples>(partition: &mut Partition<R, T>, run: RunId, offset: i64) {
    let is_stale = partition.acks.run(run).is_none() && offset >= partition.next_to_transform();
    if *CHOSEN == Some(Sabotage::IgnoreEpoch) && is_stale {
        // The rewind has put the records back in the queue. No real epoch is this high.
        partition.discard_from(offset, partition.epoch + (1 << 40));
        partition.advance_to(offset + 1);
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

/// `ignore-topic-id`: a topic that was deleted and created again is taken for the old one.
pub(crate) fn ignores_topic_ids() -> bool {
    *CHOSEN == Some(Sabotage::IgnoreTopicId)
}

/// `judge-by-offsets`: a transaction whose outcome is unknown counts as committed if all its offsets are found.
pub(crate) fn judge_by_offsets(mut sent_and_found: impl Iterator<Item = (i64, Option<i64>)>) -> Option<bool> {
    (*CHOSEN == Some(Sabotage::JudgeByOffsets)).then(|| sent_and_found.all(|(sent, found)| found == Some(sent)))
}

/// `state-ahead`: a commit holds the writes of every record that has run, and not only of those below its offset.
pub(crate) fn state_ahead(offset: i64) -> i64 {
    if *CHOSEN == Some(Sabotage::StateAhead) { i64::MAX } else { offset }
}
