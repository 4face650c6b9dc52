//! Which parts of one value are credentials.

use std::ops::Range;

use crate::config::database::split_login;
use crate::config::secrets::{self, MASK};
use crate::config::{Database, rewrite};

/// A path segment this long is taken for a token, as a webhook's is, unless it reads like words.
const TOKEN_CHARS: usize = 16;
/// What may stand before a secret in an `Authorization` header.
const SCHEMES: [&str; 5] = ["apikey", "basic", "bearer", "splunk", "token"];

/// How much of a value may be a credential.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Whole,
    Url,
}

/// A credential within a value.
pub(super) struct Part {
    pub(super) role: PartRole,
    pub(super) range: Range<usize>,
}

/// What a part is to its value, which stays the same when another part is edited.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum PartRole {
    Whole,
    Login,
    Segment(usize),
    Parameter(String),
}

/// The credentials that are written out in `value`, in order. A secret's name is none.
pub(super) fn find(value: &str, extent: Extent) -> Vec<Part> {
    let references = Vec::from_iter(secrets::references(value));
    // A reference has a colon and braces, which would pass for a URL's own.
    let blanks = references.iter().map(|range| (range.clone(), "_".repeat(range.len())));
    let plain = rewrite::replace_spans(value, blanks.collect());
    let found = if extent == Extent::Url { in_url(&plain) } else { None };
    let mut references = references.into_iter().peekable();
    let mut parts = Vec::new();
    for Part { role, range } in found.unwrap_or_else(|| vec![Part { role: PartRole::Whole, range: 0..value.len() }]) {
        let mut pieces = Vec::new();
        let mut start = range.start;
        while let Some(reference) = references.next_if(|reference| reference.start < range.end) {
            if reference.start >= start {
                pieces.push(start..reference.start);
                start = reference.end.min(range.end);
            }
        }
        pieces.push(start..range.end);
        let has_reference = pieces.len() > 1;
        pieces.retain(|piece| !(piece.is_empty() || has_reference && only_frames_a_secret(&value[piece.clone()])));
        parts.extend(pieces.into_iter().map(|range| Part { role: role.clone(), range }));
    }
    parts
}

/// Whether a setting's value is a URL, and so may have a login.
pub(super) fn is_url(value: &str) -> bool {
    let is_of_scheme = |character: char| character.is_ascii_alphanumeric() || "+:".contains(character);
    value.trim().split_once("://").is_some_and(|(scheme, _)| !scheme.is_empty() && scheme.chars().all(is_of_scheme))
}

fn only_frames_a_secret(text: &str) -> bool {
    let word = text.trim_matches(|character: char| " ,:;=".contains(character));
    word.is_empty() || SCHEMES.iter().any(|scheme| word.eq_ignore_ascii_case(scheme))
}

/// There are none if it cannot be told which part of `url` is which.
fn in_url(url: &str) -> Option<Vec<Part>> {
    let (scheme, rest) = url.trim().split_once("://").filter(|_| is_url(url))?;
    let is_database = scheme.to_lowercase().contains("postgres");
    // In a URL that does not parse, the end of a password may pass for the path.
    let (login, rest) = if is_database {
        Database::parse(url, "".as_ref(), None).ok()?;
        split_login(rest)
    } else {
        reqwest::Url::parse(url.trim()).ok().filter(|_| !rest.starts_with(['/', '\\']))?;
        let authority = rest.split(['/', '?', '#']).next()?;
        authority.rfind('@').map_or((None, rest), |at| (Some(&rest[..at]), &rest[at + 1..]))
    };
    let mut parts = Vec::new();
    let mut add = |role, part: &str| {
        let start = part.as_ptr().addr() - url.as_ptr().addr();
        parts.push(Part { role, range: start..start + part.len() });
    };
    match login.map(|login| login.split_once(':').unwrap_or((login, ""))) {
        // Many APIs take their key as the user.
        Some((user, "")) if !is_database => add(PartRole::Login, user),
        Some((_, password)) if !password.is_empty() => add(PartRole::Login, password),
        _ => {}
    }
    let (address, query) = rest.split_once('?').unwrap_or((rest, &rest[rest.len()..]));
    for (index, segment) in address.split('/').enumerate().skip(1) {
        if !is_database && looks_like_token(segment) {
            add(PartRole::Segment(index), segment);
        }
    }
    for parameter in query.split('&') {
        match parameter.split_once('=') {
            Some((name, _)) if is_database && !name.to_lowercase().ends_with("password") => {}
            Some((_, value)) if !is_database && is_placeholder(value) => {}
            Some((name, value)) => add(PartRole::Parameter(name.into()), value),
            None if looks_like_token(parameter) => add(PartRole::Parameter(String::new()), parameter),
            None => {}
        }
    }
    Some(parts)
}

fn looks_like_token(text: &str) -> bool {
    let is_of_token = |character: char| character.is_ascii_digit() || character.is_ascii_uppercase();
    text.contains(MASK) || (text.len() >= TOKEN_CHARS && text.contains(is_of_token))
}

fn is_placeholder(text: &str) -> bool {
    let word = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    word.is_some_and(|word| word.trim().bytes().all(|byte| byte.is_ascii_alphabetic()))
}
