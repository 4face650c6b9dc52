//! Interleaved rounds, so that a slow minute of the machine falls on every contender.

use crate::contender::Contender;
use crate::figures::Spread;

/// Each contender's runs.
pub(crate) struct Results<T>(Vec<(Contender, Vec<T>)>);

impl<T> Results<T> {
    pub(crate) fn new(contenders: &[Contender]) -> Self {
        Self(contenders.iter().map(|contender| (*contender, Vec::new())).collect())
    }

    pub(crate) fn contenders(&self) -> impl Iterator<Item = Contender> {
        self.0.iter().map(|(contender, _)| *contender)
    }

    /// Who runs when. Each round starts with the next contender.
    pub(crate) fn turns(&self, rounds: u16) -> Vec<Contender> {
        let round = |round| self.0.iter().cycle().skip(round).take(self.0.len());
        (0..usize::from(rounds)).flat_map(round).map(|(contender, _)| *contender).collect()
    }

    pub(crate) fn add(&mut self, contender: Contender, run: Option<T>) {
        self.0.iter_mut().find(|(each, _)| *each == contender).expect("a contender that takes part").1.extend(run);
    }

    pub(crate) fn spread(&self, contender: Contender, figure: fn(&T) -> f64) -> Option<Spread> {
        Spread::of(&self.0.iter().find(|(each, _)| *each == contender)?.1, figure)
    }

    pub(crate) fn median(&self, contender: Contender, figure: fn(&T) -> f64) -> Option<f64> {
        Some(self.spread(contender, figure)?.median)
    }
}
