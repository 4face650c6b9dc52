//! Reads JSON text one token at a time.

use std::borrow::Cow;
use std::fmt;

use super::{number, plain_length, without_bom};
use crate::error::{DataError, deeper};

/// A place in JSON text. A copy of it can go back there.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    text: &'a str,
    position: usize,
}

/// What a JSON value is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(json: &'a [u8]) -> Result<Self, DataError> {
        let text = str::from_utf8(json).map_err(|error| malformed(error.valid_up_to(), "UTF-8"))?;
        Ok(Self { text, position: text.len() - without_bom(text).len() })
    }

    pub(crate) fn position(&self) -> usize {
        self.position
    }

    /// The kind of the next value. Each method that reads a value expects this to have been called.
    #[inline]
    pub(crate) fn kind(&mut self) -> Result<Kind, DataError> {
        Ok(match self.peek() {
            Some(b'"') => Kind::String,
            Some(b'-' | b'0'..=b'9') => Kind::Number,
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'n') if self.rest().starts_with(b"null") => Kind::Null,
            Some(b't') if self.rest().starts_with(b"true") => Kind::Boolean,
            Some(b'f') if self.rest().starts_with(b"false") => Kind::Boolean,
            _ => return Err(malformed(self.position, "a value")),
        })
    }

    #[inline]
    pub(crate) fn null(&mut self) {
        self.position += "null".len();
    }

    #[inline]
    pub(crate) fn boolean(&mut self) -> bool {
        let value = self.rest().starts_with(b"t");
        self.position += if value { "true".len() } else { "false".len() };
        value
    }

    /// The text of a number.
    #[inline]
    pub(crate) fn number(&mut self) -> Result<&'a str, DataError> {
        let length = number::length(self.rest()).ok_or_else(|| malformed(self.position, "a number"))?;
        Ok(self.take(length))
    }

    #[inline]
    pub(crate) fn string(&mut self) -> Result<Cow<'a, str>, DataError> {
        self.position += 1;
        let plain = self.take(plain_length(self.rest()));
        if self.eat(b"\"") { Ok(Cow::Borrowed(plain)) } else { self.escaped_string(plain).map(Cow::Owned) }
    }

    /// Steps to an array's item with this index, or past the array's end.
    #[inline]
    pub(crate) fn has_item(&mut self, index: usize) -> Result<bool, DataError> {
        self.has_next(index, b']', "a comma or the array's end")
    }

    /// Steps to the name of an object's member with this index, or past the object's end.
    #[inline]
    pub(crate) fn has_member(&mut self, index: usize) -> Result<bool, DataError> {
        self.has_next(index, b'}', "a comma or the object's end")
    }

    /// Reads a member's name, and steps to its value.
    #[inline]
    pub(crate) fn name(&mut self) -> Result<Cow<'a, str>, DataError> {
        if self.peek() != Some(b'"') {
            return Err(malformed(self.position, "a member's name"));
        }
        let name = self.string()?;
        self.peek();
        if self.eat(b":") { Ok(name) } else { Err(malformed(self.position, "a colon")) }
    }

    /// Steps past these whole tokens, if they come next.
    #[inline]
    pub(crate) fn eat(&mut self, tokens: &[u8]) -> bool {
        let is_next = self.rest().starts_with(tokens);
        if is_next {
            self.position += tokens.len();
        }
        is_next
    }

    /// Steps past a value that is inside `depth` arrays and objects, and checks its syntax.
    pub(crate) fn skip(&mut self, depth: usize) -> Result<(), DataError> {
        match self.kind()? {
            Kind::Null => self.null(),
            Kind::Boolean => _ = self.boolean(),
            Kind::Number => _ = self.number()?,
            Kind::String => _ = self.string()?,
            Kind::Array => {
                let (depth, mut index) = (deeper(depth)?, 0);
                while self.has_item(index)? {
                    self.skip(depth)?;
                    index += 1;
                }
            }
            Kind::Object => {
                let (depth, mut index) = (deeper(depth)?, 0);
                while self.has_member(index)? {
                    self.name()?;
                    self.skip(depth)?;
                    index += 1;
                }
            }
        }
        Ok(())
    }

    /// Checks that only white space is left.
    pub(crate) fn end(&mut self) -> Result<(), DataError> {
        match self.peek() {
            None => Ok(()),
            Some(_) => Err(malformed(self.position, "the end, after one value")),
        }
    }

    #[inline]
    fn has_next(&mut self, index: usize, closer: u8, expected: &str) -> Result<bool, DataError> {
        if index == 0 {
            self.position += 1;
        }
        match self.peek() {
            Some(byte) if byte == closer => {
                self.position += 1;
                Ok(false)
            }
            _ if index == 0 || self.eat(b",") => Ok(true),
            _ => Err(malformed(self.position, expected)),
        }
    }

    fn escaped_string(&mut self, start: &str) -> Result<String, DataError> {
        let mut string = start.to_owned();
        while !self.eat(b"\"") {
            let position = self.position;
            string.push(self.escape().ok_or_else(|| malformed(position, "a valid escape or the string's end"))?);
            string.push_str(self.take(plain_length(self.rest())));
        }
        Ok(string)
    }

    fn escape(&mut self) -> Option<char> {
        let character = match self.rest() {
            [b'\\', byte @ (b'"' | b'\\' | b'/'), ..] => char::from(*byte),
            [b'\\', b'b', ..] => '\u{8}',
            [b'\\', b'f', ..] => '\u{c}',
            [b'\\', b'n', ..] => '\n',
            [b'\\', b'r', ..] => '\r',
            [b'\\', b't', ..] => '\t',
            _ => {
                let first = self.code_unit()?;
                return char::from_u32(first.into())
                    .or_else(|| char::decode_utf16([first, self.code_unit()?]).next()?.ok());
            }
        };
        self.position += 2;
        Some(character)
    }

    fn code_unit(&mut self) -> Option<u16> {
        let digits = self.rest().strip_prefix(b"\\u")?.get(..4)?;
        let unit = digits.iter().try_fold(0, |unit, digit| Some(unit * 16 + char::from(*digit).to_digit(16)?))?;
        self.position += 6;
        u16::try_from(unit).ok()
    }

    /// Steps past white space, and gives the byte after it.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.position) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.position += 1,
                byte => return byte.copied(),
            }
        }
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.position..]
    }

    #[inline]
    fn take(&mut self, length: usize) -> &'a str {
        self.position += length;
        &self.text[self.position - length..self.position]
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Boolean => "a boolean",
            Self::Number => "a number",
            Self::String => "a string",
            Self::Array => "an array",
            Self::Object => "an object",
        })
    }
}

#[cold]
fn malformed(position: usize, expected: &str) -> DataError {
    DataError::conclusive(format!("malformed JSON at byte {position}: expected {expected}"))
}
