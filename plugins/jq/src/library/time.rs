//! Dates and times, all in UTC. A time is seconds since the Unix epoch, or an array of its parts as `gmtime` gives.
//!
//! jiff's errors quote their input, so none is passed on.

use jaq_core::native::Fun;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Span, Timestamp};

use super::{Data, function};
use crate::value::{Error, Result, Value};

pub(super) fn all() -> Vec<Fun<Data>> {
    vec![
        function!("now", |_| Ok(to_seconds(Timestamp::now()))),
        function!("gmtime", |seconds| from_seconds(seconds.as_float()?).map(to_parts)),
        function!("mktime", |parts| Ok(from_parts(parts.as_items()?)?.as_second().into())),
        function!("strftime", |time, format| {
            let time = match time {
                Value::Array(parts) => from_parts(&parts)?,
                _ => from_seconds(time.as_float()?)?,
            };
            let text = strtime::format(format.as_text()?.as_bytes(), &time.to_zoned_datetime(TimeZone::UTC));
            text.map(Value::string).map_err(|_| Error::str(format_args!("strftime cannot use {format} as a format")))
        }),
        function!("strptime", |text, format| {
            let time = strtime::parse(format.as_text()?.as_bytes(), text.as_text()?.as_bytes()).ok().and_then(complete);
            time.map(to_parts).ok_or_else(|| Error::str(format_args!("the date does not match its format, {format}")))
        }),
        function!("fromdateiso8601", |text| {
            let wrong = |_| Error::str("the date is not of the form 2024-05-01T12:00:00Z; `strptime` reads others");
            text.as_text()?.parse().map(to_seconds).map_err(wrong)
        }),
    ]
}

fn out_of_range() -> Error {
    Error::str("the time is past the year 9999; if it is in milliseconds, divide it by 1000")
}

/// A float holds today's times to a quarter of a microsecond, so rounding gives back the digits that were meant.
fn from_seconds(seconds: f64) -> Result<Timestamp> {
    if seconds.is_nan() {
        return Err(Error::str("cannot use NaN as a time"));
    }
    Timestamp::from_microsecond((seconds * 1e6).round() as i64).map_err(|_| out_of_range())
}

fn to_seconds(time: Timestamp) -> Value {
    match time.subsec_nanosecond() {
        0 => time.as_second().into(),
        _ => (time.as_microsecond() as f64 / 1e6).into(),
    }
}

/// A part that is too large carries over, so that adding to the month or the day works.
fn from_parts(parts: &[Value]) -> Result<Timestamp> {
    let part = |index: usize| parts.get(index).map_or(Ok(0.0), Value::as_float);
    let months = Span::new().try_months((part(0)? * 12.0 + part(1)?) as i64);
    let month = months.and_then(|months| Date::ZERO.checked_add(months)).map_err(|_| out_of_range())?;
    let since_epoch: SignedDuration = month.duration_since(Date::constant(1970, 1, 1));
    let into_month = (((part(2)? - 1.0) * 24.0 + part(3)?) * 60.0 + part(4)?) * 60.0 + part(5)?;
    from_seconds(since_epoch.as_secs_f64() + into_month)
}

fn to_parts(time: Timestamp) -> Value {
    let time = Offset::UTC.to_datetime(time);
    let whole = |part: i16| Value::from(i64::from(part));
    Value::from_iter([
        whole(time.year()),
        whole(i16::from(time.month()) - 1),
        whole(time.day().into()),
        whole(time.hour().into()),
        whole(time.minute().into()),
        (f64::from(time.second()) + f64::from(time.subsec_nanosecond()) / 1e9).into(),
        whole(time.weekday().to_sunday_zero_offset().into()),
        whole(time.day_of_year() - 1),
    ])
}

/// Fills in what a format left out: the start of the year, month or day, and UTC.
fn complete(parsed: BrokenDownTime) -> Option<Timestamp> {
    if let Some(time) = parsed.timestamp() {
        return Some(time);
    }
    let partial = || Date::new(parsed.year().unwrap_or(1900), parsed.month().unwrap_or(1), parsed.day().unwrap_or(1));
    let date = if parsed.day_of_year().is_some() { parsed.to_date() } else { parsed.to_date().or_else(|_| partial()) };
    let time = if parsed.hour().is_some() { parsed.to_time().ok()? } else { Time::midnight() };
    parsed.offset().unwrap_or(Offset::UTC).to_timestamp(date.ok()?.to_datetime(time)).ok()
}
