//! Reads the values that Avro and Protobuf share. `wanted` is the schema's name for the type, for errors.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::{Cursor, Kind, Number};
use crate::error::DataError;

const ANY_PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
const STANDARD_BASE64: GeneralPurpose = GeneralPurpose::new(&STANDARD, ANY_PADDING);
const URL_SAFE_BASE64: GeneralPurpose = GeneralPurpose::new(&URL_SAFE, ANY_PADDING);

impl<'a> Cursor<'a> {
    /// Checks the kind of the next value.
    #[inline]
    pub(crate) fn expect(&mut self, kind: Kind, wanted: impl Display) -> Result<(), DataError> {
        match self.kind()? {
            found if found == kind => Ok(()),
            found => Err(DataError::expected(wanted, found)),
        }
    }

    #[inline]
    pub(crate) fn text(&mut self, wanted: impl Display) -> Result<Cow<'a, str>, DataError> {
        self.expect(Kind::String, wanted)?;
        self.string()
    }

    /// The text of a number, or of a string that may hold one, which is how JavaScript keeps a long exact.
    #[inline]
    pub(crate) fn numeral(&mut self, wanted: impl Display) -> Result<Cow<'a, str>, DataError> {
        if self.kind()? == Kind::Number {
            return self.number().map(Cow::Borrowed);
        }
        let text = self.text(&wanted)?;
        if Number::parse(&text).is_some() { Ok(text) } else { Err(DataError::expected(wanted, Kind::String)) }
    }

    /// A whole number in any notation, such as `5.0` or `1e3`.
    #[inline]
    pub(crate) fn integer<T: FromStr + TryFrom<i128>>(&mut self, wanted: impl Display) -> Result<T, DataError> {
        let text = self.numeral(&wanted)?;
        if let Ok(value) = text.parse() {
            return Ok(value);
        }
        let Some(number) = Number::parse(&text).filter(|number| number.whole_length().is_some()) else {
            return Err(DataError::expected(wanted, "a number with a fraction"));
        };
        number.to_i128().and_then(|value| T::try_from(value).ok()).ok_or_else(|| out_of_range(wanted))
    }

    /// The nearest `f32` or `f64`.
    pub(crate) fn float<T: FromStr + Copy + Into<f64>>(&mut self, wanted: impl Display) -> Result<T, DataError> {
        if self.kind()? == Kind::String {
            let mut ahead = *self;
            if let name @ ("NaN" | "Infinity" | "-Infinity") = &*ahead.string()?
                && let Ok(value) = name.parse()
            {
                *self = ahead;
                return Ok(value);
            }
        }
        let value = self.numeral(&wanted)?.parse::<T>().ok();
        value.filter(|value| (*value).into().is_finite()).ok_or_else(|| out_of_range(wanted))
    }

    /// Appends the bytes of a base64 string, in either alphabet, and gives their number.
    pub(crate) fn base64(&mut self, wanted: impl Display, out: &mut Vec<u8>) -> Result<usize, DataError> {
        let text = self.text(&wanted)?;
        let engine = if text.contains(['-', '_']) { &URL_SAFE_BASE64 } else { &STANDARD_BASE64 };
        let start = out.len();
        engine.decode_vec(&*text, out).map_err(|_| DataError::expected(wanted, "a string that is not base64"))?;
        Ok(out.len() - start)
    }
}

fn out_of_range(wanted: impl Display) -> DataError {
    DataError::expected(wanted, "a number outside its range")
}
