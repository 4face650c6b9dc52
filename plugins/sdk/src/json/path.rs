//! Field paths: how a setting names values within a document.

use std::fmt;
use std::str::FromStr;

use super::{Json, text};

/// Names and indexes between dots, from the top of a document: `user.email` or `items.0.sku`.
///
/// `*` is every item or member. A name in double quotes is a JSON string, and may hold a dot or any other character.
///
/// ```
/// # use spouthost_sdk::json::{Json, Path};
/// let order = Json::parse(br#"{"items": [{"sku.id": 7}, {}, {"sku.id": 9}]}"#)?;
/// let path: Path = r#"items.*."sku.id""#.parse()?;
/// assert_eq!(path.find(order).map(Json::text).collect::<Vec<_>>(), ["7", "9"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    written: String,
    /// The steps as they are written, and then, if they differ, the steps without `$`, brackets and stray spaces.
    /// Both readings are kept, since a field may really be called `$` or `items[0]`.
    readings: Vec<Vec<Step>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// A member of an object. A bare number is also an array's index.
    Name { name: String, index: Option<usize> },
    /// Every item or member, which is written `*`.
    Every,
}

/// Text that is not a [`Path`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadPath {
    written: String,
    reason: &'static str,
}

impl Path {
    /// The values that it leads to, in order. Of several members with one name, it takes the last.
    pub fn find<'a>(&self, document: Json<'a>) -> impl Iterator<Item = Json<'a>> + use<'a> {
        self.ends(document).into_iter().flatten()
    }

    /// Like [`find`](Self::find), but `None` if a value is missing: at the path's end, or in any branch of a `*`.
    pub fn require<'a>(&self, document: Json<'a>) -> Option<Vec<Json<'a>>> {
        self.ends(document).into_iter().collect()
    }

    /// The field names that the path can stand for: its whole text, and its step if it has only one.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let only_steps = self.readings().filter_map(|steps| match steps {
            [Step::Name { name, .. }] if *name != self.written => Some(name.as_str()),
            _ => None,
        });
        [self.written.as_str()].into_iter().chain(only_steps)
    }

    /// Whether it leads to nothing but the members with its [names](Self::names).
    pub fn is_name(&self) -> bool {
        self.readings().all(|steps| matches!(steps, [Step::Name { index: None, .. }]))
    }

    pub(super) fn readings(&self) -> impl Iterator<Item = &[Step]> {
        self.readings.iter().map(Vec::as_slice)
    }

    /// The value at the end of each branch, by the first reading that finds any.
    fn ends<'a>(&self, document: Json<'a>) -> Vec<Option<Json<'a>>> {
        let mut ends = Vec::new();
        for steps in self.readings() {
            ends.clear();
            follow(Some(document), steps, &mut ends);
            if ends.iter().any(Option::is_some) {
                break;
            }
        }
        ends
    }
}

fn follow<'a>(value: Option<Json<'a>>, steps: &[Step], ends: &mut Vec<Option<Json<'a>>>) {
    let (Some(value), [step, rest @ ..]) = (value, steps) else { return ends.push(value) };
    match (step, value.items(), value.fields()) {
        (Step::Every, Some(items), _) => items.for_each(|item| follow(Some(item), rest, ends)),
        (Step::Every, _, Some(fields)) => fields.for_each(|(_, member)| follow(Some(member), rest, ends)),
        (Step::Every, None, None) => ends.push(None),
        (Step::Name { index: Some(index), .. }, Some(mut items), _) => follow(items.nth(*index), rest, ends),
        (Step::Name { name, .. }, ..) => follow(value.get(name), rest, ends),
    }
}

impl Step {
    pub(super) fn matches_member(&self, member: &str) -> bool {
        match self {
            Self::Name { name, .. } => name == member,
            Self::Every => true,
        }
    }

    fn parse(written: &str) -> Result<Self, &'static str> {
        match written.trim() {
            "" => Err("has an empty name"),
            "*" => Ok(Self::Every),
            quoted if quoted.starts_with('"') => {
                let name = Json::parse(quoted.as_bytes()).ok().and_then(Json::as_str);
                Ok(Self::Name { name: name.ok_or("has quotes that are not round a whole name")?.into(), index: None })
            }
            name if name.starts_with(['\'', '‘', '“']) => Err("has other quotes than straight double ones"),
            name if name.starts_with('*') || name.ends_with('*') => Err("has a `*` that is only part of a name"),
            name if name.contains('[') != name.contains(']') => Err("has half a pair of brackets"),
            _ => Ok(Self::Name { name: written.into(), index: written.parse().ok() }),
        }
    }
}

impl FromStr for Path {
    type Err = BadPath;

    fn from_str(written: &str) -> Result<Self, BadPath> {
        let parts = split_outside_quotes(written, b'.');
        let mut normalised: Vec<_> = parts.iter().flat_map(|part| subscripts(part.trim())).collect();
        if let ["$", _, ..] = normalised[..] {
            normalised.remove(0);
        }
        // A dot at either end joins no two names. It is part of one, as in `Tel.`, or jq's way to start a path.
        let has_outer_dot = !normalised.is_empty() && (written.starts_with('.') || written.ends_with('.'));
        let as_written = if has_outer_dot { vec![written] } else { parts };
        let readings = [as_written, normalised].into_iter().map(|parts| parts.into_iter().map(Step::parse).collect());
        let mut readings: Vec<Vec<Step>> =
            readings.collect::<Result<_, _>>().map_err(|reason| BadPath { written: written.into(), reason })?;
        readings.dedup();
        readings.retain(|steps| !steps.is_empty());
        Ok(Self { written: written.into(), readings })
    }
}

/// Reads `items[0]` as `items` and `0`, and `items[]` as `items` and `*`.
fn subscripts(part: &str) -> Vec<&str> {
    if part.starts_with('"') {
        return vec![part];
    }
    let pieces = part.split('[').map(|piece| if piece == "]" { "*" } else { piece.trim_end_matches(']').trim() });
    pieces.filter(|piece| !piece.is_empty()).collect()
}

/// Splits `written` at each `separator` that is not within a quoted name.
pub(crate) fn split_outside_quotes(written: &str, separator: u8) -> Vec<&str> {
    let (mut parts, mut start, mut at, mut starts_name) = (Vec::new(), 0, 0, true);
    while let Some(&byte) = written.as_bytes().get(at) {
        if byte == separator {
            parts.push(&written[start..at]);
            start = at + 1;
        }
        let quoted = (starts_name && byte == b'"').then(|| text::string(written.as_bytes(), at).ok()).flatten();
        at = quoted.map_or(at + 1, |(end, _)| end);
        starts_name = matches!(byte, b'.' | b',') || (starts_name && byte == b' ');
    }
    parts.push(&written[start..]);
    parts
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl fmt::Display for BadPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}; to mean a name just as it is, put it in double quotes", self.written, self.reason)
    }
}

impl std::error::Error for BadPath {}
