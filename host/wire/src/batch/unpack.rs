//! The records of one batch, one at a time. A compressed batch is unpacked only as far as it is read.

use std::io::Read;

use super::codec::Codec;
use super::read::Unreadable;
use super::varint;

/// How much is unpacked at a time.
const STEP: usize = 64 << 10;

/// About the most that a codec remembers of what it has unpacked, at its usual level.
const CODEC_WINDOW: usize = 2 << 20;

pub(super) enum Bodies<'a> {
    Plain(&'a [u8]),
    Packed(Unpacker<'a>),
}

pub(super) struct Unpacker<'a> {
    codec: Codec,
    source: Box<dyn Read + Send + 'a>,
    /// It has what is unpacked and unread from `start` to `end`.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    unpacked: usize,
    max_record_bytes: usize,
}

impl<'a> Bodies<'a> {
    /// `buffer` is one that an earlier batch has left.
    pub(super) fn packed(codec: Codec, bytes: &'a [u8], buffer: Vec<u8>, max: usize) -> Result<Self, Unreadable> {
        let source = codec.reader(bytes, max).map_err(|error| Unreadable::Compression(codec, error))?;
        Ok(Self::Packed(Unpacker { codec, source, buffer, start: 0, end: 0, unpacked: 0, max_record_bytes: max }))
    }

    /// The next record without its length, or `None` at the end of the batch.
    #[inline(always)]
    pub(super) fn next(&mut self) -> Result<Option<&[u8]>, Unreadable> {
        match self {
            Self::Plain([]) => Ok(None),
            Self::Plain(rest) => varint::take_bytes(rest).flatten().ok_or(Unreadable::Malformed).map(Some),
            Self::Packed(unpacker) => unpacker.next(),
        }
    }

    /// About how much memory the unpacking takes.
    pub(super) fn memory(&self) -> usize {
        match self {
            Self::Plain(_) => 0,
            Self::Packed(unpacker) => unpacker.buffer.len() + unpacker.unpacked.min(CODEC_WINDOW),
        }
    }

    pub(super) fn into_buffer(self) -> Option<Vec<u8>> {
        match self {
            Self::Plain(_) => None,
            Self::Packed(unpacker) => Some(unpacker.buffer),
        }
    }
}

impl Unpacker<'_> {
    #[inline]
    fn next(&mut self) -> Result<Option<&[u8]>, Unreadable> {
        if !self.has(varint::MAX_BYTES)? && self.start == self.end {
            return Ok(None);
        }
        let mut unread = &self.buffer[self.start..self.end];
        let length = varint::take(&mut unread).and_then(|it| usize::try_from(it).ok()).ok_or(Unreadable::Malformed)?;
        self.start = self.end - unread.len();
        if length > self.max_record_bytes {
            return Err(Unreadable::TooLarge { bytes: length, limit: self.max_record_bytes });
        }
        if !self.has(length)? {
            return Err(Unreadable::Malformed);
        }
        self.start += length;
        Ok(Some(&self.buffer[self.start - length..self.start]))
    }

    /// Whether `bytes` are unread, after unpacking more if need be.
    #[inline]
    fn has(&mut self, bytes: usize) -> Result<bool, Unreadable> {
        if self.end - self.start >= bytes { Ok(true) } else { self.unpack(bytes) }
    }

    fn unpack(&mut self, wanted: usize) -> Result<bool, Unreadable> {
        self.buffer.copy_within(self.start..self.end, 0);
        self.end -= std::mem::take(&mut self.start);
        while self.end < wanted {
            // The buffer grows with what really comes, and not by what a length claims.
            if self.end == self.buffer.len() {
                self.buffer.resize(self.end + STEP, 0);
            }
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) => return Ok(false),
                Ok(bytes) => (self.end, self.unpacked) = (self.end + bytes, self.unpacked + bytes),
                Err(error) => return Err(Unreadable::Compression(self.codec, error)),
            }
        }
        Ok(true)
    }
}
