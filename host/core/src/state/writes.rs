//! Writes in the order in which they were made, with the latest of each key at hand.

use std::borrow::Borrow;
use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

/// About what a write takes besides its key and value: its allocation, and its places in the log and the index.
const OVERHEAD: usize = 160;

/// One change to one key. It is cheap to clone.
#[derive(Clone)]
pub struct Write {
    /// The offset of the record that made it.
    pub offset: i64,
    key_bytes: u32,
    has_value: bool,
    key_and_value: Arc<[u8]>,
}

/// Each write has a number, which counts up from the first that there ever was.
#[derive(Clone, Default)]
pub struct Writes {
    log: VecDeque<Entry>,
    /// The number of the log's first entry.
    start: u64,
    latest: HashSet<Latest, foldhash::fast::RandomState>,
    bytes: usize,
}

#[derive(Clone)]
struct Entry {
    write: Write,
    /// The numbers of the key's writes before and after this one.
    previous: Option<u64>,
    next: Option<u64>,
}

/// A key's latest write and its number. It hashes and compares as the key.
#[derive(Clone)]
struct Latest(Write, u64);

impl Write {
    /// With no value, it deletes the key.
    pub fn new(offset: i64, key: &[u8], value: Option<&[u8]>) -> Self {
        let key_and_value = key.iter().chain(value.unwrap_or_default()).copied().collect();
        Self { offset, key_bytes: key.len() as u32, has_value: value.is_some(), key_and_value }
    }

    pub fn key(&self) -> &[u8] {
        &self.key_and_value[..self.key_bytes as usize]
    }

    pub fn value(&self) -> Option<&[u8]> {
        self.has_value.then(|| &self.key_and_value[self.key_bytes as usize..])
    }

    /// The memory that it takes while it is staged.
    pub fn bytes(&self) -> usize {
        self.key_and_value.len() + OVERHEAD
    }
}

impl Writes {
    /// The latest write to `key`.
    pub fn get(&self, key: &[u8]) -> Option<&Write> {
        self.latest.get(key).map(|Latest(write, _)| write)
    }

    pub fn push(&mut self, write: Write) {
        let number = self.end();
        let previous = self.latest.replace(Latest(write.clone(), number)).map(|Latest(_, previous)| previous);
        if let Some(entry) = previous.and_then(|previous| self.entry_mut(previous)) {
            entry.next = Some(number);
        }
        self.bytes += write.bytes();
        self.log.push_back(Entry { write, previous, next: None });
    }

    /// The number that the next write gets.
    pub fn end(&self) -> u64 {
        self.start + self.log.len() as u64
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Undoes the writes from this number on.
    pub fn truncate(&mut self, number: u64) {
        while self.end() > number
            && let Some(Entry { write, previous, .. }) = self.log.pop_back()
        {
            self.bytes -= write.bytes();
            match previous.and_then(|previous| Some((previous, self.entry_mut(previous)?))) {
                Some((previous, entry)) => {
                    entry.next = None;
                    let latest = Latest(entry.write.clone(), previous);
                    self.latest.replace(latest);
                }
                None => _ = self.latest.remove(write.key()),
            }
        }
    }

    /// The number of the first write at or above `offset`, among those from the number `from` on, whose offsets rise.
    pub fn first_at(&self, offset: i64, from: u64) -> u64 {
        let rising = self.log.range(from.saturating_sub(self.start) as usize..);
        self.end() - rising.rev().take_while(|entry| entry.write.offset >= offset).count() as u64
    }

    /// Every write, in order.
    pub fn into_vec(self) -> Vec<Write> {
        self.log.into_iter().map(|entry| entry.write).collect()
    }

    pub(super) fn start(&self) -> u64 {
        self.start
    }

    /// Each key's last write among those with these numbers, in order.
    pub(super) fn last_of_each_key(&self, numbers: Range<u64>) -> impl Iterator<Item = &Write> {
        let entries = self.log.range((numbers.start - self.start) as usize..(numbers.end - self.start) as usize);
        entries.filter(move |entry| entry.next.is_none_or(|next| next >= numbers.end)).map(|entry| &entry.write)
    }

    /// Forgets the writes below this number.
    pub(super) fn forget_below(&mut self, number: u64) {
        while self.start < number
            && let Some(Entry { write, next, .. }) = self.log.pop_front()
        {
            self.start += 1;
            self.bytes -= write.bytes();
            if next.is_none() {
                self.latest.remove(write.key());
            }
        }
        // Only the writes count against the bound, so the room that a burst took must not stay.
        if self.log.is_empty() {
            *self = Self { start: self.start, ..Self::default() };
        }
    }

    fn entry_mut(&mut self, number: u64) -> Option<&mut Entry> {
        self.log.get_mut(number.checked_sub(self.start)? as usize)
    }
}

/// The output leaves the key and the value out.
impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a write at offset {}", self.offset)
    }
}

impl fmt::Debug for Writes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "writes {:?}", self.start..self.end())
    }
}

impl Borrow<[u8]> for Latest {
    fn borrow(&self) -> &[u8] {
        self.0.key()
    }
}

impl Hash for Latest {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.key().hash(hasher);
    }
}

impl PartialEq for Latest {
    fn eq(&self, other: &Self) -> bool {
        self.0.key() == other.0.key()
    }
}

impl Eq for Latest {}

#[cfg(test)]
mod tests {
    use super::*;

    /// Compares with a plain list, through every sequence of seven steps.
    #[test]
    fn it_agrees_with_a_plain_list() {
        for mut steps in 0..4_u32.pow(7) {
            let (mut writes, mut list) = (Writes::default(), VecDeque::new());
            for offset in 0..7 {
                match steps % 4 {
                    key @ (0 | 1) => {
                        writes.push(Write::new(offset, &[key as u8], None));
                        list.push_back((key as u8, offset));
                    }
                    2 if list.pop_back().is_some() => writes.truncate(writes.end() - 1),
                    3 if list.pop_front().is_some() => writes.forget_below(writes.start + 1),
                    _ => {}
                }
                steps /= 4;
                let last_among = |count, key| list.iter().take(count).rfind(|it| it.0 == key).map(|it| it.1);
                for key in [0, 1] {
                    assert_eq!(writes.get(&[key]).map(|write| write.offset), last_among(list.len(), key));
                }
                for count in 0..=list.len() {
                    let mut expected = Vec::from_iter([0, 1].into_iter().filter_map(|key| last_among(count, key)));
                    expected.sort();
                    let merged = writes.last_of_each_key(writes.start..writes.start + count as u64);
                    assert_eq!(Vec::from_iter(merged.map(|write| write.offset)), expected);
                }
                assert_eq!(writes.bytes(), list.len() * (1 + OVERHEAD));
            }
        }
    }
}
