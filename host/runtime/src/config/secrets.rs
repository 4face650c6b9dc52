//! `${secret:NAME}`: where it may stand, and what takes its place.
//!
//! Variables are filled in first, perhaps on another machine. That leaves each `${secret:NAME}`, and writes
//! `$${secret:` wherever those characters are meant as text.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use percent_encoding::utf8_percent_encode;

use super::url_template::RESERVED;
use super::{Database, UrlTemplate, spelling};

/// What stands for a credential that is not shown.
pub const MASK: &str = "********";

const OPENING: &str = "${secret:";
const MAX_SECRET_BYTES: usize = 16 << 10;

const MISPLACED: &str = "a secret may stand only where a credential goes: in the `headers` or `url` of a sink or a \
                         lookup, or in a sink's `password`. Write `$${secret:` for those characters as text";
const MISPLACED_IN_URL: &str = "a secret may stand only in the login, the path or the query of an http URL, or as the \
                                password of a postgres URL; the rest of the URL must be written out, and be valid";

/// A credential that a pipeline names, and whose value its author need not know.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret(Arc<str>);

/// A tenant's secrets, by name.
pub(crate) type Secrets = BTreeMap<String, Secret>;

/// Where a text's secrets come from.
#[derive(Clone, Copy)]
pub(super) enum SecretSource<'a> {
    /// They are filled in later, by a server, so only their places are checked.
    Later,
    /// The variable `SPOUT_SECRET_NAME` has each.
    Environment,
    /// The host file has them.
    Tenant(&'a Secrets),
}

/// A part of a string.
#[derive(Clone, Copy)]
enum Piece<'a> {
    Text(&'a str),
    /// A secret's name, unless its `${` is not closed.
    Secret(Option<&'a str>),
}

/// A kind of key whose value may hold secrets.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Plain,
    Url,
}

impl Secret {
    /// A line end after it is left out, as a file that held it has one.
    pub(super) fn new(text: &str) -> Result<Self, String> {
        let text = text.trim_end_matches(['\r', '\n']);
        if text.trim().is_empty() || text.len() > MAX_SECRET_BYTES || text.contains(char::is_control) {
            return Err(format!("a secret is one line of text, not empty, of up to {} KiB", MAX_SECRET_BYTES >> 10));
        }
        Ok(Self(text.into()))
    }

    /// Masks the secret in what another program has said. If that `is_cut` short, it may end in the secret's start.
    pub(crate) fn hide_in(&self, words: &str, is_cut: bool) -> String {
        let mut words = words.to_owned();
        for form in [self.in_login(), self.after_host(), self.0.trim().to_owned()] {
            words = words.replace(&form, MASK);
            let starts = (1..form.len().min(words.len() + 1)).rev().filter_map(|length| form.get(..length));
            if let Some(start) = starts.filter(|_| is_cut).find(|start| words.ends_with(start)) {
                words.truncate(words.len() - start.len());
            }
        }
        words
    }

    fn in_login(&self) -> String {
        utf8_percent_encode(&self.0, RESERVED).to_string()
    }

    /// The secret of a webhook may be several segments of its path.
    fn after_host(&self) -> String {
        self.in_login().replace("%2F", "/")
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

/// A stored text from before there were secrets, rewritten so that what looks like one is still text.
pub fn escape_secrets(text: &str) -> String {
    text.replace(OPENING, "$${secret:")
}

impl SecretSource<'_> {
    /// The value of the key at `path` with its secrets filled in, and those secrets.
    pub(super) fn fill(self, path: &str, text: &str) -> Result<(String, Vec<Secret>), String> {
        let pieces = pieces(text);
        let place = Place::of(path);
        if pieces.iter().any(|piece| matches!(piece, Piece::Secret(_))) {
            match place {
                None => return Err(MISPLACED.into()),
                Some(Place::Url) if !has_secrets_only_as_credentials(&pieces) => {
                    return Err(MISPLACED_IN_URL.into());
                }
                _ => {}
            }
        }
        let (mut filled, mut used) = (String::new(), Vec::new());
        for piece in pieces {
            match piece {
                Piece::Text(text) => filled += text,
                Piece::Secret(name) => {
                    let secret = self.look_up(name.ok_or("a `${secret:` is not closed")?)?;
                    let is_past_host = || filled.split_once("://").is_some_and(|(_, rest)| rest.contains('/'));
                    filled += &match place {
                        Some(Place::Url) if is_past_host() => secret.after_host(),
                        Some(Place::Url) => secret.in_login(),
                        _ => secret.0.to_string(),
                    };
                    if filled.len() > text.len() + 4 * MAX_SECRET_BYTES {
                        return Err(format!("secrets may add {} KiB to a value at most", MAX_SECRET_BYTES >> 8));
                    }
                    if !used.contains(&secret) {
                        used.push(secret);
                    }
                }
            }
        }
        Ok((filled, used))
    }

    fn look_up(self, name: &str) -> Result<Secret, String> {
        check_name(name)?;
        match self {
            Self::Later => Secret::new(MASK),
            Self::Environment => {
                let variable = format!("SPOUT_SECRET_{}", name.to_uppercase().replace('-', "_"));
                let value = std::env::var(&variable).map_err(|_| {
                    format!(
                        "only a server has secrets: to use this file here, give `{name}` in the variable {variable}"
                    )
                })?;
                Secret::new(&value).map_err(|why| format!("{variable}: {why}"))
            }
            Self::Tenant(secrets) => secrets.get(name).cloned().ok_or_else(|| {
                let near = spelling::nearest(name, secrets.keys().map(String::as_str));
                let hint = near.map(|near| format!(", or did you mean `{near}`?")).unwrap_or_default();
                format!("the tenant has no secret `{name}`: add it to the tenant's `secrets` in the host file{hint}")
            }),
        }
    }
}

impl Place {
    fn of(path: &str) -> Option<Self> {
        let (list, rest) = path.split_once('[')?;
        let key = match (list, rest.split_once("].")?.1) {
            ("sink", "password") => return Some(Self::Plain),
            ("sink", key) => key,
            ("transform", key) => key.strip_prefix("lookup.")?,
            _ => return None,
        };
        if key == "url" { Some(Self::Url) } else { key.starts_with("headers.").then_some(Self::Plain) }
    }
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    if !(1..=64).contains(&name.len()) || name.starts_with('-') || !name.bytes().all(is_legal) {
        return Err("a secret's name is 1 to 64 letters, digits, `_` and `-`, and does not start with `-`".into());
    }
    Ok(())
}

/// Whether `text` starts with `${secret:`. `${secret:-a}` is the variable `secret`, with a default.
pub(super) fn starts_with_secret(text: &str) -> bool {
    text.strip_prefix(OPENING).is_some_and(|rest| !rest.starts_with('-'))
}

/// Whether `text` names a secret, or has the escape for those characters.
pub(super) fn mentions_secret(text: &str) -> bool {
    openings(text).next().is_some()
}

/// Writes `text` so that nothing in it names a secret.
pub(super) fn escape(text: &str) -> String {
    let (mut escaped, mut done) = (String::new(), 0);
    for start in openings(text) {
        escaped.extend([&text[done..start], "$"]);
        done = start;
    }
    escaped + &text[done..]
}

/// Where each `${secret:NAME}` stands.
pub(super) fn references(text: &str) -> impl Iterator<Item = Range<usize>> {
    let starts = openings(text).filter(|&start| !text[..start].ends_with('$'));
    starts.filter_map(|start| {
        let name = text[start + OPENING.len()..].split_inclusive(['}', '$']).next()?.strip_suffix('}')?;
        check_name(name.trim()).ok().map(|()| start..start + OPENING.len() + name.len() + 1)
    })
}

fn openings(text: &str) -> impl Iterator<Item = usize> {
    text.match_indices(OPENING).map(|(start, _)| start).filter(|&start| starts_with_secret(&text[start..]))
}

fn pieces(mut rest: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some(start) = openings(rest).next() {
        let (before, after) = (&rest[..start], &rest[start + OPENING.len()..]);
        if let Some(before) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(before), Piece::Text(OPENING)]);
            rest = after;
        } else {
            let closed = after.split_once('}');
            pieces.extend([Piece::Text(before), Piece::Secret(closed.map(|(name, _)| name.trim()))]);
            rest = closed.map_or("", |(_, after)| after);
        }
    }
    pieces.push(Piece::Text(rest));
    pieces
}

/// Whether the URL leads to the same place whatever its secrets are. Errors and statuses show that place.
fn has_secrets_only_as_credentials(url: &[Piece<'_>]) -> bool {
    let [one, other] = ["a", "b"].map(|stand_in| {
        String::from_iter(url.iter().map(|piece| if let Piece::Text(text) = piece { text } else { stand_in }))
    });
    let origin = |url: &str| {
        UrlTemplate::parse(url, &["topic", "stream", "route", "key", "by"]).ok().map(|it| it.example.origin())
    };
    let database = |url: &str| {
        let mut database = Database::parse(url, "".as_ref(), None).ok()?;
        database.client.password("");
        Some(database)
    };
    origin(&one).is_some_and(|first| origin(&other) == Some(first))
        || database(&one).is_some_and(|first| database(&other) == Some(first))
}
