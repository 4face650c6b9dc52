//! What `+`, `-`, `*`, `/` and `%` do to each type.

use std::collections::BTreeSet;
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
use std::rc::Rc;

use jaq_core::ops::Math;

use super::{Error, Members, Number, Result, Text, Value};

impl Add for Value {
    type Output = Result;

    fn add(self, other: Self) -> Result {
        Ok(match (self, other) {
            (Self::Null, value) | (value, Self::Null) => value,
            (Self::Number(left), Self::Number(right)) => Self::Number(left.combine(&right, i64::checked_add, f64::add)),
            (Self::String(left), Self::String(right)) => Self::String(left.append(&right)),
            (Self::Array(mut left), Self::Array(right)) => {
                Rc::make_mut(&mut left).extend(Rc::unwrap_or_clone(right));
                Self::Array(left)
            }
            (Self::Object(mut left), Self::Object(right)) => {
                Rc::make_mut(&mut left).extend(Rc::unwrap_or_clone(right));
                Self::Object(left)
            }
            (left, right) => return Err(Error::math(left, Math::Add, right)),
        })
    }
}

impl Sub for Value {
    type Output = Result;

    fn sub(self, other: Self) -> Result {
        Ok(match (self, other) {
            (Self::Number(left), Self::Number(right)) => Self::Number(left.combine(&right, i64::checked_sub, f64::sub)),
            (Self::Array(left), Self::Array(right)) => {
                let unwanted: BTreeSet<_> = right.iter().collect();
                left.iter().filter(|item| !unwanted.contains(item)).cloned().collect()
            }
            (left, right) => return Err(Error::math(left, Math::Sub, right)),
        })
    }
}

impl Mul for Value {
    type Output = Result;

    fn mul(self, other: Self) -> Result {
        Ok(match (self, other) {
            (Self::Number(left), Self::Number(right)) => Self::Number(left.combine(&right, i64::checked_mul, f64::mul)),
            (Self::String(text), Self::Number(times)) | (Self::Number(times), Self::String(text)) => {
                repeat(&text, times.to_float())?
            }
            (Self::Object(mut left), Self::Object(right)) => {
                merge(Rc::make_mut(&mut left), &right);
                Self::Object(left)
            }
            (left, right) => return Err(Error::math(left, Math::Mul, right)),
        })
    }
}

impl Div for Value {
    type Output = Result;

    fn div(self, other: Self) -> Result {
        Ok(match (self, other) {
            (Self::Number(_), Self::Number(right)) if right.to_float() == 0.0 => return Err(division_by_zero()),
            (Self::Number(left), Self::Number(right)) => {
                let evenly = |left: i64, right| (left.checked_rem(right)? == 0).then(|| left / right);
                Self::Number(left.combine(&right, evenly, f64::div))
            }
            (Self::String(text), Self::String(separator)) => split(&text, &separator),
            (left, right) => return Err(Error::math(left, Math::Div, right)),
        })
    }
}

impl Rem for Value {
    type Output = Result;

    fn rem(self, other: Self) -> Result {
        Ok(match (self, other) {
            (Self::Number(left), Self::Number(right)) if left.is_nan() || right.is_nan() => f64::NAN.into(),
            (Self::Number(_), Self::Number(right)) if right.truncate() == 0 => return Err(division_by_zero()),
            (Self::Number(left), Self::Number(right)) => {
                let remainder = left.truncate().wrapping_rem(right.truncate());
                Self::Number(i64::try_from(remainder).map_or(Number::Float(remainder as f64), Number::Integer))
            }
            (left, right) => return Err(Error::math(left, Math::Rem, right)),
        })
    }
}

impl Neg for Value {
    type Output = Result;

    fn neg(self) -> Result {
        match self {
            Self::Number(number) => Ok(Self::Number(number.negate())),
            _ => Err(self.is_not("a number")),
        }
    }
}

fn division_by_zero() -> Error {
    Error::str("cannot divide by zero")
}

fn repeat(text: &str, times: f64) -> Result {
    if times < 0.0 || times.is_nan() {
        return Ok(Value::Null);
    }
    if text.len() as f64 * times > f64::from(i32::MAX) {
        return Err(Error::str("the repeated string would be over 2 GiB long"));
    }
    Ok(Value::string(text.repeat(times as usize)))
}

fn merge(into: &mut Members, from: &Members) {
    for (name, value) in from {
        match (into.entry(name.clone()).or_default(), value) {
            (Value::Object(into), Value::Object(from)) => merge(Rc::make_mut(into), from),
            (member, _) => *member = value.clone(),
        }
    }
}

fn split(text: &Text, separator: &str) -> Value {
    match (&**text, separator) {
        ("", _) => Value::from_iter([]),
        (whole, "") => whole.chars().map(Value::string).collect(),
        (whole, _) => whole.split(separator).map(Value::string).collect(),
    }
}
