//! The keys and values of a partition's state, as they are staged, stored and written to the changelog.
//!
//! A stage's key is its name, a zero, and the plugin's key. The host's own keys start with a zero, which no name does.

/// Holds the partition's highest record timestamp.
pub(crate) const CLOCK: &[u8] = b"\0clock";

/// Holds the offset that was committed with the state.
pub(crate) const POSITION: &[u8] = b"\0position";

/// Starts a key that erases every earlier key which starts with the rest of it.
pub(crate) const CLEAR: &[u8] = b"\0clear\0";

const VERSION: u8 = 1;

/// A value, and when it expires.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Entry<'a> {
    /// The clock's time, in milliseconds since the Unix epoch, from which the key counts as deleted.
    pub(crate) expires: i64,
    pub(crate) value: &'a [u8],
}

impl<'a> Entry<'a> {
    pub(crate) const NEVER: i64 = i64::MAX;

    pub(crate) fn lasting(value: &'a [u8]) -> Self {
        Self { expires: Self::NEVER, value }
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes);
        bytes
    }

    /// Replaces what `bytes` holds.
    pub(crate) fn write_to(self, bytes: &mut Vec<u8>) {
        bytes.clear();
        bytes.push(VERSION);
        bytes.extend_from_slice(&self.expires.to_be_bytes());
        bytes.extend_from_slice(self.value);
    }

    /// The value in an entry's bytes, unless that has expired by `clock`.
    pub(crate) fn live(bytes: Option<&'a [u8]>, clock: i64) -> Option<Vec<u8>> {
        Self::parse(bytes?).filter(|entry| clock < entry.expires).map(|entry| entry.value.into())
    }

    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (expires, value) = bytes.strip_prefix(&[VERSION])?.split_first_chunk()?;
        Some(Self { expires: i64::from_be_bytes(*expires), value })
    }
}

pub(crate) fn stage_key(stage: &str, key: &[u8]) -> Vec<u8> {
    [stage.as_bytes(), &[0], key].concat()
}

/// The stage's name and the plugin's key, unless the key is the host's.
pub(crate) fn stage_of(key: &[u8]) -> Option<(&str, &[u8])> {
    let end = key.iter().position(|&byte| byte == 0).filter(|&end| end > 0)?;
    Some((str::from_utf8(&key[..end]).ok()?, &key[end + 1..]))
}
