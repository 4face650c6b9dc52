//! Targets, each a bound on a ratio within one run.

use std::fmt;

use super::figures::number;

/// What is measured, what it is compared with, the bound on their ratio, and the ratio if both have run.
type Target<'a> = (&'a str, &'a str, Bound, Option<f64>);

#[derive(Clone, Copy)]
pub(crate) enum Bound {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

/// The targets that have a ratio, each marked as met or missed.
pub(crate) fn table<'a>(targets: impl IntoIterator<Item = Target<'a>>) -> String {
    let mut lines = vec!["| Spout's | Against | Target | Ratio | |\n|---|---|---|--:|---|".to_owned()];
    for (measure, against, bound, ratio) in targets {
        let Some(ratio) = ratio else { continue };
        let verdict = if bound.allows(ratio) { "met" } else { "**missed**" };
        lines.push(format!("| {measure} | {against} | {bound} | {} | {verdict} |", number(ratio)));
    }
    lines.join("\n")
}

impl Bound {
    fn allows(self, ratio: f64) -> bool {
        match self {
            Self::AtLeast(bound) => ratio >= bound,
            Self::AtMost(bound) => ratio <= bound,
            Self::Under(bound) => ratio < bound,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(bound) => write!(f, "at least {bound}"),
            Self::AtMost(bound) => write!(f, "at most {bound}"),
            Self::Under(bound) => write!(f, "under {bound}"),
        }
    }
}
