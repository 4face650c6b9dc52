//! The zigzag integers of records, and the byte strings whose length is one.

/// The most bytes that a number takes.
pub(super) const MAX_BYTES: usize = 10;

/// Takes a number off the front of `bytes`.
#[inline(always)]
pub(super) fn take(bytes: &mut &[u8]) -> Option<i64> {
    let zigzag = match **bytes {
        [first @ 0..0x80, ref rest @ ..] => {
            *bytes = rest;
            u64::from(first)
        }
        [first, second @ 0..0x80, ref rest @ ..] => {
            *bytes = rest;
            u64::from(first & 0x7f) | u64::from(second) << 7
        }
        _ => take_long(bytes)?,
    };
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn take_long(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().take(MAX_BYTES).position(|byte| byte & 0x80 == 0)?;
    let number = bytes.split_off(..=last)?;
    Some(number.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

/// Takes a byte string, which may be null, off the front of `bytes`.
#[inline(always)]
pub(super) fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(take(bytes)?) {
        Ok(length) => bytes.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

#[inline(always)]
pub(super) fn put(out: &mut Vec<u8>, number: i64) {
    let mut rest = zigzag(number);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[inline(always)]
pub(super) fn put_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}

/// How many bytes [`put`] writes.
#[inline(always)]
pub(super) fn size(number: i64) -> usize {
    (zigzag(number) | 1).ilog2() as usize / 7 + 1
}

/// How many bytes [`put_bytes`] writes.
#[inline(always)]
pub(super) fn size_of_bytes(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| size(bytes.len() as i64) + bytes.len())
}

#[inline(always)]
fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63) as u64
}
