//! The words for what a member reports: log lines, and the errors that end a run.

use std::time::Instant;

use anyhow::anyhow;
use spouthost_core::member::{DataLoss, DrainEnd, MemberNotice, RunFailure};
use spouthost_core::{Cause, GiveUp, Notice};
use tracing::{debug, error, info, warn};

use super::warning_log::{WarningLog, offset_lines};
use crate::TopicPartition;
use crate::config::Pipeline;

/// The name by which `RUST_LOG` picks the lines about commits. Users' filters depend on it.
const COMMITS: &str = "spouthost::driver::committer";

pub(super) fn log(notice: &MemberNotice, warnings: &mut WarningLog, now: Instant) {
    match notice {
        MemberNotice::Delivery(notice, Some(partition)) => log_record(notice, partition, warnings, now),
        MemberNotice::Delivery(Notice::Unavailable { sink, reason }, None) => {
            warnings.warn(format_args!("{sink} is unavailable, and is waited for: {reason}"), now);
        }
        MemberNotice::Delivery(Notice::Available { sink }, None) => info!("{sink} is available again"),

        MemberNotice::Started(started) => info!("assigned {}", list(started.iter().map(|it| &it.partition))),
        MemberNotice::NoCommit(partitions) => {
            info!("reading {} from the beginning, as there is no commit", list(partitions));
        }
        MemberNotice::Revoked(partitions) => info!("revoked {}", list(partitions)),
        MemberNotice::Released { partition, uncommitted, end } if !uncommitted.is_empty() => {
            let what = format!("{partition} offsets {} to {} are uncommitted", uncommitted.start, uncommitted.end - 1);
            match end {
                DrainEnd::OutOfTime => {
                    warn!("{what}, and will be read again: they were not done within `commit.drain`")
                }
                DrainEnd::CommitsFail => warn!("{what}, and will be read again"),
                DrainEnd::Abrupt => debug!("{what}"),
            }
        }
        MemberNotice::Lost(partitions) => warn!("lost {}; what is uncommitted will be read again", list(partitions)),
        MemberNotice::ConsumerFailed(reason) => warn!("replacing the consumer, which has failed: {reason}"),

        MemberNotice::Committed(offsets, Ok(())) => {
            for (partition, offset) in offsets {
                debug!(target: COMMITS, "committed {partition} offset {offset}");
            }
        }
        MemberNotice::CommitsFail(reason) => warn!(target: COMMITS, "a commit failed, and is tried again: {reason}"),
        MemberNotice::TransactionUnknown(reason) => {
            warn!("cannot tell yet whether the last transaction was committed: {reason}");
        }

        MemberNotice::StartsDelayed(partitions, reason) => {
            warn!("cannot tell yet where {} should start: {reason}", list(partitions));
        }
        MemberNotice::ChecksDelayed(partitions, reason) => {
            warn!("{} will be read again when the log can be checked: {reason}", list(partitions));
        }
        MemberNotice::StateAhead { partition, state, start } => error!("{}", state_ahead(partition, *state, *start)),
        MemberNotice::FetchTrouble(partition, reason) => {
            warnings.warn(format_args!("{partition}: {reason}"), now);
        }
        MemberNotice::DataLoss(loss) => {
            warn!("data loss: {}; going on from offset {}", describe_loss(loss), loss.next_offset());
        }
        _ => {}
    }
}

fn log_record(notice: &Notice, partition: &TopicPartition, warnings: &mut WarningLog, now: Instant) {
    match notice {
        Notice::Retrying { offset, attempts, wait, rewinding, cause: Cause { stage, message, .. }, .. } => {
            let verb = if *rewinding { "rewinding to" } else { "retrying" };
            let line = format_args!(
                "{verb} {partition} offset {offset} in {wait:?} (failed attempts: {attempts}): {stage}: {message}"
            );
            warnings.warn(line, now);
        }
        Notice::Waiting { offset, cause: Cause { stage, message, .. }, .. } => {
            warnings.warn(format_args!("{partition} offset {offset} waits for {stage}: {message}"), now);
        }
        Notice::GaveUp { offset, attempts, cause: Cause { stage, message, .. }, .. } => {
            let line =
                format_args!("gave up {partition} offset {offset} (failed attempts: {attempts}): {stage}: {message}");
            if !warnings.warn(line, now) {
                warnings.note_given_up(partition, *offset);
            }
        }
        Notice::Stopped { offset, cause, .. } => {
            error!("{} (`spout unstick` gets past it)", describe_stop(partition, *offset, cause));
        }
        Notice::Abandoned { offsets, .. } => {
            for offsets in offset_lines(offsets) {
                error!("abandoned {partition} offsets {offsets}: they are committed, and may not have arrived");
            }
        }
        Notice::Unavailable { .. } | Notice::Available { .. } => {}
    }
}

/// The error of a run that has failed, with its fix.
pub(super) fn failure(failure: &RunFailure, pipeline: &Pipeline) -> anyhow::Error {
    match failure {
        RunFailure::DataLoss(loss @ DataLoss::Recreated { .. }) => {
            anyhow!("data loss: {}; a new start reads the new topic from its beginning", describe_loss(loss))
        }
        RunFailure::DataLoss(loss) => anyhow!(
            "data loss: {}; to go on, move the group to offset {} with `spout offsets reset`, or set \
             `on_data_loss = \"warn\"`",
            describe_loss(loss),
            loss.next_offset()
        ),
        RunFailure::NoCommit(partition) => {
            anyhow!("{partition} has no committed offset, and `auto.offset.reset` is `none`")
        }
        RunFailure::Unreadable { partition, offset, reason } => {
            anyhow!("cannot read the records at {partition} offset {offset}: {reason}")
        }
        RunFailure::Stopped { partition, offset, cause, is_explained } => {
            let way_past = match (pipeline.settings.retry.give_up, &pipeline.dead_letter) {
                (GiveUp::Stop, None) => ", or set `retry.give_up` or a `[dead_letter]` topic to go past it",
                (GiveUp::Stop, Some(_)) => ", or set `retry.give_up` to go past it",
                _ => "",
            };
            let hidden_reason = if *is_explained {
                "; the endpoint's own reason may quote it, so only a dead letter has that"
            } else {
                ""
            };
            let stop = describe_stop(partition, *offset, cause);
            anyhow!("{stop} (fix the cause and start again{way_past}{hidden_reason})")
        }
        RunFailure::ConsumerFailed(reason) => anyhow!("the consumer cannot go on: {reason}"),
        RunFailure::Uncommitted(obstacle) => anyhow!("stopped with offsets uncommitted: {obstacle}"),
    }
}

pub(super) fn state_ahead(partition: &TopicPartition, state: i64, start: i64) -> String {
    format!(
        "{partition} would start at offset {start}, and its state has seen the records below {state}: go on with \
         `spout seek` or `spout offsets reset`, and say `--state keep` or `--state clear`"
    )
}

fn describe_stop(partition: &TopicPartition, offset: i64, cause: &Cause) -> String {
    format!("stopped at {partition} offset {offset}: {}: {}", cause.stage, cause.message)
}

fn describe_loss(loss: &DataLoss) -> String {
    match loss {
        DataLoss::Truncated { partition, offsets, position, .. } => format!(
            "{partition} was truncated: offsets {} to {} are gone, and the next to read was {position}",
            offsets.start,
            offsets.end - 1
        ),
        DataLoss::Deleted { partition, offsets } => {
            format!("{partition} offsets {} to {} were deleted before they were read", offsets.start, offsets.end - 1)
        }
        DataLoss::Recreated { topic, unfinished } => {
            let places =
                unfinished.iter().map(|(it, offset)| format!("partition {} from offset {offset}", it.partition));
            let places = places.collect::<Vec<_>>().join(", ");
            let places = if places.is_empty() { places } else { format!(" ({places})") };
            format!(
                "topic {topic} was deleted and created again, so whatever was unread in the old one is gone{places}"
            )
        }
    }
}

/// Names partitions topic by topic: `topic a partitions 0, 1; topic b partition 2`.
pub(super) fn list<'a>(partitions: impl IntoIterator<Item = &'a TopicPartition>) -> String {
    let mut partitions = Vec::from_iter(partitions);
    partitions.sort();
    let topics = partitions.chunk_by(|a, b| a.topic == b.topic).map(|topic| {
        let numbers: Vec<_> = topic.iter().map(|partition| partition.partition.to_string()).collect();
        format!("topic {} partition{} {}", topic[0].topic, if topic.len() == 1 { "" } else { "s" }, numbers.join(", "))
    });
    topics.collect::<Vec<_>>().join("; ")
}
