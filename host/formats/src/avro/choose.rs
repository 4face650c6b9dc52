//! Encodes a union, by its tag or in the first branch that fits.

use super::encode::Encoder;
use super::node::{Branch, Node, NodeId, Tagged, describe};
use super::tags::bare_object;
use crate::error::{DataError, deeper};
use crate::json::{Kind, Number};
use crate::wire::write_zigzag;

/// What a failed try costs besides the bytes that it read.
const COST_OF_A_TRY: usize = 16;

impl Encoder<'_> {
    pub(super) fn union(&mut self, id: NodeId, branches: &[Branch], depth: usize) -> Result<(), DataError> {
        let kind = self.json.kind()?;
        if kind == Kind::Object
            && let Some(position) = self.tag(branches, depth)?
        {
            self.branch(branches, position, depth + 1)?;
            return self.json.has_member(1).map(drop);
        }
        let nodes = self.nodes;
        let usual = (0..branches.len()).filter(|&at| nodes[branches[at].node].usual_kind() == Some(kind));
        let tolerant = (0..branches.len()).filter(|&at| nodes[branches[at].node].tolerated_kind() == Some(kind));
        // A string is read as a number only where it could be nothing else.
        let is_text = kind == Kind::String && usual.clone().next().is_some();
        let mut candidates = usual.chain(tolerant.take_while(|_| !is_text));
        match (candidates.next(), candidates.next()) {
            (None, _) => Err(DataError::expected(describe(nodes, &nodes[id]), kind)),
            (Some(only), None) => self.branch(branches, only, depth),
            (Some(first), Some(second)) => {
                let mut candidates: Vec<_> = [first, second].into_iter().chain(candidates).collect();
                if kind == Kind::Number {
                    let number = { self.json }.number()?;
                    candidates.sort_by_cached_key(|&at| would_round(&nodes[branches[at].node], number));
                }
                self.first_fit(id, branches, &candidates, depth)
            }
        }
    }

    #[inline]
    fn branch(&mut self, branches: &[Branch], position: usize, depth: usize) -> Result<(), DataError> {
        write_zigzag(position as i64, self.out);
        self.value(branches[position].node, depth)
    }

    /// If the next object is `{"tag": value}`, steps to its value and gives the position of its branch.
    fn tag(&mut self, branches: &[Branch], depth: usize) -> Result<Option<usize>, DataError> {
        // Beside a bare object, only what decoding would tag is a tag, as anything else may be that object's member.
        let has_bare_object = bare_object(self.nodes, branches).is_some();
        let tags = || branches.iter().enumerate().filter(|(_, it)| !has_bare_object || it.tagged != Tagged::Never);
        let mut ahead = self.json;
        if tags().next().is_none() || !ahead.has_member(0)? {
            return Ok(None);
        }
        let name = ahead.name()?;
        let by_short_name = || {
            let mut matches = tags().filter(|(_, branch)| branch.tag.rsplit('.').next() == Some(&name));
            matches.next().filter(|_| !has_bare_object && matches.next().is_none())
        };
        let Some((position, _)) = tags().find(|(_, branch)| branch.tag == name).or_else(by_short_name) else {
            return Ok(None);
        };
        let value = ahead;
        ahead.skip(deeper(depth)?)?;
        if self.choices.is_some() {
            self.spend(ahead.position() - value.position())?;
        }
        if ahead.has_member(1)? {
            return Ok(None);
        }
        self.json = value;
        Ok(Some(position))
    }

    /// Remembers the outcome for an array or an object, or else unions inside unions would take exponential time.
    fn first_fit(&mut self, id: NodeId, branches: &[Branch], tries: &[usize], depth: usize) -> Result<(), DataError> {
        if !matches!(self.json.kind()?, Kind::Array | Kind::Object) {
            return self.try_each(id, branches, tries, depth).map(drop);
        }
        let place = (id, self.json.position());
        if let Some(known) = self.choices.get_or_insert_default().get(&place).cloned() {
            return self.branch(branches, known?, depth);
        }
        let outcome = self.try_each(id, branches, tries, depth);
        self.choices.get_or_insert_default().insert(place, outcome.clone());
        outcome.map(drop)
    }

    fn try_each(&mut self, id: NodeId, branches: &[Branch], tries: &[usize], depth: usize) -> Result<usize, DataError> {
        let (mut json, start) = (self.json, self.out.len());
        let mut nearest: Option<(usize, DataError)> = None;
        for &position in tries {
            let error = match self.branch(branches, position, depth) {
                Ok(()) => return Ok(position),
                Err(error) if error.is_conclusive() => return Err(error),
                Err(error) => error,
            };
            let read = self.json.position() - json.position();
            self.spend(read + COST_OF_A_TRY)?;
            if nearest.as_ref().is_none_or(|(farthest, _)| read > *farthest) {
                nearest = Some((read, error));
            }
            self.json = json;
            self.out.truncate(start);
        }
        // The branch that got farthest into an object is most likely the one that was meant.
        match (json.kind()?, nearest) {
            (Kind::Array | Kind::Object, Some((_, error))) => Err(error),
            (kind, _) => {
                Err(DataError::expected(describe(self.nodes, &self.nodes[id]), format_args!("{kind} that fits none")))
            }
        }
    }

    /// Counts bytes that are read more than once because branches are being tried.
    fn spend(&mut self, bytes: usize) -> Result<(), DataError> {
        let advice = r#"finding the branches of its unions takes too long; tag them, as {"name": value}"#;
        self.allowance = self.allowance.checked_sub(bytes).ok_or_else(|| DataError::conclusive(advice))?;
        Ok(())
    }
}

/// Whether the type would lose some of a number's digits, and so should be the last resort.
fn would_round(node: &Node, number: &str) -> bool {
    let kept = match node {
        Node::Float => number.parse::<f32>().map(|value| format!("{value:e}")),
        Node::Double => number.parse::<f64>().map(|value| format!("{value:e}")),
        _ => return false,
    };
    !kept.is_ok_and(|kept| Number::parse(&kept) == Number::parse(number))
}
