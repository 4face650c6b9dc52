//! The changelog's format. `docs/state.md` describes it, and it must never change under its version.
//!
//! A source partition's state is in the changelog's partition of the same number, behind a prefix of its own.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use spouthost_core::state::{StateCommit, StatePosition, Write};

use crate::config::Pipeline;
use crate::kafka::ChangelogWrite;
use crate::kafka::produce::{Contents, Outgoing, Scratch};
use crate::transform::context::{Entry, POSITION};
use crate::{Bound, TopicPartition};

/// The first byte of every key.
pub(super) const VERSION: u8 = 1;

#[derive(Clone)]
pub(super) struct Changelog {
    pub(super) topic: Arc<str>,
    /// Keeps apart the state of groups that were given one topic.
    group: [u8; 8],
}

/// The writes of one transaction, each with the number of its prefix.
#[derive(Default)]
struct Records {
    prefixes: Vec<Vec<u8>>,
    writes: Vec<(usize, Write)>,
}

impl Changelog {
    pub(super) fn of(pipeline: &Pipeline) -> Option<Self> {
        Some(Self::new(&pipeline.changelog()?, pipeline.group.as_ref()?))
    }

    pub(super) fn new(topic: &str, group: &str) -> Self {
        let hash = Sha256::digest(group);
        Self { topic: topic.into(), group: std::array::from_fn(|index| hash[index]) }
    }

    /// Names the files of its local copies.
    pub(super) fn file_name(&self) -> String {
        let hash = Sha256::new().chain_update(self.group).chain_update(&*self.topic).finalize();
        format!("{:.64}-{hash:.8x}", self.topic)
    }

    /// Where the state of a `source` partition is.
    pub(super) fn partition(&self, source: &TopicPartition) -> TopicPartition {
        TopicPartition::new(self.topic.clone(), source.partition)
    }

    /// What the keys of a `source` partition start with.
    pub(super) fn prefix(&self, source: &TopicPartition) -> Vec<u8> {
        [&[VERSION][..], &self.group, source.topic.as_bytes(), &[0]].concat()
    }

    /// The records for each source partition's writes.
    pub(super) fn records<'a>(
        &self,
        all: impl Iterator<Item = (&'a TopicPartition, impl Iterator<Item = Write>)>,
    ) -> ChangelogWrite {
        let (mut records, mut partitions) = (Records::default(), Vec::new());
        for (number, (source, writes)) in all.enumerate() {
            records.prefixes.push(self.prefix(source));
            records.writes.extend(writes.map(|write| (number, write)));
            partitions.resize(records.writes.len(), source.partition);
        }
        ChangelogWrite { topic: self.topic.clone(), partitions, contents: Arc::new(records) }
    }
}

/// A commit's writes, and last its position.
pub(super) fn writes_of(commit: &StateCommit) -> impl Iterator<Item = Write> {
    commit.writes.iter().cloned().chain([position_write(commit.position)])
}

pub(super) fn position_write(StatePosition { offset, topic_id }: StatePosition) -> Write {
    let position = [&offset.to_be_bytes()[..], &topic_id.unwrap_or(0).to_be_bytes()].concat();
    Write::new(offset, POSITION, Some(&Entry::lasting(&position).to_bytes()))
}

/// Reads the value of the key [`POSITION`].
pub(super) fn position(entry: &[u8]) -> Option<StatePosition> {
    let (offset, topic_id) = Entry::parse(entry)?.value.split_first_chunk()?;
    let topic_id = Some(u128::from_be_bytes(topic_id.try_into().ok()?)).filter(|&id| id != 0);
    Some(StatePosition { offset: i64::from_be_bytes(*offset), topic_id })
}

impl Contents for Records {
    fn key<'a>(&'a self, id: u64, scratch: &'a mut Scratch) -> Option<&'a [u8]> {
        let (prefix, write) = &self.writes[id as usize];
        scratch.key.clone_from(&self.prefixes[*prefix]);
        scratch.key.extend_from_slice(write.key());
        Some(&scratch.key)
    }

    fn read(&self, id: u64, scratch: &mut Scratch, reader: &mut dyn FnMut(Outgoing<'_, '_>)) {
        let (key, value) = (self.key(id, scratch), self.writes[id as usize].1.value());
        reader(Outgoing { key, value, timestamp: None, headers: &mut std::iter::empty() });
    }

    fn size(&self) -> Bound {
        Bound { records: self.writes.len(), bytes: self.writes.iter().map(|(_, write)| write.bytes()).sum() }
    }
}
