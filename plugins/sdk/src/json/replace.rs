//! Replaces values within a document, and keeps all its other bytes.

use std::borrow::Cow;

use super::path::Step;
use super::{Json, Malformed, Path, quote, scan};

/// Checks `json`, and replaces the values of some of its fields, at any depth. All other bytes stay as they are.
///
/// `replacement` is given each field's name, with its escapes decoded, and may return the JSON to put in place of the
/// whole value. The result is in `scratch`, which is worth keeping between calls, or is `json` if nothing changed.
///
/// ```
/// # use spouthost_sdk::json;
/// let mut scratch = Vec::new();
/// let order = br#"{"id": 7, "user": {"email": "a@b.c"}}"#;
/// let masked = json::replace_fields(order, &mut scratch, |name| (name == b"email").then_some("null"))?;
/// assert_eq!(masked, br#"{"id": 7, "user": {"email": null}}"#);
/// # Ok::<(), json::Malformed>(())
/// ```
pub fn replace_fields<'a, 'r>(
    json: &'a [u8],
    scratch: &'a mut Vec<u8>,
    mut replacement: impl FnMut(&[u8]) -> Option<&'r str>,
) -> Result<&'a [u8], Malformed> {
    scratch.clear();
    let mut copied = 0;
    let end = scan::value(json, super::start(json), |name, start| {
        let Some(replacement) = replacement(name) else { return Ok(None) };
        scratch.extend_from_slice(&json[copied..start]);
        scratch.extend_from_slice(replacement.as_bytes());
        copied = scan::skip_value(json, start)?;
        Ok(Some(copied))
    });
    end.and_then(|end| scan::finish(json, end)).map_err(|stop| Malformed::new(json, stop.at))?;
    if copied == 0 {
        return Ok(json);
    }
    scratch.extend_from_slice(&json[copied..]);
    Ok(scratch)
}

/// Checks `json`, and puts the JSON `replacement` in place of every value that one of `paths` leads to.
///
/// It is meant for masking, so it reaches further than [`Path::find`]. A path takes every member of a name that is
/// repeated. It goes on into a string that [holds JSON](Json::embedded), into the `payload` of Kafka Connect's schema
/// envelope, and into each object of an array for which it has no index.
///
/// ```
/// # use spouthost_sdk::json;
/// let order = br#"{"sku": 1, "items": [{"sku": 2}, {"sku": 3}]}"#;
/// let masked = json::replace_paths(order, &["items.*.sku".parse()?], "0")?;
/// assert_eq!(*masked, *br#"{"sku": 1, "items": [{"sku": 0}, {"sku": 0}]}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn replace_paths<'a>(json: &'a [u8], paths: &[Path], replacement: &str) -> Result<Cow<'a, [u8]>, Malformed> {
    let paths: Vec<_> = paths.iter().flat_map(Path::readings).collect();
    Ok(replace(json, &paths, replacement)?.map_or(json.into(), Cow::Owned))
}

/// Returns the edited document, or `None` if the paths lead to nothing.
fn replace(json: &[u8], paths: &[&[Step]], replacement: &str) -> Result<Option<Vec<u8>>, Malformed> {
    let mut edits = Vec::new();
    find_edits(Json::parse(json)?, paths, replacement, &mut edits)?;
    if edits.is_empty() {
        return Ok(None);
    }
    let (mut edited, mut copied) = (Vec::with_capacity(json.len()), 0);
    for (old, new) in edits {
        let start = old.text().as_ptr().addr() - json.as_ptr().addr();
        edited.extend_from_slice(&json[copied..start]);
        edited.extend_from_slice(new.as_bytes());
        copied = start + old.text().len();
    }
    edited.extend_from_slice(&json[copied..]);
    Ok(Some(edited))
}

/// Adds each value to replace, with its new text, in the document's order. `paths` start at `value`.
fn find_edits<'a, 'r>(
    value: Json<'a>,
    paths: &[&[Step]],
    replacement: &'r str,
    edits: &mut Vec<(Json<'a>, Cow<'r, str>)>,
) -> Result<(), Malformed> {
    if paths.is_empty() {
        return Ok(());
    }
    if paths.iter().any(|path| path.is_empty()) {
        edits.push((value, replacement.into()));
        return Ok(());
    }
    for (name, member) in value.fields().into_iter().flatten() {
        let mut remaining: Vec<_> =
            paths.iter().filter(|path| path[0].matches_member(&name)).map(|path| &path[1..]).collect();
        if name == "payload" && value.get("schema").is_some() {
            remaining.extend(paths);
        }
        find_edits(member, &remaining, replacement, edits)?;
    }
    for (index, item) in value.items().into_iter().flatten().enumerate() {
        let remaining = paths.iter().filter_map(|&path| match path[0] {
            Step::Every => Some(&path[1..]),
            Step::Name { index: Some(wanted), .. } => (wanted == index).then_some(&path[1..]),
            Step::Name { index: None, .. } => item.fields().map(|_| path),
        });
        find_edits(item, &remaining.collect::<Vec<_>>(), replacement, edits)?;
    }
    if let Some(inner) = value.embedded()?
        && let Some(edited) = replace(inner.as_bytes(), paths, replacement)?
    {
        edits.push((value, quote(&String::from_utf8_lossy(&edited)).into()));
    }
    Ok(())
}
