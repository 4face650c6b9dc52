//! What jaq asks of a value.

use std::rc::Rc;
use std::slice;

use jaq_core::box_iter::{BoxIter, box_once};
use jaq_core::path::Opt;
use jaq_core::val::Range;
use jaq_core::{Exn, ValX};

use super::{Error, Members, Number, Result, Text, Value};

const ITERABLE: &str = "an array or object";

impl jaq_core::ValT for Value {
    fn from_num(text: &str) -> Result {
        Number::parse(text).map(Self::Number).ok_or_else(|| Error::str("the string is not a number"))
    }

    fn from_map<I: IntoIterator<Item = (Self, Self)>>(pairs: I) -> Result {
        let mut members = Members::default();
        for (name, value) in pairs {
            let Self::String(name) = name else { return Err(name.is_not("a member's name")) };
            members.insert(name, value);
        }
        Ok(Self::Object(Rc::new(members)))
    }

    fn key_values(self) -> BoxIter<'static, Result<(Self, Self)>> {
        match self {
            Self::Array(items) => Box::new((0..items.len()).map(move |at| Ok((at.into(), items[at].clone())))),
            Self::Object(members) => {
                Box::new(Rc::unwrap_or_clone(members).into_iter().map(|(name, value)| Ok((Self::String(name), value))))
            }
            _ => box_once(Err(self.is_not(ITERABLE))),
        }
    }

    fn values(self) -> BoxIter<'static, Result> {
        match self {
            Self::Array(items) => Box::new(Rc::unwrap_or_clone(items).into_iter().map(Ok)),
            Self::Object(members) => Box::new((0..members.len()).map(move |at| Ok(members[at].clone()))),
            _ => box_once(Err(self.is_not(ITERABLE))),
        }
    }

    fn index(self, step: &Self) -> Result {
        self.get(step)
    }

    fn range(self, range: Range<&Self>) -> Result {
        self.get(&Self::from(range.start.cloned()..range.end.cloned()))
    }

    fn map_values<'a, I>(self, optional: Opt, update: impl Fn(Self) -> I) -> ValX<'a, Self>
    where
        I: Iterator<Item = ValX<'a, Self>>,
    {
        match self {
            Self::Array(items) => {
                Rc::unwrap_or_clone(items).into_iter().filter_map(|item| update(item).next()).collect()
            }
            Self::Object(members) => {
                let member = |(name, value)| Some(update(value).next()?.map(|value| (name, value)));
                let members = Rc::unwrap_or_clone(members).into_iter().filter_map(member);
                Ok(Self::Object(Rc::new(members.collect::<ValX<'a, _, Self>>()?)))
            }
            _ => optional.fail(self, |value| Exn::from(value.is_not(ITERABLE))),
        }
    }

    fn map_index<'a, I>(mut self, step: &Self, optional: Opt, update: impl Fn(Self) -> I) -> ValX<'a, Self>
    where
        I: Iterator<Item = ValX<'a, Self>>,
    {
        let old = match self.get(step) {
            Ok(old) => old,
            Err(error) => return optional.fail(self, |_| Exn::from(error)),
        };
        match update(old).next() {
            Some(new) => self.set_path(slice::from_ref(step), new?)?,
            None => self.delete_paths(&[slice::from_ref(step)])?,
        }
        Ok(self)
    }

    fn map_range<'a, I>(self, range: Range<&Self>, optional: Opt, update: impl Fn(Self) -> I) -> ValX<'a, Self>
    where
        I: Iterator<Item = ValX<'a, Self>>,
    {
        self.map_index(&Self::from(range.start.cloned()..range.end.cloned()), optional, update)
    }

    fn as_bool(&self) -> bool {
        !matches!(self, Self::Null | Self::Boolean(false))
    }

    /// This cannot fail, so a tombstone stays one, and is refused wherever text is needed.
    fn into_string(self) -> Self {
        self.into_text().map_or(Self::Tombstone, Self::String)
    }
}

impl jaq_std::ValT for Value {
    fn into_seq<S: FromIterator<Self>>(self) -> std::result::Result<S, Self> {
        match self {
            Self::Array(items) => Ok(Rc::unwrap_or_clone(items).into_iter().collect()),
            _ => Err(self),
        }
    }

    fn is_int(&self) -> bool {
        match self {
            Self::Number(Number::Written(text)) => !text.contains(['.', 'e', 'E']),
            _ => matches!(self, Self::Number(Number::Integer(_))),
        }
    }

    fn as_isize(&self) -> Option<isize> {
        let Self::Number(number) = self else { return None };
        number.to_integer()?.try_into().ok()
    }

    fn as_f64(&self) -> Option<f64> {
        self.as_float().ok()
    }

    fn is_utf8_str(&self) -> bool {
        matches!(self, Self::String(_))
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        self.as_text().ok().map(Text::as_bytes)
    }

    fn as_sub_str(&self, part: &[u8]) -> Self {
        Self::string(String::from_utf8_lossy(part))
    }

    fn from_utf8_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self::string(String::from_utf8_lossy(bytes.as_ref()))
    }
}

/// jaq makes a program's strings and its errors with this. For anything from a record, use [`Value::string`].
impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::String(Text::from_program(text))
    }
}

/// A slice, as a step of a path.
impl From<Range<Self>> for Value {
    fn from(range: Range<Self>) -> Self {
        Self::object([("start", range.start.unwrap_or_default()), ("end", range.end.unwrap_or_default())])
    }
}
