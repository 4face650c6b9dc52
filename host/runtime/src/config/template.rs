//! A Kafka sink's topic, such as `{topic}.clean`.

use std::fmt;
use std::str::FromStr;

use super::spelling;
use crate::{Invalid, is_legal_topic};

/// A topic name in which `{topic}`, `{stream}` and `{route}` are filled in for each tuple.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicTemplate {
    text: String,
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Text(String),
    Topic,
    Stream,
    Route,
}

const PLACEHOLDERS: [(&str, Part); 3] = [("topic", Part::Topic), ("stream", Part::Stream), ("route", Part::Route)];

impl Part {
    pub(super) fn text<'a>(&'a self, topic: &'a str, stream: &'a str, route: &'a str) -> &'a str {
        match self {
            Self::Text(text) => text,
            Self::Topic => topic,
            Self::Stream => stream,
            Self::Route => route,
        }
    }
}

impl TopicTemplate {
    /// The topic, if it is the same for every tuple.
    pub fn fixed(&self) -> Option<&str> {
        matches!(self.parts[..], [Part::Text(_)]).then_some(&self.text)
    }

    /// Whether tuples need a `route` attribute.
    pub fn uses_route(&self) -> bool {
        self.parts.contains(&Part::Route)
    }

    /// Replaces the contents of `name` with one tuple's topic. A route or stream can make that an illegal name.
    pub fn render(&self, name: &mut String, topic: &str, stream: &str, route: &str) {
        name.clear();
        name.extend(self.parts.iter().map(|part| part.text(topic, stream, route)));
    }

    /// Whether some source topic, stream and route give `name`.
    pub fn could_produce(&self, name: &str) -> bool {
        self.could_produce_from(name, |_| true)
    }

    /// Whether some stream and route give `name`, with a source topic that `is_source` accepts.
    pub fn could_produce_from(&self, name: &str, is_source: impl Fn(&str) -> bool) -> bool {
        is_legal_topic(name) && fits(&self.parts, name, &is_source)
    }

    /// Whether a plugin alone picks the whole name, so that it could be any topic.
    pub(super) fn is_open(&self) -> bool {
        self.parts.iter().all(|part| matches!(part, Part::Stream | Part::Route))
    }

    pub(super) fn placeholders(&self) -> usize {
        self.parts.iter().filter(|part| !matches!(part, Part::Text(_))).count()
    }

    /// Whether it is always the source topic.
    pub(super) fn is_source(&self) -> bool {
        self.parts == [Part::Topic]
    }
}

/// Whether `parts` can give `name`, with a source topic that `is_source` accepts.
fn fits(parts: &[Part], name: &str, is_source: &dyn Fn(&str) -> bool) -> bool {
    match parts {
        [Part::Text(text), rest @ ..] => name.strip_prefix(text).is_some_and(|name| fits(rest, name, is_source)),
        [rest @ .., Part::Text(text)] => name.strip_suffix(text).is_some_and(|name| fits(rest, name, is_source)),
        [Part::Topic] => !name.is_empty() && is_source(name),
        _ => fits_any_split(parts, name, is_source),
    }
}

fn fits_any_split(parts: &[Part], name: &str, is_source: &dyn Fn(&str) -> bool) -> bool {
    let Some(topic) = parts.iter().position(|part| *part == Part::Topic) else { return fits_loosely(parts, name) };
    let ends: Vec<_> = (1..=name.len()).filter(|&end| fits_loosely(&parts[topic + 1..], &name[end..])).collect();
    let mut starts = (0..name.len()).filter(|&start| fits_loosely(&parts[..topic], &name[..start]));
    !ends.is_empty() && starts.any(|start| ends.iter().any(|&end| start < end && is_source(&name[start..end])))
}

/// Whether `parts`, which have two placeholders at most, give `name` if those stand for any text that is not empty.
fn fits_loosely(parts: &[Part], name: &str) -> bool {
    match parts {
        [] => name.is_empty(),
        [Part::Text(text), rest @ ..] => name.strip_prefix(text).is_some_and(|name| fits_loosely(rest, name)),
        [rest @ .., Part::Text(text)] => name.strip_suffix(text).is_some_and(|name| fits_loosely(rest, name)),
        [_, Part::Text(text), _] => name.len() > 2 && name[1..name.len() - 1].contains(text),
        placeholders => name.len() >= placeholders.len(),
    }
}

impl FromStr for TopicTemplate {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let template = Self { text: text.into(), parts: split(text).map_err(Invalid)? };
        let mut shortest = String::new();
        template.render(&mut shortest, "t", "s", "r");
        if !is_legal_topic(&shortest) {
            return Err(Invalid(super::filter::illegal_topic(text)));
        }
        Ok(template)
    }
}

pub(super) fn split(mut rest: &str) -> Result<Vec<Part>, String> {
    let mut parts = Vec::new();
    while let Some((text, after)) = rest.split_once('{') {
        let (name, after) = after.split_once('}').ok_or("a `{` is not closed")?;
        let part = spelling::choose(name, &PLACEHOLDERS).map_err(|why| format!("unknown placeholder: {why}"))?;
        if parts.contains(&part) {
            return Err(format!("`{{{}}}` may appear only once", name.trim()));
        }
        if !text.is_empty() {
            parts.push(Part::Text(text.into()));
        }
        parts.push(part);
        rest = after;
    }
    if !rest.is_empty() {
        parts.push(Part::Text(rest.into()));
    }
    Ok(parts)
}

impl fmt::Display for TopicTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(text: &str) -> TopicTemplate {
        text.parse().unwrap()
    }

    #[test]
    fn renders_into_a_used_string() {
        let mut name = String::from("left over");
        template("{topic}.{stream}-{route}").render(&mut name, "orders", "big", "eu");
        assert_eq!(name, "orders.big-eu");
        assert_eq!(template("out").fixed(), Some("out"));
        assert_eq!(template("out.{stream}").fixed(), None);
    }

    #[test]
    fn knows_its_own_output() {
        let clean = template("{topic}.clean");
        assert!(clean.could_produce("orders.clean") && clean.could_produce("a.clean.clean"));
        assert!(!clean.could_produce("orders") && !clean.could_produce(".clean") && !clean.could_produce("é.clean"));
        let routed = template("{topic}.{route}");
        assert!(routed.could_produce_from("acme.orders.eu", |source| source == "acme.orders"));
        assert!(!routed.could_produce_from("acme.orders", |source| source == "acme.orders"));
        let around = template("{stream}-{route}.{topic}");
        assert!(around.could_produce_from("a-b.c.d", |source| source == "c.d") && !around.could_produce("-b.c"));
        assert!(template("{stream}{route}").could_produce("ab") && !template("{stream}{route}").could_produce("a"));
    }

    #[test]
    fn refuses_what_can_never_be_a_topic() {
        for (text, cause) in [
            ("{topc}.x", "did you mean `topic`"),
            ("{topic", "not closed"),
            ("{route}{route}", "only once"),
            ("a b{topic}", "legal topic"),
            ("topic}", "legal topic"),
            ("", "legal topic"),
        ] {
            let error = text.parse::<TopicTemplate>().unwrap_err().0;
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
