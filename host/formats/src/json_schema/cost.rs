//! Bounds the stack and the time that validating a value can take. The validator cannot be stopped once it starts.

use serde_json::Value;

use super::graph::{Graph, Node, Reach};
use crate::error::DataError;
use crate::limits::{MAX_DEPTH, MAX_VALIDATION_DEPTH, MAX_VALIDATION_STEPS};

/// An error from `anyOf` or `oneOf` holds a copy of the value for each branch, and this bounds the bytes of them all.
const MAX_EXPLAINED_BYTES: u64 = 16 << 20;

pub(super) struct Cost {
    /// The bound for a value of each depth. The last also holds for deeper values.
    by_depth: Vec<Bound>,
    /// The most visits that one value needs while the validator remembers its results.
    remembered_visits: u64,
}

/// The worst case on any way from a value down to one of its leaves.
#[derive(Clone, Copy, Default, PartialEq)]
struct Bound {
    /// How many subschemas are applied, if none of their results is remembered.
    visits: u64,
    /// How many are applied one within another.
    height: u64,
}

impl Cost {
    pub(super) fn of(graph: &Graph) -> Result<Self, String> {
        let order = inner_first(graph).ok_or("a $ref leads back to itself without going into a member or an item")?;
        let mut by_depth = Vec::new();
        let mut below = vec![Bound::default(); graph.nodes.len()];
        while by_depth.len() <= MAX_DEPTH {
            let mut level = below.clone();
            for &id in &order {
                level[id] = bound(&graph.nodes[id], &level, &below);
            }
            if level == below {
                break;
            }
            by_depth.push(level[0]);
            below = level;
        }
        if by_depth[0].height > MAX_VALIDATION_DEPTH {
            return Err(format!("its subschemas and references nest more than {MAX_VALIDATION_DEPTH} deep"));
        }
        let remembers = !graph.is_dynamic && graph.nodes.iter().all(|node| !node.looks_back);
        let edges = graph.nodes.iter().map(|node| node.edges.len() as u64).sum::<u64>();
        Ok(Self { by_depth, remembered_visits: if remembers { 1 + edges } else { u64::MAX } })
    }

    /// Refuses a value that might take too much, and otherwise says whether a failure could also be explained.
    pub(super) fn check(&self, value: &Value, bytes: usize) -> Result<bool, DataError> {
        let (depth, values) = measure(value);
        let Bound { visits, height } = self.by_depth[depth.min(self.by_depth.len() - 1)];
        if height > MAX_VALIDATION_DEPTH {
            return Err(DataError::new(format!(
                "the value nests too deeply for its schema: more than {MAX_VALIDATION_DEPTH} subschemas would nest"
            )));
        }
        if visits.min(self.remembered_visits).saturating_mul(values) > MAX_VALIDATION_STEPS {
            return Err(DataError::new(format!(
                "validating the value could take more than {MAX_VALIDATION_STEPS} steps; simplify the schema"
            )));
        }
        Ok(visits.saturating_mul(bytes.max(256) as u64) <= MAX_EXPLAINED_BYTES)
    }
}

/// `level` has the bounds for values of the same depth, and `below` those for their members and items.
fn bound(node: &Node, level: &[Bound], below: &[Bound]) -> Bound {
    let (mut shared, mut own, mut height) = (1_u64, 0, 0);
    for &(reach, to) in &node.edges {
        let child = if reach == Reach::Same { level[to] } else { below[to] };
        height = height.max(child.height);
        match reach {
            Reach::Own => own = own.max(child.visits),
            Reach::Same if node.looks_back => shared = shared.saturating_add(child.visits.saturating_mul(2)),
            Reach::Same | Reach::Any => shared = shared.saturating_add(child.visits),
        }
    }
    Bound { visits: shared.saturating_add(own), height: height + 1 }
}

/// Orders the nodes so that each follows those that it applies to the same value, unless they form a loop.
fn inner_first(graph: &Graph) -> Option<Vec<usize>> {
    let inner = |id: usize| graph.nodes[id].edges.iter().filter(|(reach, _)| *reach == Reach::Same).map(|(_, to)| *to);
    let mut users = vec![0_usize; graph.nodes.len()];
    (0..graph.nodes.len()).flat_map(inner).for_each(|to| users[to] += 1);
    let mut ready: Vec<_> = (0..users.len()).filter(|id| users[*id] == 0).collect();
    let mut order = Vec::new();
    while let Some(id) = ready.pop() {
        order.push(id);
        for to in inner(id) {
            users[to] -= 1;
            ready.extend((users[to] == 0).then_some(to));
        }
    }
    order.reverse();
    (order.len() == users.len()).then_some(order)
}

/// How many steps down the deepest leaf is, and how many values there are.
fn measure(value: &Value) -> (usize, u64) {
    let items = value.as_array().into_iter().flatten();
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    items.chain(members).map(measure).fold((0, 1), |(depth, count), (below, more)| (depth.max(below + 1), count + more))
}
