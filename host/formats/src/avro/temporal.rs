//! The logical types that count days or parts of a second.

use crate::error::DataError;
use crate::json::{Cursor, Kind, write};
use crate::time::{Layout, SECONDS_PER_DAY};

pub(super) struct Temporal {
    pub(super) name: &'static str,
    pub(super) base: &'static str,
    layout: Layout,
    /// How many digits of a second it counts.
    digits: u32,
}

const ALL: &[Temporal] = &[
    Temporal { name: "date", base: "int", layout: Layout::Date, digits: 0 },
    Temporal { name: "time-millis", base: "int", layout: Layout::Time, digits: 3 },
    Temporal { name: "time-micros", base: "long", layout: Layout::Time, digits: 6 },
    Temporal { name: "timestamp-millis", base: "long", layout: Layout::Instant, digits: 3 },
    Temporal { name: "timestamp-micros", base: "long", layout: Layout::Instant, digits: 6 },
    Temporal { name: "timestamp-nanos", base: "long", layout: Layout::Instant, digits: 9 },
    Temporal { name: "local-timestamp-millis", base: "long", layout: Layout::Local, digits: 3 },
    Temporal { name: "local-timestamp-micros", base: "long", layout: Layout::Local, digits: 6 },
    Temporal { name: "local-timestamp-nanos", base: "long", layout: Layout::Local, digits: 9 },
];

impl Temporal {
    pub(super) fn find(name: &str, base: &str) -> Option<&'static Self> {
        ALL.iter().find(|temporal| temporal.name == name && temporal.base == base)
    }

    /// Whether the base type can hold this count.
    pub(super) fn holds(&self, count: i64) -> bool {
        self.base == "long" || i32::try_from(count).is_ok()
    }

    /// Appends RFC 3339 text, or the count itself where that has none. Every digit of the unit is written, so that
    /// the texts of one field sort by time.
    pub(super) fn write(&self, count: i64, out: &mut Vec<u8>) {
        let per_second = 10_i64.pow(self.digits);
        let (seconds, fraction) = match self.layout {
            Layout::Date => (count.saturating_mul(SECONDS_PER_DAY), 0),
            _ => (count.div_euclid(per_second), count.rem_euclid(per_second)),
        };
        if self.layout.can_show(seconds) {
            self.layout.write(seconds, fraction as u32, self.digits, out);
        } else {
            write::integer(count, out);
        }
    }

    /// Reads RFC 3339 text, or the count itself.
    pub(super) fn read(&self, json: &mut Cursor<'_>) -> Result<i64, DataError> {
        let count = match json.kind()? {
            Kind::Number => Some(json.integer(self.name)?),
            _ => self.parse(&json.text(self.name)?)?,
        };
        count.filter(|count| self.holds(*count)).ok_or_else(|| DataError::expected(self.name, "one outside its range"))
    }

    fn parse(&self, text: &str) -> Result<Option<i64>, DataError> {
        let Some((seconds, nanos)) = self.layout.parse(text) else {
            let wanted = format!("{}, such as \"{}\"", self.name, self.layout.example());
            return Err(DataError::expected(wanted, "another string"));
        };
        let nanos_per_unit = 10_u32.pow(9 - self.digits);
        if !nanos.is_multiple_of(nanos_per_unit) {
            return Err(DataError::expected(self.name, "a finer time, which would have to be rounded"));
        }
        Ok(match self.layout {
            Layout::Date => Some(seconds / SECONDS_PER_DAY),
            _ => (i128::from(seconds) * 10_i128.pow(self.digits) + i128::from(nanos / nanos_per_unit)).try_into().ok(),
        })
    }
}
