//! JSON numbers, read exactly.

/// A number as its significant digits times a power of ten. Zero has no digits.
#[derive(Clone, Copy)]
pub(crate) struct Number<'a> {
    pub(crate) is_negative: bool,
    /// The digits from before the point, and those from after it.
    digits: [&'a str; 2],
    exponent: i64,
}

impl<'a> Number<'a> {
    /// Reads text that is one JSON number and nothing else.
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        if length(text.as_bytes()) != Some(text.len()) {
            return None;
        }
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let farthest = if exponent.starts_with('-') { i32::MIN } else { i32::MAX };
        let mut exponent = i64::from(exponent.parse().unwrap_or(farthest));

        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let (mut whole, mut fraction) = (whole.trim_start_matches(['-', '0']), fraction.trim_end_matches('0'));
        exponent -= fraction.len() as i64;
        match (whole.is_empty(), fraction.is_empty()) {
            (true, true) => exponent = 0,
            (true, false) => fraction = fraction.trim_start_matches('0'),
            (false, true) => {
                let significant = whole.trim_end_matches('0');
                exponent += (whole.len() - significant.len()) as i64;
                whole = significant;
            }
            (false, false) => {}
        }
        Some(Self { is_negative: text.starts_with('-'), digits: [whole, fraction], exponent })
    }

    /// The number with its point moved so many places to the right.
    pub(crate) fn scaled(self, places: usize) -> Self {
        if self.digits == ["", ""] { self } else { Self { exponent: self.exponent + places as i64, ..self } }
    }

    /// How many digits the number has, if it is whole.
    pub(crate) fn whole_length(&self) -> Option<u64> {
        Some((self.digits[0].len() + self.digits[1].len()) as u64 + u64::try_from(self.exponent).ok()?)
    }

    /// The values of a whole number's digits.
    pub(crate) fn whole_digits(&self) -> impl Iterator<Item = u8> {
        self.significant_digits().chain((0..self.exponent).map(|_| 0))
    }

    /// The number, if it is whole and in range.
    pub(crate) fn to_i128(self) -> Option<i128> {
        self.whole_length()?;
        let sign = if self.is_negative { -1 } else { 1 };
        self.whole_digits()
            .try_fold(0_i128, |value, digit| value.checked_mul(10)?.checked_add(sign * i128::from(digit)))
    }

    fn significant_digits(&self) -> impl Iterator<Item = u8> {
        self.digits[0].bytes().chain(self.digits[1].bytes()).map(|digit| digit - b'0')
    }
}

impl PartialEq for Number<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.is_negative, self.exponent) == (other.is_negative, other.exponent)
            && self.significant_digits().eq(other.significant_digits())
    }
}

/// The length of the JSON number that `text` starts with.
#[inline]
pub(super) fn length(text: &[u8]) -> Option<usize> {
    let after_digits = |start: usize| {
        let count = text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(start + count)
    };
    let mut end = usize::from(text.starts_with(b"-"));
    end = if text.get(end) == Some(&b'0') { end + 1 } else { after_digits(end)? };
    if text.get(end) == Some(&b'.') {
        end = after_digits(end + 1)?;
    }
    if let Some(b'e' | b'E') = text.get(end) {
        let has_sign = matches!(text.get(end + 1), Some(b'+' | b'-'));
        end = after_digits(end + 1 + usize::from(has_sign))?;
    }
    Some(end)
}
