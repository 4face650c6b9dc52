//! Interleaved rounds, so that a slow minute of the machine falls on all that are compared.

use super::figures::Spread;

/// The runs of each entry. An entry is one of the things that are compared, such as a contender or a case.
pub(crate) struct Results<E, T>(Vec<(E, Vec<T>)>);

impl<E: Copy + PartialEq, T> Results<E, T> {
    pub(crate) fn new(entries: &[E]) -> Self {
        Self(entries.iter().map(|entry| (*entry, Vec::new())).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = E> {
        self.0.iter().map(|(entry, _)| *entry)
    }

    /// The order of all runs. Each round starts with the next entry.
    pub(crate) fn turns(&self, rounds: u16) -> Vec<E> {
        let round = |round| self.0.iter().cycle().skip(round).take(self.0.len());
        (0..usize::from(rounds)).flat_map(round).map(|(entry, _)| *entry).collect()
    }

    /// Keeps a run, unless it failed.
    pub(crate) fn add(&mut self, entry: E, run: Option<T>) {
        let (_, runs) = self.0.iter_mut().find(|(each, _)| *each == entry).expect("an entry that takes part");
        runs.extend(run);
    }

    pub(crate) fn spread(&self, entry: E, figure: impl Fn(&T) -> f64) -> Option<Spread> {
        let (_, runs) = self.0.iter().find(|(each, _)| *each == entry)?;
        Spread::of(runs, figure)
    }

    pub(crate) fn median(&self, entry: E, figure: impl Fn(&T) -> f64) -> Option<f64> {
        Some(self.spread(entry, figure)?.median)
    }

    /// The median of `entry` over the highest median of `others`. `None` unless all of them have run.
    pub(crate) fn ratio(&self, entry: E, others: &[E], figure: fn(&T) -> f64) -> Option<f64> {
        let mut highest: f64 = 0.0;
        for other in others {
            highest = highest.max(self.median(*other, figure)?);
        }
        Some(self.median(entry, figure)? / highest)
    }
}

/// The line above tables of medians.
pub(crate) fn legend(rounds: u16) -> String {
    format!("Medians, with the lowest and highest in brackets. Rounds: {rounds}.")
}
