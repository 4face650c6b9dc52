//! Looks into a document without copying it.

use std::borrow::Cow;

use super::{Malformed, Path, scan, start, text, validate};

/// A JSON value, borrowed from a document that has been checked. Each look-up scans it again.
///
/// ```
/// # use spouthost_sdk::json::{Json, Malformed};
/// let order = Json::parse(br#"{"user": {"name": "Ada"}, "items": [{"price": 2.50}]}"#)?;
/// assert_eq!(order.at("user.name").and_then(Json::as_str).as_deref(), Some("Ada"));
/// assert_eq!(order.at("items.0.price").map(Json::text), Some("2.50"));
/// # Ok::<(), Malformed>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    /// Checks that `bytes` are one document.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        validate(bytes)?;
        let text = str::from_utf8(bytes).map_err(|error| Malformed::new(bytes, error.valid_up_to()))?;
        Ok(Self(text[start(bytes)..].trim_matches(|c| u8::try_from(c).is_ok_and(scan::is_padding))))
    }

    /// The value as it is written.
    pub fn text(self) -> &'a str {
        self.0
    }

    /// The field called `name`, if this is an object that has one. Of several with that name, it takes the last.
    pub fn get(self, name: &str) -> Option<Self> {
        self.fields()?.filter(|(found, _)| found == name).last().map(|(_, value)| value)
    }

    /// The first value that a [`Path`] leads to, such as `items.0.price`. A path from a setting is better parsed once,
    /// as that reports its mistakes.
    pub fn at(self, path: &str) -> Option<Self> {
        let step = |value: Self, name: &str| value.get(name).or_else(|| value.items()?.nth(name.parse().ok()?));
        // Most paths are only names and dots, and need no allocation.
        let found = path.split('.').try_fold(self, step);
        if found.is_some() || !path.contains(['*', '"', '[', '$', ' ']) {
            return found;
        }
        path.parse::<Path>().ok()?.find(self).next()
    }

    /// Its names and values, if it is an object.
    pub fn fields(self) -> Option<impl Iterator<Item = (Cow<'a, str>, Self)>> {
        let mut parts = self.parts('{')?;
        Some(std::iter::from_fn(move || Some((parts.next()?.as_str()?, parts.next()?))))
    }

    /// Its items, if it is an array.
    pub fn items(self) -> Option<impl Iterator<Item = Self>> {
        self.parts('[')
    }

    /// Its content, if it is a string.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let written = self.0.strip_prefix('"')?.strip_suffix('"')?;
        Some(if written.contains('\\') { text::unescape(written.as_bytes()).into() } else { written.into() })
    }

    /// Its content, if it is a string that holds a JSON document with fields, as a value that was encoded twice is.
    ///
    /// It is an error for the content to start as an object does, and not be JSON.
    pub fn embedded(self) -> Result<Option<Cow<'a, str>>, Malformed> {
        let Some(content) = self.as_str().filter(|content| content.contains('"')) else { return Ok(None) };
        let inside = content.trim_start_matches(['\u{feff}', '[', ' ', '\t', '\n', '\r']).strip_prefix('{');
        match validate(content.as_bytes()) {
            Ok(()) => Ok(Some(content)),
            Err(error) if inside.is_some_and(|inside| inside.trim_start().starts_with('"')) => Err(error.in_string()),
            Err(_) => Ok(None),
        }
    }

    /// A string's content, or any other value as it is written, for comparing with a setting.
    pub fn unquoted(self) -> Cow<'a, str> {
        self.as_str().unwrap_or(self.0.into())
    }

    /// The nearest float, if it is a number.
    pub fn as_f64(self) -> Option<f64> {
        self.0.parse().ok()
    }

    /// Whether it is `null`.
    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    /// The values between the brackets. An object's names count as values.
    fn parts(self, opening: char) -> Option<impl Iterator<Item = Self>> {
        let mut rest = self.0.strip_prefix(opening)?;
        Some(std::iter::from_fn(move || {
            rest = rest.trim_start_matches([' ', '\t', '\n', '\r', ',', ':']);
            let part;
            (part, rest) = rest.split_at_checked(scan::skip_value(rest.as_bytes(), 0).ok()?)?;
            Some(Self(part))
        }))
    }
}
