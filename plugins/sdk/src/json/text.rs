//! JSON's strings, read sixteen bytes at a time.

use super::scan::Stop;

const BLOCK: usize = 16;

/// Reads the string whose quote is at `at`. Returns where it ends, and whether it has escapes.
#[inline(always)]
pub(super) fn string(json: &[u8], at: usize) -> Result<(usize, bool), Stop> {
    let start = at + 1;
    if let Some(block) = json[start..].first_chunk() {
        let length = plain_prefix(block);
        if block.get(length) == Some(&b'"') {
            return Ok((start + length + 1, false));
        }
    }
    long_string(json, start)
}

#[inline(always)]
fn long_string(json: &[u8], mut at: usize) -> Result<(usize, bool), Stop> {
    let mut escaped = false;
    loop {
        let rest = &json[at..];
        let length = match rest.first_chunk() {
            Some(block) => plain_prefix(block),
            None => rest.iter().take_while(|&&byte| is_plain(byte)).count(),
        };
        at += length;
        if length == BLOCK {
            continue;
        }
        at += match &json[at..] {
            [b'"', ..] => return Ok((at + 1, escaped)),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()) => 6,
            _ => return Err(Stop { at }),
        };
        escaped = true;
    }
}

/// Decodes what is between the quotes of a string that has been read. Half a surrogate pair becomes U+FFFD.
#[cold]
pub(super) fn unescape(mut written: &[u8]) -> String {
    let mut units = Vec::new();
    while !written.is_empty() {
        let (length, unit) = match written {
            [b'\\', b'u', hex @ ..] => {
                let digits = hex.iter().take(4).filter_map(|&digit| char::from(digit).to_digit(16));
                (6, digits.fold(0, |unit, digit| unit << 4 | digit as u16))
            }
            [b'\\', b'b', ..] => (2, 0x08),
            [b'\\', b't', ..] => (2, 0x09),
            [b'\\', b'n', ..] => (2, 0x0a),
            [b'\\', b'f', ..] => (2, 0x0c),
            [b'\\', b'r', ..] => (2, 0x0d),
            [b'\\', itself, ..] => (2, u16::from(*itself)),
            _ => {
                let (plain, rest) = written.split_at(written.iter().take_while(|&&byte| byte != b'\\').count());
                units.extend(String::from_utf8_lossy(plain).encode_utf16());
                written = rest;
                continue;
            }
        };
        units.push(unit);
        written = &written[length..];
    }
    String::from_utf16_lossy(&units)
}

/// `text` as a JSON string, in its quotes.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            ..' ' => quoted += &format!("\\u{:04x}", u32::from(character)),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

/// Whether all bytes are ASCII. The standard method is slower in WebAssembly, whose words have only four bytes.
#[inline(always)]
pub(super) fn is_ascii(bytes: &[u8]) -> bool {
    let Some(last) = bytes.last_chunk::<32>() else { return bytes.is_ascii() };
    let merge = |block: &[u8; 32]| block.as_chunks().0.iter().fold(0, |bits, word| bits | u64::from_le_bytes(*word));
    bytes.as_chunks().0.iter().fold(merge(last), |bits, block| bits | merge(block)) & 0x8080_8080_8080_8080 == 0
}

/// Whether `byte` stands for itself in a string.
#[inline(always)]
fn is_plain(byte: u8) -> bool {
    byte >= b' ' && byte != b'"' && byte != b'\\'
}

/// How many bytes at the start of `block` are plain.
#[cfg(target_arch = "wasm32")]
#[target_feature(enable = "simd128")]
#[inline]
fn plain_prefix(block: &[u8; BLOCK]) -> usize {
    use std::arch::wasm32::{u8x16_bitmask, u8x16_eq, u8x16_lt, u8x16_splat, u64x2, v128_or};

    let bits = u128::from_le_bytes(*block);
    let bytes = u64x2(bits as u64, (bits >> 64) as u64);
    let special = v128_or(u8x16_eq(bytes, u8x16_splat(b'"')), u8x16_eq(bytes, u8x16_splat(b'\\')));
    u8x16_bitmask(v128_or(special, u8x16_lt(bytes, u8x16_splat(b' ')))).trailing_zeros() as usize
}

#[cfg(not(target_arch = "wasm32"))]
fn plain_prefix(block: &[u8; BLOCK]) -> usize {
    block.iter().take_while(|&&byte| is_plain(byte)).count()
}
