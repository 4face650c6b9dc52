//! Dates and times as RFC 3339 text.

use jiff::SignedDuration;
use jiff::civil::{Date, date};

pub(crate) const SECONDS_PER_DAY: i64 = 86_400;
const EPOCH: Date = date(1970, 1, 1);

/// The days from 0000-01-01 to 9999-12-31, as RFC 3339's years have four digits.
const DAYS: std::ops::RangeInclusive<i64> = -719_528..=2_932_896;

/// Which parts a text has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    Date,
    Time,
    /// A date and a time with no zone.
    Local,
    /// A date and a time with a zone.
    Instant,
}

impl Layout {
    /// Whether so many seconds since the epoch, or since midnight, can be written this way.
    pub(crate) fn can_show(self, seconds: i64) -> bool {
        match self {
            Self::Time => (0..SECONDS_PER_DAY).contains(&seconds),
            _ => DAYS.contains(&seconds.div_euclid(SECONDS_PER_DAY)),
        }
    }

    /// Appends a JSON string for seconds that the layout can show, and a fraction that has so many digits.
    pub(crate) fn write(self, seconds: i64, fraction: u32, digits: u32, out: &mut Vec<u8>) {
        let of_day = seconds.rem_euclid(SECONDS_PER_DAY);
        let mut before_time = b'"';
        if self != Self::Time {
            let date = EPOCH.saturating_add(SignedDuration::from_secs(seconds - of_day));
            write_part::<4>(b'"', date.year().into(), out);
            write_part::<2>(b'-', date.month().into(), out);
            write_part::<2>(b'-', date.day().into(), out);
            before_time = b'T';
        }
        if self != Self::Date {
            write_part::<2>(before_time, of_day / 3600, out);
            write_part::<2>(b':', of_day / 60 % 60, out);
            write_part::<2>(b':', of_day % 60, out);
            write_fraction(fraction, digits, out);
        }
        if self == Self::Instant {
            out.push(b'Z');
        }
        out.push(b'"');
    }

    /// The seconds since the epoch, or since midnight, and the nanoseconds after them.
    pub(crate) fn parse(self, text: &str) -> Option<(i64, u32)> {
        let mut text = Text(text.as_bytes());
        let (mut seconds, mut nanos) = (0, 0);
        if self != Self::Time {
            seconds += text.date()?;
        }
        if matches!(self, Self::Local | Self::Instant) {
            text.one_of(b"Tt ")?;
        }
        if self != Self::Date {
            seconds += text.hours_and_minutes()? + text.part(b':', 59)?;
            nanos = text.fraction()?;
        }
        if self == Self::Instant {
            seconds -= text.offset()?;
        }
        text.0.is_empty().then_some((seconds, nanos as u32))
    }

    pub(crate) fn example(self) -> &'static str {
        match self {
            Self::Date => "2001-02-03",
            Self::Time => "04:05:06",
            Self::Local => "2001-02-03T04:05:06",
            Self::Instant => "2001-02-03T04:05:06Z",
        }
    }
}

/// Appends a point and three, six or nine digits, or nothing for no digits.
pub(crate) fn write_fraction(fraction: u32, digits: u32, out: &mut Vec<u8>) {
    match digits {
        0 => {}
        3 => write_part::<3>(b'.', fraction.into(), out),
        6 => write_part::<6>(b'.', fraction.into(), out),
        _ => write_part::<9>(b'.', fraction.into(), out),
    }
}

fn write_part<const DIGITS: usize>(separator: u8, mut value: i64, out: &mut Vec<u8>) {
    let mut digits = [0; DIGITS];
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (value % 10) as u8;
        value /= 10;
    }
    out.push(separator);
    out.extend_from_slice(&digits);
}

/// The text that is still to be read. jiff's own parser would take much more than RFC 3339, drop an offset from a local
/// time, and refuse the last hours of 9999, which databases use for "never".
struct Text<'a>(&'a [u8]);

impl Text<'_> {
    fn date(&mut self) -> Option<i64> {
        let (year, month, day) = (self.digits(4)?, self.part(b'-', 12)?, self.part(b'-', 31)?);
        Some(Date::new(year as i16, month as i8, day as i8).ok()?.duration_since(EPOCH).as_secs())
    }

    fn hours_and_minutes(&mut self) -> Option<i64> {
        let hours = self.digits(2).filter(|hours| *hours < 24)?;
        Some(hours * 3600 + self.part(b':', 59)? * 60)
    }

    fn fraction(&mut self) -> Option<i64> {
        if self.one_of(b".").is_none() {
            return Some(0);
        }
        let count = self.0.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
        let nanos = self.digits(count.max(1))? * 10_i64.pow(9 - count as u32);
        while self.one_of(b"0").is_some() {}
        Some(nanos)
    }

    fn offset(&mut self) -> Option<i64> {
        match self.one_of(b"Zz+-")? {
            b'+' => self.hours_and_minutes(),
            b'-' => Some(-self.hours_and_minutes()?),
            _ => Some(0),
        }
    }

    fn part(&mut self, separator: u8, most: i64) -> Option<i64> {
        self.one_of(&[separator])?;
        self.digits(2).filter(|value| *value <= most)
    }

    fn digits(&mut self, count: usize) -> Option<i64> {
        let digits = self.0.split_off(..count)?;
        digits.iter().try_fold(0, |value, digit| digit.is_ascii_digit().then(|| value * 10 + i64::from(digit - b'0')))
    }

    fn one_of(&mut self, choices: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| choices.contains(first))?;
        self.0 = rest;
        Some(*first)
    }
}
