//! The broker's own files. Reading a topic from them is several times as fast as consuming it.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::iter::Sum;
use std::path::{Path, PathBuf};
use std::thread;

use lz4_flex::frame::FrameDecoder;
use spouthost_tests::{Topic, shared_data_folder, wait_until};

/// Places in a record batch, counted from the end of its offset and length.
const ATTRIBUTES: usize = 10;
const RECORDS: usize = 49;
/// Bits of the attributes' low byte.
const COMPRESSED: u8 = 0x07;
const LZ4: u8 = 3;
const TRANSACTION_MARKER: u8 = 0x20;

/// A hash of some keys and their values that does not depend on their order.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Digest {
    count: u64,
    hashes: u64,
}

impl Digest {
    pub(crate) fn of(key: &[u8], value: &[u8]) -> Digest {
        let mut hasher = DefaultHasher::new();
        (key, value).hash(&mut hasher);
        Digest { count: 1, hashes: hasher.finish() }
    }
}

impl Sum for Digest {
    fn sum<I: Iterator<Item = Digest>>(digests: I) -> Digest {
        digests.fold(Digest::default(), |a, b| Digest {
            count: a.count + b.count,
            hashes: a.hashes.wrapping_add(b.hashes),
        })
    }
}

/// The digest of all records in the topic's files, aborted ones too. `None` if any has a null, or a codec but LZ4.
pub(crate) fn digest(topic: &Topic) -> Option<Digest> {
    let files = folders(topic).into_iter().flat_map(|folder| entries(&folder));
    let segments: Vec<_> = files.filter(|file| file.extension().is_some_and(|ending| ending == "log")).collect();
    thread::scope(|scope| {
        let readers: Vec<_> = segments.iter().map(|path| scope.spawn(|| segment(path))).collect();
        readers.into_iter().map(|reader| reader.join().expect("a segment's digest")).sum()
    })
}

/// Deletes topics, and returns when their files are gone, so that the next run has the disk to itself.
pub(crate) fn discard(topics: impl IntoIterator<Item = Topic>) {
    // Dropping a topic asks for its deletion.
    let prefixes: Vec<_> = topics.into_iter().map(|topic| format!("{topic}-")).collect();
    let is_left = |folder: &PathBuf| prefixes.iter().any(|prefix| is_named(folder, prefix));
    wait_until("deleted topics' files to go", || !entries(&shared_data_folder()).iter().any(is_left));
}

fn segment(path: &Path) -> Option<Digest> {
    let mut file = File::open(path).expect("a segment");
    let (mut offset_and_length, mut batch) = ([0; 12], Vec::new());
    let batches = std::iter::from_fn(|| {
        file.read_exact(&mut offset_and_length).ok()?;
        batch.resize(u32::from_be_bytes(*offset_and_length.last_chunk()?) as usize, 0);
        file.read_exact(&mut batch).ok()?;
        Some(match batch[ATTRIBUTES] {
            attributes if attributes & TRANSACTION_MARKER != 0 => Some(Digest::default()),
            attributes if attributes & COMPRESSED == LZ4 => {
                let mut plain = Vec::new();
                FrameDecoder::new(&batch[RECORDS..]).read_to_end(&mut plain).ok().and_then(|_| records(&plain))
            }
            attributes if attributes & COMPRESSED != 0 => None,
            _ => records(&batch[RECORDS..]),
        })
    });
    batches.sum()
}

fn records(mut rest: &[u8]) -> Option<Digest> {
    let mut next = || {
        let (_attributes, mut record) = sized(&mut rest)?.split_first()?;
        let _timestamp_and_offset = (varint(&mut record)?, varint(&mut record)?);
        Some((Digest::of(sized(&mut record)?, sized(&mut record)?), rest.is_empty()))
    };
    let mut total = Digest::default();
    loop {
        let (digest, is_last) = next()?;
        total = [total, digest].into_iter().sum();
        if is_last {
            return Some(total);
        }
    }
}

/// Takes a length, and then that many bytes.
fn sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(varint(bytes)?).ok()?;
    bytes.split_off(..length)
}

fn varint(bytes: &mut &[u8]) -> Option<i64> {
    let digits = bytes.split_off(..=bytes.iter().position(|byte| byte & 0x80 == 0)?)?;
    let zigzag = digits.iter().rfold(0, |number, digit| number << 7 | u64::from(digit & 0x7f));
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn folders(topic: &Topic) -> Vec<PathBuf> {
    entries(&shared_data_folder()).into_iter().filter(|folder| is_named(folder, &format!("{topic}-"))).collect()
}

fn is_named(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).expect("the broker's files").flatten().map(|entry| entry.path()).collect()
}
