//! Decides which branches of a union need a tag for their JSON to lead back to them.

use super::node::{Branch, Node, Tagged};
use crate::json::Kind;

/// This runs after parsing, as a union may hold a record whose fields were not yet known.
pub(super) fn assign(nodes: &mut [Node]) {
    for id in 0..nodes.len() {
        if let Node::Union(branches) = &mut nodes[id] {
            let mut branches = std::mem::take(branches);
            tag_shared_kinds(nodes, &mut branches);
            tag_lookalike(nodes, &mut branches);
            nodes[id] = Node::Union(branches);
        }
    }
}

/// Tags the values whose kind another branch has too.
fn tag_shared_kinds(nodes: &[Node], branches: &mut [Branch]) {
    let mut counts = [0_usize; Kind::Object as usize + 1];
    for kind in branches.iter().filter_map(|branch| nodes[branch.node].usual_kind()) {
        counts[kind as usize] += 1;
    }
    let count = |kind: Option<Kind>| kind.map_or(0, |kind| counts[kind as usize]);
    for branch in branches {
        let node = &nodes[branch.node];
        if count(node.usual_kind()) > 1 {
            branch.tagged = Tagged::Always;
        } else if count(node.unusual_kind()) > 0 {
            branch.tagged = Tagged::IfUnusual;
        }
    }
}

/// Tags the one bare map or record, if it could be taken for another branch's tag.
fn tag_lookalike(nodes: &[Node], branches: &mut [Branch]) {
    let mut tags = branches.iter().filter(|branch| branch.tagged != Tagged::Never).map(|branch| &branch.tag);
    let Some(bare) = bare_object(nodes, branches) else { return };
    let is_alike = match &nodes[branches[bare].node] {
        Node::Map(_) => tags.next().is_some(),
        Node::Record(record) => matches!(&record.fields[..], [only] if tags.any(|tag| *tag == only.name)),
        _ => false,
    };
    if is_alike {
        branches[bare].tagged = Tagged::Always;
    }
}

/// The position of the branch that is shown as an object with no tag. There is one at most.
pub(super) fn bare_object(nodes: &[Node], branches: &[Branch]) -> Option<usize> {
    branches
        .iter()
        .position(|branch| branch.tagged == Tagged::Never && nodes[branch.node].usual_kind() == Some(Kind::Object))
}
