//! Medians, and how numbers are written.

/// One figure of several runs.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    pub(crate) least: f64,
    pub(crate) median: f64,
    pub(crate) most: f64,
}

impl Spread {
    /// Returns `None` if no run gave the figure.
    pub(crate) fn of<T>(runs: &[T], figure: impl Fn(&T) -> f64) -> Option<Spread> {
        let mut sorted: Vec<f64> = runs.iter().map(figure).filter(|figure| figure.is_finite()).collect();
        sorted.sort_by(f64::total_cmp);
        let (least, most) = (*sorted.first()?, *sorted.last()?);
        Some(Spread { least, median: sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]), most })
    }
}

/// A table's cell: the median, and the least and the most if they differ.
pub(crate) fn cell(spread: Option<Spread>) -> String {
    match spread.map(|spread| [spread.median, spread.least, spread.most].map(number)) {
        None => "–".into(),
        Some([median, least, most]) if least == most => median,
        Some([median, least, most]) => format!("{median} ({least} to {most})"),
    }
}

/// Writes a figure with three significant digits at most, as no run is more exact than that.
pub(crate) fn number(figure: f64) -> String {
    match figure {
        f64::INFINITY => "∞".into(),
        ..9.995 => format!("{figure:.2}"),
        9.995..99.95 => format!("{figure:.1}"),
        _ => {
            let unit = 10_f64.powi((figure.log10() as i32 - 2).max(0));
            count(((figure / unit).round() * unit) as u64)
        }
    }
}

/// Writes a whole number with commas between its thousands.
pub(crate) fn count(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", self::count(count / 1000), count % 1000) }
}
