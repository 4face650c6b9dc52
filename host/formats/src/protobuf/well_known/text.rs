//! Timestamps, durations and field masks as strings. Each `write_` function says whether its value has such a form.

use crate::json::{Number, write};
use crate::time::{Layout, write_fraction};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// A duration spans up to ten thousand years.
const MAX_SECONDS: u64 = 315_576_000_000;

pub(super) fn write_timestamp(seconds: i64, nanos: i64, out: &mut Vec<u8>) -> bool {
    let fits = Layout::Instant.can_show(seconds) && (0..NANOS_PER_SECOND).contains(&nanos);
    if fits {
        let (fraction, digits) = shortest(nanos as u32);
        Layout::Instant.write(seconds, fraction, digits, out);
    }
    fits
}

pub(super) fn parse_timestamp(text: &str) -> Option<(i64, i64)> {
    Layout::Instant.parse(text).map(|(seconds, nanos)| (seconds, nanos.into()))
}

pub(super) fn write_duration(seconds: i64, nanos: i64, out: &mut Vec<u8>) -> bool {
    let in_range = seconds.unsigned_abs() <= MAX_SECONDS && nanos.unsigned_abs() < NANOS_PER_SECOND as u64;
    let fits = in_range && seconds.signum() * nanos.signum() >= 0;
    if fits {
        out.extend_from_slice(if seconds < 0 || nanos < 0 { b"\"-" } else { b"\"" });
        write::integer(seconds.unsigned_abs(), out);
        let (fraction, digits) = shortest(nanos.unsigned_abs() as u32);
        write_fraction(fraction, digits, out);
        out.extend_from_slice(b"s\"");
    }
    fits
}

pub(super) fn parse_duration(text: &str) -> Option<(i64, i64)> {
    let total = Number::parse(text.strip_suffix('s')?)?.scaled(9).to_i128()?;
    let seconds = i64::try_from(total / i128::from(NANOS_PER_SECOND)).ok()?;
    (seconds.unsigned_abs() <= MAX_SECONDS).then_some((seconds, (total % i128::from(NANOS_PER_SECOND)) as i64))
}

pub(super) fn write_mask<'a>(paths: impl Iterator<Item = &'a [u8]> + Clone, out: &mut Vec<u8>) -> bool {
    let camel_case = |path| {
        let mut words = str::from_utf8(path).ok()?.split('_');
        let first = words.next()?.to_owned();
        words.try_fold(first, |text, word| Some(text + &word.get(..1)?.to_ascii_uppercase() + &word[1..]))
    };
    let text = paths.clone().map(camel_case).collect::<Option<Vec<_>>>().map(|paths| paths.join(","));
    let exact = text.filter(|text| parse_mask(text).map(String::into_bytes).eq(paths));
    exact.map(|text| write::string(&text, out)).is_some()
}

pub(super) fn parse_mask(text: &str) -> impl Iterator<Item = String> {
    text.split(',').filter(|path| !path.is_empty()).map(|path| {
        let letters =
            path.chars().flat_map(|it| [it.is_ascii_uppercase().then_some('_'), Some(it.to_ascii_lowercase())]);
        letters.flatten().collect()
    })
}

/// The fraction of a second in as few groups of three digits as will do, and how many digits that is.
fn shortest(nanos: u32) -> (u32, u32) {
    let (mut fraction, mut digits) = (nanos, 9);
    while digits > 0 && fraction.is_multiple_of(1000) {
        (fraction, digits) = (fraction / 1000, digits - 3);
    }
    (fraction, digits)
}
