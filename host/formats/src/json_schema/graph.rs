//! Which subschemas apply which, with every `$ref` followed.

use std::collections::{HashMap, HashSet};

use jsonschema::{Draft, Registry};
use serde_json::Value;

use super::references::{ROOT, describe};
use crate::limits::MAX_REFERENCES;

/// The first node is the schema itself.
#[derive(Default)]
pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
    /// The names under every `properties`.
    pub(super) names: HashSet<String>,
    /// Whether a reference's target depends on the way that led to it.
    pub(super) is_dynamic: bool,
}

#[derive(Default)]
pub(super) struct Node {
    pub(super) edges: Vec<(Reach, usize)>,
    /// Whether it has `unevaluatedProperties` or `unevaluatedItems`, which go through its subschemas again.
    pub(super) looks_back: bool,
}

/// What a subschema is applied to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// The same value.
    Same,
    /// Members or items that no other such subschema of the node gets.
    Own,
    /// Any member or item.
    Any,
}

impl Graph {
    pub(super) fn of(registry: &Registry<'_>, draft: Draft) -> Result<Self, String> {
        let base = jsonschema::uri::from_str(ROOT).map_err(describe)?;
        let (root, resolver, _) = registry.resolver(base).lookup("#").map_err(describe)?.into_inner();
        let mut graph = Self::default();
        let mut ids = HashMap::from([(std::ptr::from_ref(root), 0)]);
        let mut found = vec![(root, resolver, draft)];
        let (mut dynamic_references, mut dynamic_anchors) = (Vec::new(), Vec::new());

        while let Some((schema, resolver, draft)) = found.get(graph.nodes.len()).cloned() {
            let (id, mut node) = (graph.nodes.len(), Node::default());
            let hides_siblings = draft <= Draft::Draft7 && schema["$ref"].is_string();
            let members = schema.as_object().into_iter().flatten();
            for (keyword, value) in members.filter(|(keyword, _)| !hides_siblings || *keyword == "$ref") {
                let mut targets = Vec::new();
                if let ("$ref" | "$dynamicRef" | "$recursiveRef", Some(target)) = (keyword.as_str(), value.as_str()) {
                    targets.push((Reach::Same, resolver.lookup(target).map_err(describe)?.into_inner()));
                }
                for (reach, child) in subschemas(keyword, value) {
                    let draft = draft.detect(child);
                    let resolver = resolver.in_subresource(draft.create_resource_ref(child)).map_err(describe)?;
                    targets.push((reach, (child, resolver, draft)));
                }
                for (reach, target) in targets {
                    let target = ids.entry(std::ptr::from_ref(target.0)).or_insert_with(|| {
                        found.push(target);
                        found.len() - 1
                    });
                    node.edges.push((reach, *target));
                }
                match keyword.as_str() {
                    "properties" => graph.names.extend(value.as_object().into_iter().flat_map(|it| it.keys().cloned())),
                    "unevaluatedProperties" | "unevaluatedItems" => node.looks_back = true,
                    "$dynamicRef" | "$recursiveRef" => dynamic_references.push((id, anchor(value))),
                    "$dynamicAnchor" | "$recursiveAnchor" => dynamic_anchors.push((id, anchor(value))),
                    _ => {}
                }
            }
            graph.nodes.push(node);
        }
        graph.link_dynamic(&dynamic_references, &dynamic_anchors)?;
        Ok(graph)
    }

    /// A dynamic reference may lead to any anchor of its name.
    fn link_dynamic(&mut self, references: &[(usize, &str)], anchors: &[(usize, &str)]) -> Result<(), String> {
        if references.len().max(anchors.len()) > MAX_REFERENCES {
            return Err(format!("it has more than {MAX_REFERENCES} dynamic references or anchors"));
        }
        for (from, name) in references {
            let edges = &mut self.nodes[*from].edges;
            let fixed = edges.len();
            for (to, _) in anchors.iter().filter(|(_, anchor)| anchor == name) {
                if !edges[..fixed].contains(&(Reach::Same, *to)) {
                    edges.push((Reach::Same, *to));
                }
            }
        }
        self.is_dynamic = !references.is_empty();
        Ok(())
    }
}

/// The name in a dynamic reference or anchor. Those of draft 2019-09 have none.
fn anchor(value: &Value) -> &str {
    value.as_str().and_then(|text| text.rsplit('#').next()).unwrap_or_default()
}

fn subschemas<'a>(keyword: &str, value: &'a Value) -> Vec<(Reach, &'a Value)> {
    let (reach, is_by_name) = match keyword {
        "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => (Reach::Same, false),
        "dependencies" | "dependentSchemas" => (Reach::Same, true),
        "properties" => (Reach::Own, true),
        "additionalProperties" | "items" | "prefixItems" | "additionalItems" => (Reach::Own, false),
        "patternProperties" => (Reach::Any, true),
        "contains" | "propertyNames" | "unevaluatedProperties" | "unevaluatedItems" => (Reach::Any, false),
        _ => return Vec::new(),
    };
    match value {
        Value::Object(members) if is_by_name => members.values().map(|child| (reach, child)).collect(),
        Value::Array(items) => items.iter().map(|child| (reach, child)).collect(),
        _ => vec![(reach, value)],
    }
}
