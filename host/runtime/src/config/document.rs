//! A TOML file that remembers where each key stands, so that every error has a line.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use super::secrets::{self, Secret, SecretSource};
use super::spelling::{self, quote};
use crate::invalid;
use crate::model::escape_invisible;

/// What `${VAR}` in a string means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Variables {
    /// It means the environment variable of this process.
    #[default]
    Environment,
    /// It is an error, for a file that must not see this process's environment.
    Refused,
    /// It stays as it is written, for text whose variables were filled in elsewhere.
    Literal,
}

/// The places of a file's keys. Keys are paths such as `sink[1].topic`.
#[derive(Default)]
pub(super) struct Document<'a> {
    label: &'a str,
    text: &'a str,
    /// Parents come before their children.
    keys: Vec<KeyPlace>,
    expanded_bytes: usize,
    /// With none, the text can have no secrets.
    secret_source: Option<SecretSource<'a>>,
    /// The secrets that were filled in, by the paths of their keys.
    secrets: Vec<(String, Vec<Secret>)>,
}

/// Where one key and its value stand in the text.
///
/// It holds only the last step of its path, so that a long list does not repeat its name for each item.
struct KeyPlace {
    parent_path_bytes: usize,
    /// The last step, such as `.topic` or `[1]`.
    step: Box<str>,
    name: Range<usize>,
    value: Range<usize>,
}

/// Keeps a deep table of long keys from multiplying the file's size.
const MAX_PATH_BYTES: usize = 512;
/// The most that a file's strings with variables may hold together, once those are filled in.
const MAX_EXPANDED_BYTES: usize = 16 << 20;

impl<'a> Document<'a> {
    pub(super) fn parse<T: DeserializeOwned>(
        label: &'a str,
        text: &'a str,
        variables: Variables,
    ) -> anyhow::Result<(Self, T)> {
        Self::parse_with_secrets(label, text, variables, None)
    }

    pub(super) fn parse_with_secrets<T: DeserializeOwned>(
        label: &'a str,
        text: &'a str,
        variables: Variables,
        secret_source: Option<SecretSource<'a>>,
    ) -> anyhow::Result<(Self, T)> {
        let mut document = Self { label, text, secret_source, ..Self::default() };
        let mut root = DeTable::parse(text).map_err(|error| document.syntax_error(&error))?;
        document.visit_table(&mut String::new(), root.get_mut(), variables)?;
        let value = T::deserialize(toml::de::Deserializer::from(root)).map_err(|error| document.type_error(&error))?;
        Ok((document, value))
    }

    /// The secrets that were filled into the keys of the table at `path`.
    pub(super) fn secrets_in(&self, path: &str) -> Vec<Secret> {
        let is_inside = |key: &str| key.strip_prefix(path).is_some_and(|rest| rest.starts_with('.'));
        self.secrets.iter().filter(|(key, _)| is_inside(key)).flat_map(|(_, secrets)| secrets.clone()).collect()
    }

    /// An error about the key at `path`, on the line of that key or of its nearest parent.
    pub(super) fn error(&self, path: &str, message: impl Display) -> anyhow::Error {
        invalid!("{}", self.describe(path, message))
    }

    pub(super) fn describe(&self, path: &str, message: impl Display) -> String {
        if self.label.is_empty() {
            return message.to_string();
        }
        let holds = |parent: &str| {
            path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let found = self.find_keys(|_, path| holds(path));
        let nearest = found.max_by_key(|(_, path)| path.len());
        self.at(nearest.map(|(key, _)| key.name.start), path, message)
    }

    /// The keys that are wanted, with their paths.
    fn find_keys(&self, is_wanted: impl Fn(&KeyPlace, &str) -> bool) -> impl Iterator<Item = (&KeyPlace, String)> {
        let mut path = String::new();
        self.keys.iter().filter_map(move |key| {
            path.truncate(key.parent_path_bytes);
            path.push_str(&key.step);
            is_wanted(key, &path).then(|| (key, path.clone()))
        })
    }

    fn at(&self, offset: Option<usize>, path: &str, message: impl Display) -> String {
        let line = offset.map(|offset| format!(", line {}", self.line(offset))).unwrap_or_default();
        let names: Vec<_> =
            path.split('.').take(MAX_PATH_BYTES).map(|name| name.split('[').next().unwrap_or(name)).collect();
        let key = if path.is_empty() { String::new() } else { format!("{}: ", quote(&names.join("."))) };
        format!("{}{line}: {key}{message}", self.label)
    }

    fn line(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
    }

    fn visit_table(&mut self, path: &mut String, table: &mut DeTable<'_>, variables: Variables) -> anyhow::Result<()> {
        for (name, value) in table.iter_mut() {
            let step = format!("{}{}", if path.is_empty() { "" } else { "." }, name.get_ref()).into();
            let key = KeyPlace { parent_path_bytes: path.len(), step, name: name.span(), value: value.span() };
            self.visit(path, key, value.get_mut(), variables)?;
        }
        Ok(())
    }

    /// Notes where each key stands, and fills in variables and secrets. `path` is the parent's, before and after.
    fn visit(
        &mut self,
        path: &mut String,
        key: KeyPlace,
        value: &mut DeValue<'_>,
        variables: Variables,
    ) -> anyhow::Result<()> {
        let parent_path_bytes = key.parent_path_bytes;
        path.push_str(&key.step);
        self.keys.push(key);
        if path.len() > MAX_PATH_BYTES {
            return Err(self.error(path, format!("a key may have {MAX_PATH_BYTES} bytes, with its tables' names")));
        }
        match value {
            DeValue::String(text) if text.contains("${") => {
                self.fill_in(path, text, variables).map_err(|why| self.error(path, why))?;
            }
            DeValue::Table(table) => self.visit_table(path, table, variables)?,
            DeValue::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    let step = format!("[{index}]").into();
                    let key = KeyPlace { parent_path_bytes: path.len(), step, name: item.span(), value: item.span() };
                    self.visit(path, key, item.get_mut(), variables)?;
                }
            }
            _ => {}
        }
        path.truncate(parent_path_bytes);
        Ok(())
    }

    fn fill_in(&mut self, path: &str, text: &mut Cow<'_, str>, variables: Variables) -> Result<(), String> {
        let mut has_grown = variables != Variables::Literal;
        if has_grown {
            *text = expand(text, variables, self.secret_source.is_some())?.into();
        }
        if let Some(source) = self.secret_source.filter(|_| secrets::mentions_secret(text)) {
            let (filled, used) = source.fill(path, text)?;
            *text = filled.into();
            if !used.is_empty() {
                has_grown = true;
                self.secrets.push((path.into(), used));
            }
        }
        self.expanded_bytes += if has_grown { text.len() } else { 0 };
        check_expansion(self.expanded_bytes)
    }

    /// The error never shows the line's value, which may be a secret.
    fn syntax_error(&self, error: &toml::de::Error) -> anyhow::Error {
        let offset = error.span().map(|span| span.start);
        let line = offset.and_then(|offset| self.text.lines().nth(self.line(offset) - 1)).unwrap_or_default();
        let key = line.split_once('=').map_or("", |(key, _)| key.trim().trim_matches('"'));
        let key = if key.bytes().all(|byte| byte.is_ascii_lowercase() || b"._".contains(&byte)) { key } else { "" };
        let hint = if line.contains(['\u{201c}', '\u{201d}', '\u{2018}', '\u{2019}']) {
            " (the line has curly quotes: use straight ones)"
        } else if line.contains(|character: char| character.is_whitespace() && !character.is_ascii()) {
            " (the line has a no-break or other special space: use a plain one)"
        } else if error.message().contains("escape") {
            " (a string with backslashes goes in single quotes)"
        } else if error.message().contains("cannot extend") {
            " (put the whole key in quotes)"
        } else {
            ""
        };
        invalid!("{}", self.at(offset, key, format!("{}{hint}", escape_invisible(error.message()))))
    }

    fn type_error(&self, error: &toml::de::Error) -> anyhow::Error {
        let span = error.span();
        let is_there =
            |key: &KeyPlace, _: &str| span.as_ref().is_some_and(|span| key.name == *span || key.value == *span);
        let path = self.find_keys(is_there).next().map(|(_, path)| path).unwrap_or_default();
        invalid!("{}", self.at(span.map(|span| span.start), &path, reword(error.message(), &path)))
    }
}

/// Turns serde's messages into ours: the nearest key for an unknown one, and never a value.
fn reword(message: &str, path: &str) -> String {
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message.into() };
    if let Some(name) = found.strip_prefix("unknown field `") {
        let name = name.trim_end_matches('`');
        let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
        return match super::file::home_of(name) {
            Some(home) if spelling::nearest(name, known.iter().copied()).is_none() => {
                format!("this key belongs {home}")
            }
            _ => format!("unknown key; {}", spelling::suggest(name, &known)),
        };
    }
    match (found.starts_with("invalid "), expected) {
        (false, _) => message.into(),
        (true, "a sequence") if !path.contains('.') => format!("expected tables that each start with [[{path}]]"),
        (true, "a sequence") => "expected a list, such as [\"a\", \"b\"]".into(),
        (true, "a map") => "expected a table".into(),
        (true, "path string") => "expected a path in quotes".into(),
        (true, _) => format!("expected {expected}"),
    }
}

/// Fills in `${NAME}` and `${NAME:-default}`. `$${` is a plain `${`.
///
/// In a text that `has_secrets`, each `${secret:NAME}` stays for [`SecretSource::fill`], and all else is escaped for it.
pub(super) fn expand(mut rest: &str, variables: Variables, has_secrets: bool) -> Result<String, String> {
    let escape = |text: &str| if has_secrets { secrets::escape(text) } else { text.into() };
    // `text` is what has come since the last secret.
    let (mut done, mut text) = (String::new(), String::new());
    while let Some((before, after)) = rest.split_once("${") {
        text.push_str(before);
        if before.ends_with('$') {
            text.push('{');
            rest = after;
            continue;
        }
        let (reference, after) = after.split_once('}').ok_or("a `${` is not closed; write `$${` for a plain `${`")?;
        if !(has_secrets && secrets::starts_with_secret(&rest[before.len()..])) {
            text.push_str(&look_up(reference, variables)?);
        } else if text.ends_with('$') {
            return Err("a secret cannot follow a `$`: make that a part of the secret".into());
        } else {
            done += &format!("{}${{{reference}}}", escape(&std::mem::take(&mut text)));
        }
        check_expansion(done.len() + text.len())?;
        rest = after;
    }
    Ok(done + &escape(&(text + rest)))
}

fn check_expansion(bytes: usize) -> Result<(), String> {
    if bytes > MAX_EXPANDED_BYTES {
        let most = MAX_EXPANDED_BYTES >> 20;
        return Err(format!("variables may fill a file to {most} MiB at most: give large values in `files`"));
    }
    Ok(())
}

fn look_up(reference: &str, variables: Variables) -> Result<String, String> {
    let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
    let name = name.trim();
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err("`${` is not followed by a variable's name; write `$${` for a plain `${`".into());
    }
    if variables == Variables::Refused {
        return Err(format!("this file may not read the environment, so write the value in place of ${{{name}}}"));
    }
    match (std::env::var(name), default) {
        (Ok(value), Some(default)) if value.is_empty() => Ok(default.into()),
        (Ok(value), _) => Ok(value),
        (Err(std::env::VarError::NotPresent), Some(default)) => Ok(default.into()),
        (Err(std::env::VarError::NotPresent), None) => Err(format!("the environment variable {name} is not set")),
        (Err(_), _) => Err(format!("the environment variable {name} is not UTF-8")),
    }
}
