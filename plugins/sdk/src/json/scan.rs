//! The grammar of JSON. Each function takes the position where a thing starts, and returns where it ends.
//!
//! The host checks its time limit at every call and every turn of a loop, so the common cases avoid both.

use super::text;

/// The position of the first byte that breaks the grammar.
#[derive(Clone, Copy)]
pub(super) struct Stop {
    pub(super) at: usize,
}

/// Reads one value. `field` is given the name of each field in it and the position of the field's value, and may read
/// that value itself and return its end.
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
pub(super) fn value(
    json: &[u8],
    mut at: usize,
    mut field: impl FnMut(&[u8], usize) -> Result<Option<usize>, Stop>,
) -> Result<usize, Stop> {
    let (mut nesting, mut outer) = (Nesting::TOP, Vec::new());
    loop {
        let mut first = token(json, &mut at);
        let mut end = None;
        if nesting.in_object() {
            let (name, escaped) = name(json, first, &mut at)?;
            first = token(json, &mut at);
            let decoded = escaped.then(|| text::unescape(name));
            end = field(decoded.as_ref().map_or(name, String::as_bytes), at)?;
        }
        at = match (end, first) {
            (Some(end), _) => end,
            (None, b'"') => text::string(json, at)?.0,
            (None, b'{' | b'[') => {
                at += 1;
                if token(json, &mut at) != closing(first == b'{') {
                    nesting.enter(first == b'{', &mut outer);
                    continue;
                }
                at + 1
            }
            (None, _) => scalar(json, first, at)?,
        };
        loop {
            if nesting == Nesting::TOP {
                return Ok(at);
            }
            let next = token(json, &mut at);
            at += 1;
            if next == b',' {
                break;
            }
            if next != closing(nesting.in_object()) {
                return Err(Stop { at: at - 1 });
            }
            nesting.leave(&mut outer);
        }
    }
}

/// Reads one value, and looks at no field.
pub(super) fn skip_value(json: &[u8], at: usize) -> Result<usize, Stop> {
    value(json, at, |_, _| Ok(None))
}

/// Checks that only padding follows `at`, and that the whole document is UTF-8.
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
pub(super) fn finish(json: &[u8], mut at: usize) -> Result<(), Stop> {
    while let Some(&byte) = json.get(at) {
        if !is_padding(byte) {
            return Err(Stop { at });
        }
        at += 1;
    }
    if text::is_ascii(json) {
        return Ok(());
    }
    str::from_utf8(json).map(drop).map_err(|error| Stop { at: error.valid_up_to() })
}

/// Whether `byte` is white space, or the zero that a C program ends its string with.
#[inline(always)]
pub(super) fn is_padding(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r' | 0)
}

/// The open arrays and objects: the bits of [`Nesting::TOP`], and then a bit for each, set for an object.
#[derive(Clone, Copy, PartialEq)]
struct Nesting(u64);

impl Nesting {
    const TOP: Self = Self(0b10);

    #[inline(always)]
    fn in_object(self) -> bool {
        self.0 & 1 == 1
    }

    /// A full word moves to `outer`, so that only a very deep document allocates.
    #[inline(always)]
    fn enter(&mut self, object: bool, outer: &mut Vec<Self>) {
        if self.0.leading_zeros() == 0 {
            outer.push(std::mem::replace(self, Self::TOP));
        }
        self.0 = self.0 << 1 | u64::from(object);
    }

    #[inline(always)]
    fn leave(&mut self, outer: &mut Vec<Self>) {
        self.0 >>= 1;
        if *self == Self::TOP {
            *self = outer.pop().unwrap_or(Self::TOP);
        }
    }
}

#[inline(always)]
fn closing(object: bool) -> u8 {
    if object { b'}' } else { b']' }
}

/// The byte at `at`. Past the end it is a zero, which the grammar allows nowhere.
#[inline(always)]
fn peek(json: &[u8], at: usize) -> u8 {
    json.get(at).copied().unwrap_or(0)
}

/// Moves past any space, and returns the next byte.
#[inline(always)]
fn token(json: &[u8], at: &mut usize) -> u8 {
    let mut byte = peek(json, *at);
    if byte <= b' ' {
        while matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
            *at += 1;
            byte = peek(json, *at);
        }
    }
    byte
}

/// Moves past a field's name and colon. Returns the name as it is written, and whether it has escapes.
#[inline(always)]
fn name<'a>(json: &'a [u8], first: u8, at: &mut usize) -> Result<(&'a [u8], bool), Stop> {
    if first != b'"' {
        return Err(Stop { at: *at });
    }
    let (end, escaped) = text::string(json, *at)?;
    let name = &json[*at + 1..end - 1];
    *at = end;
    if token(json, at) != b':' {
        return Err(Stop { at: *at });
    }
    *at += 1;
    Ok((name, escaped))
}

#[inline(always)]
fn scalar(json: &[u8], first: u8, at: usize) -> Result<usize, Stop> {
    match first {
        b'-' => number(json, at + 1),
        b'0'..=b'9' => number(json, at),
        _ => match json.get(at..) {
            Some([b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..]) => Ok(at + 4),
            Some([b'f', b'a', b'l', b's', b'e', ..]) => Ok(at + 5),
            _ => Err(Stop { at }),
        },
    }
}

/// Reads a number, from after its sign.
#[inline(always)]
fn number(json: &[u8], mut at: usize) -> Result<usize, Stop> {
    at = if peek(json, at) == b'0' { at + 1 } else { digits(json, at)? };
    if peek(json, at) == b'.' {
        at = digits(json, at + 1)?;
    }
    if matches!(peek(json, at), b'e' | b'E') {
        at = digits(json, at + 1 + usize::from(matches!(peek(json, at + 1), b'+' | b'-')))?;
    }
    Ok(at)
}

#[inline(always)]
fn digits(json: &[u8], start: usize) -> Result<usize, Stop> {
    let mut at = start;
    while peek(json, at).is_ascii_digit() {
        at += 1;
    }
    if at == start { Err(Stop { at }) } else { Ok(at) }
}
