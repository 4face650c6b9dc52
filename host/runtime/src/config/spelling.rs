//! Reading words as people type them, and suggesting what they meant.

use crate::model::escape_invisible;

/// More of a user's text than this is cut from messages.
const MAX_QUOTED_CHARS: usize = 80;

/// Finds `word` among `choices`, whatever its case, with `_` or a space for `-`.
pub(super) fn choose<T: Clone>(word: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let plain = word.trim().to_lowercase().replace(['_', ' '], "-");
    match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&plain)) {
        Some((_, choice)) => Ok(choice.clone()),
        None => {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            Err(format!("{} is not allowed here; {}", quote(word), suggest(&plain, &names)))
        }
    }
}

/// Offers the nearest of `known`, or else all of them.
pub(super) fn suggest(word: &str, known: &[&str]) -> String {
    match nearest(word, known.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("use one of `{}`", known.join("`, `")),
    }
}

/// The one of `known` that `word` is a likely misspelling of.
pub(super) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.trim().chars().take(MAX_QUOTED_CHARS).flat_map(char::to_lowercase).collect();
    let scored =
        known.into_iter().map(|name| (strsim::normalized_damerau_levenshtein(&word, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// A user's text, made safe and short enough for a message.
pub(super) fn quote(text: &str) -> String {
    let short: String = text.chars().take(MAX_QUOTED_CHARS).collect();
    format!("`{}{}`", escape_invisible(&short), if short.len() < text.len() { "..." } else { "" })
}
