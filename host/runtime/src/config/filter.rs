//! Choosing topics by name.

use regex_automata::meta::Regex;

use super::pattern::compile;
use super::spelling::quote;
use crate::transform::TopicPattern;
use crate::{Invalid, is_legal_topic};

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
    fn takes_unicode_classes_comments_and_long_lists() {
        let list: Vec<_> = (0..10_000).map(|number| format!(r"(team{number})\.\w+")).collect();
        for pattern in [r"\p{L}{1,249}\d+\.[éa-z]*", r"(?iu)TEAM\w+[^é]+", "(?x) team .* # ours", &list.join("|")] {
            let filter = filter(pattern, None).unwrap();
            assert!(filter.matches("team9999.orders") && !filter.matches("9.team"), "{pattern:.40}");
        }
    }

    #[test]
    fn refuses_bad_and_huge_patterns() {
        for (pattern, cause) in [
            ("(?!dead).*", "`exclude`"),
            ("a)|(b", "unopened group"),
            ("*.clean", "write `.*`"),
            ("((a{100}){100}){1000}", "size limit"),
            (&"a".repeat((256 << 10) + 1), "may have"),
            (&r"\pL".repeat(501), "ASCII"),
            (&format!("(?u){}", r"\w".repeat(501)), "ASCII"),
        ] {
            let error = filter(pattern, None).unwrap_err().0;
            assert!(error.contains(cause), "{error}");
        }
    }
}
