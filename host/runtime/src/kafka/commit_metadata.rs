//! The text that a commit's metadata is stored as.
//!
//! ```text
//! spout/1;TOPIC_ID;EPOCH@END;TRANSACTION;RANGES;CHECKSUM
//! ```
//!
//! Any field but the first and the last may be empty. The checksum also covers the cluster, the partition and the
//! offset, so metadata that a tool has copied to another commit counts as foreign.

use std::cmp::Reverse;
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use sha2::{Digest, Sha256};
use spouthost_core::cluster::{Commit, Extent, GroupCommits, TopicId};

use crate::TopicPartition;

const VERSION: &str = "spout/1";

/// With this much, all the fields fit in the 4096 bytes that brokers allow by default.
const RANGES_ROOM: usize = 3960;

/// How much metadata a broker is offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MetadataRoom {
    /// Every field, with at most this many bytes of ranges.
    Ranges(usize),
    Nothing,
}

/// Whose commit a piece of metadata belongs to.
#[derive(Clone, Copy)]
pub(super) struct Owner<'a> {
    pub(super) cluster: &'a str,
    pub(super) partition: &'a TopicPartition,
}

/// Reads a stored commit. Metadata that Spout did not write for it is ignored.
pub(super) fn parse(owner: Owner<'_>, offset: i64, leader_epoch: Option<i32>, metadata: &[u8]) -> Commit {
    let foreign = || Commit { extent: leader_epoch.map(|epoch| Extent { epoch, end: offset }), ..Commit::at(offset) };
    Commit { leader_epoch, ..parse_own(owner, offset, metadata).unwrap_or_else(foreign) }
}

pub(super) fn format(commit: &Commit, owner: Owner<'_>, room: MetadataRoom) -> Option<String> {
    let MetadataRoom::Ranges(room) = room else { return None };
    let fields = [
        VERSION.to_owned(),
        commit.topic_id.map_or_else(String::new, |id| BASE64.encode(id.to_be_bytes())),
        commit.extent.map_or_else(String::new, |Extent { epoch, end }| format!("{epoch}@{end}")),
        commit.transaction.map_or_else(String::new, |mark| format!("{mark:x}")),
        longest_ranges(commit, room),
    ];
    let fields = fields.join(";");
    Some(format!("{fields};{}", checksum(owner, commit.offset, &fields)))
}

fn parse_own(owner: Owner<'_>, offset: i64, metadata: &[u8]) -> Option<Commit> {
    let (fields, sum) = str::from_utf8(metadata).ok()?.rsplit_once(';')?;
    let [VERSION, topic_id, extent, transaction, ranges] = fields.split(';').collect::<Vec<_>>()[..] else {
        return None;
    };
    (sum == checksum(owner, offset, fields)).then(|| Commit {
        topic_id: parse_topic_id(topic_id),
        extent: parse_extent(extent),
        transaction: u64::from_str_radix(transaction, 16).ok(),
        settled: parse_ranges(offset, ranges).unwrap_or_default(),
        ..Commit::at(offset)
    })
}

/// The text of as many ranges as fit in `room`. The longest are kept, as they save the most work.
fn longest_ranges(commit: &Commit, room: usize) -> String {
    let mut ranges = commit.settled.clone();
    loop {
        let text = format_ranges(commit.offset, &ranges);
        if text.len() <= room {
            return text;
        }
        ranges.sort_by_key(|range| Reverse(range.end - range.start));
        ranges.truncate(ranges.len() * room / text.len());
        ranges.sort_by_key(|range| range.start);
    }
}

impl MetadataRoom {
    pub(super) const DEFAULT: Self = Self::Ranges(RANGES_ROOM);

    /// What to offer a broker that has refused `commits`: fewer ranges, or if they had none, nothing.
    pub(super) fn after_refusal_of(self, commits: &GroupCommits) -> Self {
        let Self::Ranges(room) = self else { return self };
        match commits.values().map(|commit| longest_ranges(commit, room).len()).max() {
            Some(used @ 1..) => Self::Ranges(used / 3),
            _ => Self::Nothing,
        }
    }
}

fn checksum(owner: Owner<'_>, offset: i64, fields: &str) -> String {
    let Owner { cluster, partition: TopicPartition { topic, partition } } = owner;
    BASE64.encode(&Sha256::digest(format!("{cluster};{topic};{partition};{offset};{fields}"))[..6])
}

fn parse_topic_id(text: &str) -> Option<TopicId> {
    Some(TopicId::from_be_bytes(BASE64.decode(text).ok()?.try_into().ok()?))
}

fn parse_extent(text: &str) -> Option<Extent> {
    let (epoch, end) = text.split_once('@')?;
    Some(Extent { epoch: epoch.parse().ok()?, end: end.parse().ok()? })
}

/// Writes the distance to each start and each end from the one before, in LEB128.
fn format_ranges(offset: i64, ranges: &[Range<i64>]) -> String {
    let mut bytes = Vec::new();
    let mut previous = offset;
    for edge in ranges.iter().flat_map(|range| [range.start, range.end]) {
        let mut distance = edge.abs_diff(std::mem::replace(&mut previous, edge));
        while distance >= 0x80 {
            bytes.push(distance as u8 | 0x80);
            distance >>= 7;
        }
        bytes.push(distance as u8);
    }
    BASE64.encode(bytes)
}

fn parse_ranges(offset: i64, text: &str) -> Option<Vec<Range<i64>>> {
    let bytes = BASE64.decode(text).ok()?;
    let mut edge = offset;
    let mut edges = Vec::new();
    for digits in bytes.split_inclusive(|byte| *byte < 0x80) {
        let add_digit = |sum: i64, byte: &u8| Some(sum.checked_mul(0x80)? + i64::from(byte & 0x7f));
        edge = edge.checked_add(digits.iter().rev().try_fold(0, add_digit)?)?;
        edges.push(edge);
    }
    Some(edges.chunks_exact(2).map(|pair| pair[0]..pair[1]).collect())
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use proptest::prelude::*;

    use super::*;

    static ORDERS: LazyLock<TopicPartition> = LazyLock::new(|| TopicPartition::new("orders", 3));

    fn owner() -> Owner<'static> {
        Owner { cluster: "east", partition: &ORDERS }
    }

    fn full() -> Commit {
        Commit {
            offset: 100,
            leader_epoch: Some(2),
            topic_id: Some(0xfeed << 100),
            extent: Some(Extent { epoch: 4, end: 9000 }),
            transaction: Some(0xbeef),
            settled: vec![101..150, 151..9000],
        }
    }

    fn foreign(offset: i64) -> Commit {
        Commit { leader_epoch: Some(2), extent: Some(Extent { epoch: 2, end: offset }), ..Commit::at(offset) }
    }

    fn stored(commit: &Commit, room: MetadataRoom) -> Commit {
        let metadata = format(commit, owner(), room).unwrap_or_default();
        parse(owner(), commit.offset, commit.leader_epoch, metadata.as_bytes())
    }

    #[test]
    fn version_1_is_written_and_read_as_this_text() {
        let text = "spout/1;AA_u0AAAAAAAAAAAAAAAAA;4@9000;beef;ATEBkUU;7ejHEqiZ";
        assert_eq!(format(&full(), owner(), MetadataRoom::DEFAULT).unwrap(), text);
        assert_eq!(parse(owner(), 100, Some(2), text.as_bytes()), full());
    }

    #[test]
    fn metadata_of_another_offset_partition_cluster_or_version_is_foreign() {
        let (text, neighbour) =
            (format(&full(), owner(), MetadataRoom::DEFAULT).unwrap(), TopicPartition::new("orders", 4));
        assert_eq!(parse(owner(), 99, Some(2), text.as_bytes()), foreign(99));
        for other in [Owner { cluster: "west", ..owner() }, Owner { partition: &neighbour, ..owner() }] {
            assert_eq!(parse(other, 100, Some(2), text.as_bytes()), foreign(100));
        }
        let newer = format!("spout/2;;;;ATE;{}", checksum(owner(), 100, "spout/2;;;;ATE"));
        assert_eq!(parse(owner(), 100, Some(2), newer.as_bytes()), foreign(100));
    }

    #[test]
    fn damage_anywhere_makes_metadata_foreign() {
        let text = format(&full(), owner(), MetadataRoom::DEFAULT).unwrap().into_bytes();
        for index in 0..text.len() {
            let mut changed = text.clone();
            changed[index] ^= 1;
            for damaged in [&changed[..], &text[..index]] {
                assert_eq!(parse(owner(), 100, Some(2), damaged), foreign(100));
            }
        }
    }

    #[test]
    fn the_longest_ranges_are_kept_within_the_brokers_default_limit() {
        let offset = i64::MAX - 1_000_000;
        let short = (0..5000).map(|index| offset + 3 * index + 1..offset + 3 * index + 3);
        let (long, extent) = (offset + 20_000..i64::MAX, Some(Extent { epoch: i32::MAX, end: i64::MAX }));
        let settled = short.chain([long.clone()]).collect();
        let commit = Commit { offset, extent, transaction: Some(u64::MAX), settled, ..full() };

        assert!(format(&commit, owner(), MetadataRoom::DEFAULT).unwrap().len() <= 4096);
        let kept = stored(&commit, MetadataRoom::DEFAULT).settled;
        assert!(kept.len() > 1400 && kept.contains(&long), "{} were kept", kept.len());
    }

    #[test]
    fn refusals_take_away_the_ranges_and_only_then_the_rest() {
        let commits = GroupCommits::from([(ORDERS.clone(), full())]);
        let less = MetadataRoom::DEFAULT.after_refusal_of(&commits);
        assert_eq!(stored(&full(), less), Commit { settled: Vec::new(), ..full() });
        assert_eq!(less.after_refusal_of(&commits), MetadataRoom::Nothing);
        assert_eq!(stored(&full(), MetadataRoom::Nothing), foreign(100));
    }

    proptest! {
        #[test]
        fn only_ranges_that_were_given_come_back(edges in prop::collection::btree_set(100..1_i64 << 50, 0..60), room in 0..700_usize) {
            let edges = Vec::from_iter(edges);
            let commit = Commit { settled: edges.chunks_exact(2).map(|pair| pair[0]..pair[1]).collect(), ..full() };
            prop_assert_eq!(&stored(&commit, MetadataRoom::DEFAULT), &commit);
            prop_assert!(stored(&commit, MetadataRoom::Ranges(room)).settled.iter().all(|range| commit.settled.contains(range)));
        }

        #[test]
        fn no_ranges_panic(offset in 0..i64::MAX, bytes: Vec<u8>) {
            parse_ranges(offset, &BASE64.encode(bytes));
        }
    }
}
