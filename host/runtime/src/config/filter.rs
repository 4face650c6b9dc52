//! Choosing topics by name.

use regex::{Regex, RegexBuilder};

use super::spelling::quote;
use crate::transform::TopicPattern;
use crate::{Invalid, is_legal_topic};

/// A provider may list thousands of names in one pattern.
const MAX_PATTERN_BYTES: usize = 256 << 10;
const MAX_COMPILED_BYTES: usize = 16 << 20;

/// A compiled [`TopicPattern`]. It matches whole names, in linear time, and never Kafka's internal topics.
#[derive(Clone, Debug)]
pub struct TopicFilter {
    pattern: TopicPattern,
    include: Regex,
    exclude: Option<Regex>,
}

impl TopicFilter {
    /// Compiles `pattern`.
    pub fn new(pattern: &TopicPattern) -> Result<Self, Invalid> {
        let include = compile(&pattern.include)?;
        let exclude = pattern.exclude.as_deref().map(compile).transpose()?;
        Ok(Self { pattern: pattern.clone(), include, exclude })
    }

    /// Whether `topic` is included and not excluded.
    pub fn matches(&self, topic: &str) -> bool {
        !is_internal_topic(topic)
            && self.include.is_match(topic)
            && !self.exclude.as_ref().is_some_and(|exclude| exclude.is_match(topic))
    }

    /// What it was made from.
    pub fn pattern(&self) -> &TopicPattern {
        &self.pattern
    }
}

/// Whether Kafka keeps `topic` for its own state.
pub fn is_internal_topic(topic: &str) -> bool {
    matches!(
        topic,
        "__consumer_offsets"
            | "__transaction_state"
            | "__share_group_state"
            | "__cluster_metadata"
            | "__remote_log_metadata"
    )
}

/// Trims a topic's name, and refuses one that a pipeline can neither read nor write.
pub(super) fn topic_name(name: &str) -> Result<String, String> {
    let name = name.trim();
    if !is_legal_topic(name) {
        return Err(illegal_topic(name));
    }
    if is_internal_topic(name) {
        return Err(format!("`{name}` is one of Kafka's internal topics"));
    }
    Ok(name.into())
}

pub(crate) fn illegal_topic(name: &str) -> String {
    format!("{} is not a legal topic name: use 1 to 249 letters, digits, `.`, `_` and `-`", quote(name))
}

pub(super) fn compile(pattern: &str) -> Result<Regex, Invalid> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Invalid(format!("a topic pattern may have {MAX_PATTERN_BYTES} bytes, not {}", pattern.len())));
    }
    let build = |text: &str| RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).build();
    // Alone first, so that `a)|(b` cannot escape the anchors.
    build(pattern)
        .and_then(|_| build(&format!(r"\A(?:{pattern})\z")))
        .map_err(|error| Invalid(format!("bad topic pattern {}: {}", quote(pattern), explain(pattern, &error))))
}

fn explain(pattern: &str, error: &regex::Error) -> String {
    let text = error.to_string();
    let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
    if cause.contains("look-around") {
        "look-ahead and look-behind are not supported; put the names to leave out in `exclude`".into()
    } else if pattern.starts_with('*') {
        "it is a regular expression, so write `.*` for `*`".into()
    } else {
        cause.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(include: &str, exclude: Option<&str>) -> Result<TopicFilter, Invalid> {
        TopicFilter::new(&TopicPattern { include: include.into(), exclude: exclude.map(Into::into) })
    }

    #[test]
    fn matches_whole_names_only() {
        let orders = filter(r"orders|orders-\d+|.*offsets", Some("orders-1")).unwrap();
        let names = ["orders", "orders-1", "orders-12", "orders-dlq", "xorders", "offsets", "__consumer_offsets"];
        let matched: Vec<_> = names.into_iter().filter(|name| orders.matches(name)).collect();
        assert_eq!(matched, ["orders", "orders-12", "offsets"]);
    }

    #[test]
    fn refuses_bad_and_huge_patterns() {
        for (pattern, cause) in [
            ("(?!dead).*", "`exclude`"),
            ("a)|(b", "unopened group"),
            ("*.clean", "write `.*`"),
            ("((a{100}){100}){1000}", "size limit"),
            (&"a".repeat(MAX_PATTERN_BYTES + 1), "may have"),
        ] {
            let error = filter(pattern, None).unwrap_err().0;
            assert!(error.contains(cause), "{error}");
        }
    }
}
