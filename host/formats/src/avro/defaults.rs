//! The bytes for a member that is left out.
//!
//! A default is in the schema's own notation: bytes are code points, and a logical type is its base type. Registries
//! hold many that are wrong, so none is looked at until it is needed.

use serde_json::Value;

use super::encode::{end_block, write_bytes};
use super::node::{Field, Node, describe};
use crate::error::DataError;
use crate::limits::{MAX_DEPTH, max_output_bytes};
use crate::wire::write_zigzag;

/// How many values one default may have. A record's default takes in those of its fields, which can multiply.
const MAX_VALUES: usize = 100_000;

struct Writer<'a> {
    nodes: &'a [Node],
    out: Vec<u8>,
    values_left: usize,
}

/// The field's default, or else null where it may be null.
pub(super) fn filler<'a>(nodes: &[Node], field: &'a Field) -> Result<&'a [u8], DataError> {
    let filler = field.filler.get_or_init(|| {
        let mut writer = Writer { nodes, out: Vec::new(), values_left: MAX_VALUES };
        writer.field(field, None, 0).map(|()| writer.out)
    });
    filler.as_deref().ok_or_else(|| {
        let default = if field.default.is_some() { "its default is not valid" } else { "it has no default" };
        DataError::expected(describe(nodes, &nodes[field.node]), format_args!("no such member, and {default}"))
    })
}

impl Writer<'_> {
    fn field(&mut self, field: &Field, given: Option<&Value>, depth: usize) -> Option<()> {
        self.value(&self.nodes[field.node], given.or(field.default.as_ref()).unwrap_or(&Value::Null), depth)
    }

    fn value(&mut self, node: &Node, value: &Value, depth: usize) -> Option<()> {
        self.values_left = self.values_left.checked_sub(1 + value.as_str().map_or(0, |text| text.len() / 16))?;
        let start = self.out.len();
        if depth > MAX_DEPTH || start > max_output_bytes(0) {
            return None;
        }
        match node {
            Node::Null => value.as_null()?,
            Node::Boolean => self.out.push(value.as_bool()?.into()),
            Node::Int => write_zigzag(i32::try_from(value.as_i64()?).ok()?.into(), &mut self.out),
            Node::Long => write_zigzag(value.as_i64()?, &mut self.out),
            Node::Temporal(temporal) => write_zigzag(value.as_i64().filter(|it| temporal.holds(*it))?, &mut self.out),
            Node::Float => self.out.extend((float(value)? as f32).to_le_bytes()),
            Node::Double => self.out.extend(float(value)?.to_le_bytes()),
            Node::String | Node::Uuid(None) => write_bytes(value.as_str()?.as_bytes(), &mut self.out),
            Node::Bytes | Node::Decimal(_, None) => write_bytes(&code_points(value)?, &mut self.out),
            Node::Fixed(fixed) | Node::Duration(fixed) | Node::Decimal(_, Some(fixed)) | Node::Uuid(Some(fixed)) => {
                self.out.extend(code_points(value).filter(|bytes| bytes.len() == fixed.size)?);
            }
            Node::Enum(symbols) => write_zigzag(*symbols.positions.get(value.as_str()?)? as i64, &mut self.out),
            Node::Array(items) => {
                let values = value.as_array()?;
                values.iter().try_for_each(|item| self.value(&self.nodes[*items], item, depth + 1))?;
                end_block(values.len(), start, &mut self.out);
            }
            Node::Map(values) => {
                let entries = value.as_object()?;
                for (key, value) in entries {
                    write_bytes(key.as_bytes(), &mut self.out);
                    self.value(&self.nodes[*values], value, depth + 1)?;
                }
                end_block(entries.len(), start, &mut self.out);
            }
            Node::Record(record) => {
                let members = value.as_object()?;
                record.fields.iter().try_for_each(|field| self.field(field, members.get(&field.name), depth + 1))?;
            }
            Node::Union(branches) => branches.iter().enumerate().find_map(|(position, branch)| {
                self.out.truncate(start);
                write_zigzag(position as i64, &mut self.out);
                self.value(&self.nodes[branch.node], value, depth)
            })?,
        }
        Some(())
    }
}

/// Java writes NaN and the infinities as strings.
fn float(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn code_points(value: &Value) -> Option<Vec<u8>> {
    value.as_str()?.chars().map(|character| u8::try_from(character).ok()).collect()
}
