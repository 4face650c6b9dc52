//! Says what is wrong with a program, and where.

use jaq_core::compile::Undefined;
use jaq_core::load::lex::{self, StrPart, Token};
use jaq_core::load::parse;

use super::syntax::{self, Term};
use crate::library;
use crate::variables::VARIABLES;

pub(super) struct Mistake<'s> {
    /// The part of the program that starts at the mistake, or `None` for the program's end.
    place: Option<&'s str>,
    reason: String,
}

impl<'s> Mistake<'s> {
    pub(super) fn of_lexer((expected, rest): &lex::Error<&'s str>) -> Self {
        let (place, reason) = match expected {
            lex::Expect::Delim(opening) if rest.is_empty() => (*opening, format!("this `{opening}` is never closed")),
            lex::Expect::Delim(_) | lex::Expect::Token => match rest.chars().next().unwrap_or_default() {
                '\'' | '“' | '”' | '‘' | '’' => (*rest, "a string needs plain double quotes".into()),
                character => (*rest, format!("`{character}` does not belong here")),
            },
            lex::Expect::Escape => (*rest, "no such escape follows a backslash; for a backslash, write two".into()),
            lex::Expect::Unicode => (*rest, "expected four hexadecimal digits that are a whole character".into()),
            lex::Expect::Ident => (*rest, "expected a name".into()),
            other => (*rest, format!("expected a {}", other.as_str())),
        };
        Self { place: Some(place), reason }
    }

    pub(super) fn of_parser((expected, found): &parse::TError<'_, &'s str>) -> Self {
        let expected = match expected {
            parse::Expect::Just(word) => format!("`{word}`"),
            parse::Expect::Term => "an expression".into(),
            parse::Expect::Nothing => "an operator or the end".into(),
            parse::Expect::ElseOrEnd => "`else` or `end`".into(),
            parse::Expect::CommaOrRBrack => "`,` or `]`".into(),
            parse::Expect::CommaOrRBrace => "`,` or `}`".into(),
            parse::Expect::SemicolonOrRParen => "`;` or `)`".into(),
            parse::Expect::Key | parse::Expect::Ident | parse::Expect::Arg => "a name".into(),
            other => format!("a {}", other.as_str()),
        };
        let place = found.map(|token| token.0);
        let reason = match place {
            Some(token) => format!("expected {expected}, but found `{}`", token.chars().take(20).collect::<String>()),
            None => format!("expected {expected}, but the program ends"),
        };
        Self { place, reason }
    }

    pub(super) fn of_name(name: &'s str, undefined: &Undefined) -> Self {
        let reason = match (undefined, why_absent(name)) {
            (_, Some(why)) => format!("there is no `{name}`, as {why}"),
            (Undefined::Filter(given), _) => match library::arities(name).as_slice() {
                [] => format!("there is no function `{name}`"),
                [0] => format!("`{name}` takes no arguments"),
                [1] => format!("`{name}` takes 1 argument, not {given}"),
                arities => {
                    let arities: Vec<_> = arities.iter().map(usize::to_string).collect();
                    format!("`{name}` takes {} arguments, not {given}; `;` separates them", arities.join(" or "))
                }
            },
            (Undefined::Var, _) => {
                let known: Vec<_> = VARIABLES.iter().map(|variable| variable.name).collect();
                format!("there is no variable `{name}`; a stage has {}", known.join(", "))
            }
            _ => format!("there is no {} `{name}`", undefined.as_str()),
        };
        Self { place: Some(name), reason }
    }

    /// The line, the column and the reason. `code` is the program in which the mistake was found.
    pub(super) fn describe(&self, code: &str) -> String {
        let start = self.place.and_then(|place| place.as_ptr().addr().checked_sub(code.as_ptr().addr()));
        let before = start.and_then(|start| code.get(..start)).unwrap_or(code.trim_end());
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
        format!("line {line}, column {column}: {}", self.reason)
    }
}

/// Why a name that jq has is left out on purpose.
fn why_absent(name: &str) -> Option<&'static str> {
    Some(match name {
        "env" | "$ENV" => "a stage sees no environment; use `settings` and $settings",
        "input" | "inputs" => "a program sees one record at a time",
        "halt" | "halt_error" => "a program cannot stop its pipeline; `error` refuses a record, and `empty` drops it",
        "debug" | "stderr" => "records stay out of the log; try the program with `spout plugin test --jq`",
        _ => return None,
    })
}

pub(super) fn refuse_modules<'s>(tokens: &[Token<&'s str>]) -> Result<(), Mistake<'s>> {
    match tokens.first() {
        Some(Token(word @ ("import" | "include" | "module"), _)) => {
            Err(Mistake { place: Some(word), reason: "there are no modules; put their `def`s in the program".into() })
        }
        _ => Ok(()),
    }
}

/// Compiles each regular expression that is written out, since a bad one would make every record invalid.
pub(super) fn check_patterns<'s>(program: &mut Term<'s>) -> Result<(), Mistake<'s>> {
    let (mut mistakes, mut redefined) = (Vec::new(), Vec::new());
    syntax::visit(program, &mut |term| match term {
        Term::Def(definitions, _) => redefined.extend(definitions.iter().map(|definition| definition.name)),
        Term::Call(name, arguments) => {
            let (pattern, flags) = match (*name, arguments.as_slice()) {
                ("test" | "match" | "capture" | "scan" | "splits", [pattern]) => (pattern, None),
                ("test" | "match" | "capture" | "scan" | "splits" | "split", [pattern, flags]) => {
                    (pattern, Some(flags))
                }
                ("sub" | "gsub", [pattern, _, flags @ ..]) => (pattern, flags.first()),
                _ => return,
            };
            if let (Some(pattern), Some(flags)) = (constant(pattern), flags.map_or(Some(String::new()), constant))
                && let Err(reason) = library::compile_regex(&pattern, &flags)
            {
                mistakes.push((*name, reason));
            }
        }
        _ => {}
    });
    match mistakes.into_iter().find(|(name, _)| !redefined.contains(name)) {
        Some((name, reason)) => Err(Mistake { place: Some(name), reason }),
        None => Ok(()),
    }
}

/// The text of a string that interpolates nothing.
fn constant(term: &Term<'_>) -> Option<String> {
    let Term::Str(None, parts) = term else { return None };
    let text = |part: &StrPart<&str, _>| match part {
        StrPart::Str(text) => Some(text.to_string()),
        StrPart::Char(character) => Some(character.to_string()),
        StrPart::Term(_) => None,
    };
    parts.iter().map(text).collect()
}
