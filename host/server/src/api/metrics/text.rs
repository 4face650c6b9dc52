//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};

/// The samples of one scrape, sorted into their families.
#[derive(Default)]
pub(in crate::api) struct Exposition {
    families: BTreeMap<&'static str, (&'static str, String)>,
}

/// A series' labels, as they stand between its braces.
#[derive(Clone, Default)]
pub(super) struct Labels(String);

impl Exposition {
    /// Adds a sample of `spout_{name}`, which is a counter if that ends in `_total` and otherwise a gauge.
    pub(super) fn add(&mut self, name: &'static str, help: &'static str, labels: &Labels, value: impl Display) {
        let (_, samples) = self.families.entry(name).or_insert((help, String::new()));
        let _ = match labels.0.as_str() {
            "" => writeln!(samples, "spout_{name} {value}"),
            labels => writeln!(samples, "spout_{name}{{{labels}}} {value}"),
        };
    }

    /// Like [`add`](Self::add), but a value that is not known has no sample.
    pub(super) fn add_known(
        &mut self,
        name: &'static str,
        help: &'static str,
        labels: &Labels,
        value: Option<impl Display>,
    ) {
        if let Some(value) = value {
            self.add(name, help, labels, value);
        }
    }
}

impl Display for Exposition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.families.iter().try_for_each(|(name, (help, samples))| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            write!(f, "# HELP spout_{name} {help}\n# TYPE spout_{name} {kind}\n{samples}")
        })
    }
}

impl Labels {
    pub(super) fn and(&self, name: &'static str, value: impl Display) -> Self {
        let value = value.to_string().replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let value = value.replace(char::is_control, "\u{fffd}");
        let comma = if self.0.is_empty() { "" } else { "," };
        Self(format!("{}{comma}{name}=\"{value}\"", self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_stays_together_and_a_label_stays_text() {
        let (mut text, labels) = (Exposition::default(), Labels::default().and("a", "x\"} 1\n\\\x1b"));
        text.add("b_total", "B", &labels, 1);
        text.add("a", "A", &labels.and("c", 2), 0.5);
        text.add("b_total", "B", &Labels::default().and("a", "y"), 2);
        let expected = [
            "# HELP spout_a A",
            "# TYPE spout_a gauge",
            r#"spout_a{a="x\"} 1\n\\�",c="2"} 0.5"#,
            "# HELP spout_b_total B",
            "# TYPE spout_b_total counter",
            r#"spout_b_total{a="x\"} 1\n\\�"} 1"#,
            r#"spout_b_total{a="y"} 2"#,
        ];
        assert_eq!(text.to_string().lines().collect::<Vec<_>>(), expected);
    }
}
