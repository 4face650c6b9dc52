//! Reads a schema's JSON. Like a registry, it does not mind what has no bearing on the bytes.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use serde_json::Value;

use super::decimal::Decimal;
use super::node::{Branch, Enum, Field, Fixed, Node, NodeId, Record, Tagged};
use super::temporal::Temporal;
use crate::error::quoted;
use crate::format::Reference;
use crate::json::{parse_schema, write};
use crate::limits::{MAX_BRANCHES, MAX_NAME_BYTES};

#[derive(Default)]
struct Parser {
    nodes: Vec<Node>,
    /// The named types so far, by full name.
    named: HashMap<String, NodeId>,
}

/// Gives every type, and the position of the outermost one.
pub(super) fn parse(text: &str, references: &[Reference]) -> Result<(Vec<Node>, NodeId), String> {
    let mut parser = Parser::default();
    for Reference { name, text } in references {
        let parsed = parse_schema(text).and_then(|schema| parser.schema(&schema, ""));
        parsed.map_err(|problem| format!("in the reference {}: {problem}", quoted(name)))?;
    }
    let root = parser.schema(&parse_schema(text)?, "")?;
    Ok((parser.nodes, root))
}

impl Parser {
    fn schema(&mut self, schema: &Value, namespace: &str) -> Result<NodeId, String> {
        let kind = match schema {
            Value::String(name) => return self.by_name(name, namespace),
            Value::Array(branches) => return self.union(branches, namespace),
            Value::Object(_) => member(schema, "type")?,
            _ => return Err("a type must be a name, an object or an array".into()),
        };
        let node = match kind.as_str() {
            Some("record" | "error") => return self.record(schema, namespace),
            Some("enum") => return Ok(self.define(enumeration(schema, namespace)?)),
            Some("fixed") => return Ok(self.define(fixed(schema, namespace)?)),
            Some("array") => Node::Array(self.schema(member(schema, "items")?, namespace)?),
            Some("map") => Node::Map(self.schema(member(schema, "values")?, namespace)?),
            base => match base.and_then(|base| logical(schema, base)) {
                Some(node) => node,
                None => return self.schema(kind, namespace),
            },
        };
        Ok(self.add(node))
    }

    fn by_name(&mut self, name: &str, namespace: &str) -> Result<NodeId, String> {
        let primitives =
            [Node::Null, Node::Boolean, Node::Int, Node::Long, Node::Float, Node::Double, Node::Bytes, Node::String];
        if let Some(primitive) = primitives.into_iter().find(|primitive| primitive.tag() == name) {
            return Ok(self.add(primitive));
        }
        let found = self.named.get(&qualified(name, namespace)).or_else(|| self.named.get(name));
        found.copied().ok_or_else(|| format!("the type {} is not defined before it, or in a reference", quoted(name)))
    }

    fn record(&mut self, schema: &Value, namespace: &str) -> Result<NodeId, String> {
        let name = full_name(schema, namespace)?;
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        let record = |fields, positions| Node::Record(Box::new(Record { name: name.clone(), fields, positions }));
        // The record is defined before its fields are read, as they may name it.
        let id = self.define(record(Vec::new(), HashMap::new()));
        let fields = list(schema, "fields")?.iter().map(|field| self.field(field, namespace));
        let fields = fields.collect::<Result<Vec<_>, _>>()?;
        let positions = positions(fields.iter().map(|field| &field.name), "field")?;
        self.nodes[id] = record(fields, positions);
        Ok(id)
    }

    fn field(&mut self, field: &Value, namespace: &str) -> Result<Field, String> {
        let name = text(field, "name")?;
        let node = member(field, "type").and_then(|schema| self.schema(schema, namespace));
        Ok(Field {
            name: name.into(),
            label: write::label(name),
            node: node.map_err(|problem| format!("field {}: {problem}", quoted(name)))?,
            default: field.get("default").cloned(),
            filler: OnceLock::new(),
        })
    }

    fn union(&mut self, schemas: &[Value], namespace: &str) -> Result<NodeId, String> {
        if schemas.len() > MAX_BRANCHES {
            return Err(format!("a union has more than {MAX_BRANCHES} branches"));
        }
        let mut branches = Vec::new();
        let mut tags = HashSet::new();
        for schema in schemas {
            let id = self.schema(schema, namespace)?;
            let node = &self.nodes[id];
            if let Node::Union(_) = node {
                return Err("a union cannot hold a union directly".into());
            }
            // Some writers allow a `long` beside a timestamp, so the later of the two goes by another name.
            let names = [node.tag().to_owned(), node.to_string(), format!("{node} {}", branches.len())];
            let tag = names.into_iter().find(|name| tags.insert(name.clone()));
            let tag = tag.ok_or_else(|| format!("a union holds {node} twice"))?;
            branches.push(Branch { node: id, tag, tagged: Tagged::Never });
        }
        Ok(self.add(Node::Union(branches)))
    }

    /// A later definition of a name hides an earlier one, as several references may each hold a copy of a type.
    fn define(&mut self, node: Node) -> NodeId {
        self.named.insert(node.tag().into(), self.nodes.len());
        self.add(node)
    }

    fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }
}

/// The logical type on a primitive. Avro asks that an unknown or ill-fitting one be ignored.
fn logical(schema: &Value, base: &str) -> Option<Node> {
    match (schema["logicalType"].as_str()?, base) {
        ("decimal", "bytes") => Some(Node::Decimal(Decimal::of(schema, None)?, None)),
        ("uuid", "string") => Some(Node::Uuid(None)),
        (name, _) => Temporal::find(name, base).map(Node::Temporal),
    }
}

fn fixed(schema: &Value, namespace: &str) -> Result<Node, String> {
    let size = member(schema, "size")?.as_u64().and_then(|size| u32::try_from(size).ok());
    let size = size.ok_or("\"size\" must be a number of bytes")? as usize;
    let fixed = Fixed { name: full_name(schema, namespace)?, size };
    Ok(match (schema["logicalType"].as_str(), Decimal::of(schema, Some(size))) {
        (Some("decimal"), Some(decimal)) => Node::Decimal(decimal, Some(fixed)),
        (Some("uuid"), _) if size == 16 => Node::Uuid(Some(fixed)),
        (Some("duration"), _) if size == 12 => Node::Duration(fixed),
        _ => Node::Fixed(fixed),
    })
}

fn enumeration(schema: &Value, namespace: &str) -> Result<Node, String> {
    let symbols = list(schema, "symbols")?.iter().map(|symbol| symbol.as_str().map(String::from));
    let symbols: Vec<_> = symbols.collect::<Option<_>>().ok_or("\"symbols\" must hold strings")?;
    let positions = positions(symbols.iter(), "symbol")?;
    Ok(Node::Enum(Box::new(Enum { name: full_name(schema, namespace)?, symbols, positions })))
}

fn positions<'a>(names: impl Iterator<Item = &'a String>, what: &str) -> Result<HashMap<String, usize>, String> {
    let mut positions = HashMap::new();
    for (position, name) in names.enumerate() {
        if positions.insert(name.clone(), position).is_some() {
            return Err(format!("the {what} {} is there twice", quoted(name)));
        }
    }
    Ok(positions)
}

fn full_name(schema: &Value, enclosing: &str) -> Result<String, String> {
    let name = qualified(text(schema, "name")?, schema["namespace"].as_str().unwrap_or(enclosing));
    if name.len() > MAX_NAME_BYTES {
        return Err(format!("the name {} is longer than {MAX_NAME_BYTES} bytes", quoted(&name)));
    }
    Ok(name)
}

fn qualified(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.trim_start_matches('.').into()
    } else {
        format!("{namespace}.{name}")
    }
}

fn member<'a>(object: &'a Value, name: &str) -> Result<&'a Value, String> {
    object.get(name).ok_or_else(|| format!("{name:?} is missing"))
}

fn text<'a>(object: &'a Value, name: &str) -> Result<&'a str, String> {
    member(object, name)?.as_str().ok_or_else(|| format!("{name:?} must be a string"))
}

fn list<'a>(object: &'a Value, name: &str) -> Result<&'a Vec<Value>, String> {
    member(object, name)?.as_array().ok_or_else(|| format!("{name:?} must be an array"))
}
