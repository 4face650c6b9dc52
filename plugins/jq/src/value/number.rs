//! Numbers, which keep their digits until a program calculates with them.

use std::cmp::Ordering;

use spouthost_sdk::json;

use super::Text;

/// From here on, several integers share each float.
const FIRST_INEXACT: f64 = (1_u64 << 53) as f64;

#[derive(Clone)]
pub(crate) enum Number {
    Integer(i64),
    Float(f64),
    /// A number of JSON, as it was written.
    Written(Text),
}

impl Number {
    /// Reads what JSON allows, and also the likes of `007`, `+1` and `.5`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if !text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte)) {
            return None;
        }
        if json::validate(text.as_bytes()).is_ok() {
            return Some(Self::Written(Text::new(text)));
        }
        text.parse().map(Self::Integer).or_else(|_| text.parse().map(Self::Float)).ok()
    }

    /// Its value, if it has neither a fraction nor an exponent, and fits.
    pub(super) fn to_integer(&self) -> Option<i64> {
        match self {
            Self::Integer(integer) => Some(*integer),
            Self::Float(_) => None,
            Self::Written(text) => text.parse().ok(),
        }
    }

    pub(crate) fn to_float(&self) -> f64 {
        match self {
            Self::Integer(integer) => *integer as f64,
            Self::Float(float) => *float,
            Self::Written(text) => text.parse().unwrap_or(f64::NAN),
        }
    }

    /// Its value without any fraction, or the nearest that fits.
    pub(super) fn truncate(&self) -> i128 {
        match self {
            Self::Integer(integer) => i128::from(*integer),
            Self::Float(float) => *float as i128,
            Self::Written(text) => text.parse().unwrap_or_else(|_| self.to_float() as i128),
        }
    }

    pub(super) fn is_nan(&self) -> bool {
        matches!(self, Self::Float(float) if float.is_nan())
    }

    /// Tells apart integers that round to one float, as long ids do. NaN is the least number.
    pub(super) fn compare(&self, other: &Self) -> Ordering {
        let (left, right) = (self.to_float(), other.to_float());
        match left.partial_cmp(&right) {
            Some(Ordering::Equal) if left.abs() >= FIRST_INEXACT => self.truncate().cmp(&other.truncate()),
            Some(order) => order,
            None => right.is_nan().cmp(&left.is_nan()),
        }
    }

    /// Calculates with integers where `exact` can, and otherwise with floats.
    pub(super) fn combine(&self, other: &Self, exact: fn(i64, i64) -> Option<i64>, near: fn(f64, f64) -> f64) -> Self {
        match self.to_integer().zip(other.to_integer()).and_then(|(left, right)| exact(left, right)) {
            Some(integer) => Self::Integer(integer),
            None => Self::Float(near(self.to_float(), other.to_float())),
        }
    }

    pub(crate) fn negate(&self) -> Self {
        match (self, self.to_integer().and_then(i64::checked_neg)) {
            (_, Some(negated)) => Self::Integer(negated),
            (Self::Written(text), _) if text.starts_with('-') => Self::Written(text.slice(1..text.len())),
            (Self::Written(text), _) => Self::Written(Text::new(["-", text].concat())),
            _ => Self::Float(-self.to_float()),
        }
    }

    #[inline(always)]
    pub(super) fn write(&self, json: &mut Vec<u8>) {
        match self {
            Self::Integer(integer) => json.extend_from_slice(itoa::Buffer::new().format(*integer).as_bytes()),
            Self::Float(float) => json.extend_from_slice(float_to_json(*float).as_bytes()),
            Self::Written(text) => json.extend_from_slice(text.as_bytes()),
        }
    }
}

/// Writes a float as jq does: in the fewest digits, with an exponent in place of many zeros.
fn float_to_json(float: f64) -> String {
    if float.is_nan() {
        return "null".into();
    }
    let float = float.clamp(f64::MIN, f64::MAX);
    if (1e-4..1e16).contains(&float.abs()) {
        return float.to_string();
    }
    let scientific = format!("{float:e}");
    let (mantissa, exponent) = scientific.split_once('e').expect("the format has an exponent");
    let exponent: i32 = exponent.parse().expect("an exponent is an integer");
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    if (0..digits + 15).contains(&exponent) { float.to_string() } else { format!("{mantissa}e{exponent:+03}") }
}
