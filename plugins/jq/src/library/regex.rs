//! Regular expressions.

use std::cell::RefCell;
use std::rc::Rc;

use jaq_core::native::Fun;
use regex_lite::{Captures, Match, Regex, RegexBuilder};

use super::{Data, function};
use crate::value::{Error, Result, Text, Value};

/// A program that builds its patterns from records must not fill the memory with them.
const MAX_CACHED: usize = 64;

thread_local! {
    static CACHE: RefCell<Vec<Rc<Search>>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn all() -> Vec<Fun<Data>> {
    vec![
        function!("test", |text, pattern, flags| {
            Ok(Search::cached(&pattern, &flags)?.regex.is_match(text.as_text()?).into())
        }),
        function!("_matches", |text, pattern, flags| Ok(Search::cached(&pattern, &flags)?.matches(text.as_text()?))),
        function!("_pieces", |text, pattern, flags| Ok(Search::cached(&pattern, &flags)?.pieces(text.as_text()?))),
    ]
}

/// Compiles a pattern with jq's flags. An error quotes neither, as they may come from a record.
pub(crate) fn compile(pattern: &str, flags: &str) -> std::result::Result<Regex, String> {
    if !flags.chars().all(|flag| "gimnpsx".contains(flag)) {
        return Err("a regular expression's flags are g, i, m, n, p, s and x".into());
    }
    RegexBuilder::new(pattern)
        .case_insensitive(flags.contains('i'))
        .ignore_whitespace(flags.contains('x'))
        .dot_matches_new_line(flags.contains(['m', 'p']))
        .build()
        .map_err(|error| format!("bad regular expression: {error}"))
}

struct Search {
    flags: String,
    regex: Regex,
}

impl Search {
    fn cached(pattern: &Value, flags: &Value) -> Result<Rc<Self>> {
        let pattern: &str = pattern.as_text()?;
        let flags: &str = if matches!(flags, Value::Null) { "" } else { flags.as_text()? };
        CACHE.with_borrow_mut(|cache| {
            if let Some(search) = cache.iter().find(|search| search.regex.as_str() == pattern && search.flags == flags)
            {
                return Ok(search.clone());
            }
            let search = Rc::new(Self { flags: flags.into(), regex: compile(pattern, flags).map_err(Error::str)? });
            cache.truncate(MAX_CACHED - 1);
            cache.push(search.clone());
            Ok(search)
        })
    }

    /// Unlike `captures_iter`, and like jq, this finds an empty match right after another match.
    fn find<'t>(&self, text: &'t str) -> Vec<(Match<'t>, Captures<'t>)> {
        let (mut found, mut at) = (Vec::new(), 0);
        while at <= text.len()
            && let Some(groups) = self.regex.captures_at(text, at)
        {
            let whole = groups.get(0).expect("the first group is the match");
            at = whole.end();
            if whole.is_empty() {
                at += text[at..].chars().next().map_or(1, char::len_utf8);
                if self.flags.contains('n') {
                    continue;
                }
            }
            found.push((whole, groups));
            if !self.flags.contains('g') {
                break;
            }
        }
        found
    }

    /// An array of what `match` gives. Its offsets and lengths count characters.
    fn matches(&self, text: &Text) -> Value {
        let (mut byte, mut offset) = (0, 0);
        let describe_match = |(whole, groups): (Match<'_>, Captures<'_>)| {
            offset += text[byte..whole.start()].chars().count();
            byte = whole.start();
            let describe = |part: Match<'_>, last| {
                let start = offset + text[byte..part.start()].chars().count();
                let length = part.as_str().chars().count();
                Value::object([("offset", start.into()), ("length", length.into()), ("string", cut(text, part)), last])
            };
            let group = |(part, name): (Option<Match<'_>>, Option<&str>)| {
                let name = ("name", name.map_or(Value::Null, Value::string));
                match part {
                    Some(part) => describe(part, name),
                    None => Value::object([
                        ("offset", Value::from(-1_i64)),
                        ("string", Value::Null),
                        ("length", Value::from(0_i64)),
                        name,
                    ]),
                }
            };
            describe(whole, ("captures", groups.iter().zip(self.regex.capture_names()).skip(1).map(group).collect()))
        };
        self.find(text).into_iter().map(describe_match).collect()
    }

    /// An array of the text between the matches, with an object of named groups in place of each match.
    fn pieces(&self, text: &Text) -> Value {
        let (mut pieces, mut at) = (Vec::new(), 0);
        for (whole, groups) in self.find(text) {
            let group = |name| (name, groups.name(name).map_or(Value::Null, |part| cut(text, part)));
            pieces.push(Value::String(text.slice(at..whole.start())));
            pieces.push(Value::object(self.regex.capture_names().flatten().map(group)));
            at = whole.end();
        }
        pieces.push(Value::String(text.slice(at..text.len())));
        Value::from_iter(pieces)
    }
}

fn cut(text: &Text, part: Match<'_>) -> Value {
    Value::String(text.slice(part.range()))
}
