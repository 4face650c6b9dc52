//! Decimals, which Avro holds as an unscaled big-endian integer in two's complement.

use std::fmt;

use num_bigint::{BigInt, Sign};
use serde_json::Value;

use crate::error::DataError;
use crate::json::{Cursor, Number};
use crate::limits::MAX_DECIMAL_DIGITS;

/// A byte holds more than two digits, so no decimal within the limit needs more bytes than this.
const MAX_BYTES: usize = MAX_DECIMAL_DIGITS / 2;

#[derive(Clone, Copy)]
pub(super) struct Decimal {
    precision: u64,
    scale: usize,
}

impl Decimal {
    /// The decimal that a schema describes, if it is valid for `bytes` or for a `fixed` of this size.
    pub(super) fn of(schema: &Value, size: Option<usize>) -> Option<Self> {
        let precision = schema["precision"].as_u64().filter(|precision| *precision > 0)?;
        let scale = schema.get("scale").map_or(Some(0), Value::as_u64)?;
        let holds = |size: usize| precision as f64 <= (8.0 * size as f64 - 1.0) * std::f64::consts::LOG10_2;
        let fits = size.is_none_or(|size| size <= MAX_BYTES && holds(size));
        (fits && scale <= precision.min(MAX_DECIMAL_DIGITS as u64)).then_some(Self { precision, scale: scale as usize })
    }

    /// Appends a string with every digit of the scale. Digits past the precision are shown, as Java shows them.
    pub(super) fn write(self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), DataError> {
        let (mut buffer, large);
        let unscaled = if bytes.len() <= 16 {
            let mut wide = [sign_byte(bytes); 16];
            wide[16 - bytes.len()..].copy_from_slice(bytes);
            buffer = itoa::Buffer::new();
            buffer.format(i128::from_be_bytes(wide))
        } else if bytes.len() <= MAX_BYTES {
            large = BigInt::from_signed_bytes_be(bytes).to_string();
            &large
        } else {
            return Err(self.too_long());
        };
        let digits = unscaled.trim_start_matches('-').as_bytes();
        if digits.len() > MAX_DECIMAL_DIGITS {
            return Err(self.too_long());
        }
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(self.scale));
        out.extend_from_slice(if unscaled.starts_with('-') { b"\"-" } else { b"\"" });
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        if self.scale > 0 {
            out.push(b'.');
            out.resize(out.len() + self.scale - fraction.len(), b'0');
            out.extend_from_slice(fraction);
        }
        out.push(b'"');
        Ok(())
    }

    /// Reads a string or a number, and appends `size` bytes, or else as few as will do.
    pub(super) fn read(self, json: &mut Cursor<'_>, size: Option<usize>, out: &mut Vec<u8>) -> Result<(), DataError> {
        let text = json.numeral(self)?;
        let unscaled = Number::parse(&text).map(|number| number.scaled(self.scale));
        let Some((unscaled, length)) = unscaled.and_then(|number| Some((number, number.whole_length()?))) else {
            return Err(DataError::expected(self, "more decimal places, which would have to be rounded"));
        };
        if length > self.precision {
            return Err(DataError::expected(self, "more digits than its precision"));
        } else if length > MAX_DECIMAL_DIGITS as u64 {
            return Err(self.too_long());
        }
        if let Some(small) = unscaled.to_i128() {
            write_sized(&small.to_be_bytes(), size, out);
        } else {
            let sign = if unscaled.is_negative { Sign::Minus } else { Sign::Plus };
            let large = BigInt::from_radix_be(sign, &Vec::from_iter(unscaled.whole_digits()), 10);
            write_sized(&large.expect("each digit is below ten").to_signed_bytes_be(), size, out);
        }
        Ok(())
    }

    fn too_long(self) -> DataError {
        DataError::expected(self, format_args!("more than the limit of {MAX_DECIMAL_DIGITS} digits"))
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "decimal({}, {})", self.precision, self.scale)
    }
}

fn write_sized(mut bytes: &[u8], size: Option<usize>, out: &mut Vec<u8>) {
    let sign = sign_byte(bytes);
    while bytes.len() > 1 && bytes[0] == sign && sign_byte(&bytes[1..]) == sign {
        bytes = &bytes[1..];
    }
    out.resize(out.len() + size.unwrap_or(0).saturating_sub(bytes.len()), sign);
    out.extend_from_slice(bytes);
}

/// The byte that widens a number without changing it.
fn sign_byte(bytes: &[u8]) -> u8 {
    if bytes.first().is_some_and(|first| *first >= 0x80) { 0xff } else { 0 }
}
