//! JSON Schema. A payload is already JSON, so it keeps its bytes, and is validated only when it is written.

mod cost;
mod explain;
mod graph;
mod references;

use std::collections::HashSet;

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::Value;

use cost::Cost;
use graph::Graph;
use references::ROOT;

use crate::error::DataError;
use crate::format::Reference;
use crate::json::{Cursor, parse_schema};
use crate::limits::MAX_BACKTRACKS;

pub(crate) struct JsonSchema {
    validator: Validator,
    cost: Cost,
    /// The names of the properties that the schema mentions. Any other name in a record may be data.
    names: HashSet<String>,
}

impl JsonSchema {
    pub(crate) fn parse(text: &str, references: &[Reference]) -> Result<Self, String> {
        let mut schema = parse_schema(text)?;
        let draft = references::settle_draft(&mut schema, Draft::Draft7);
        let registry = references::registry(&schema, draft, references)?;
        let graph = Graph::of(&registry, draft)?;
        let cost = Cost::of(&graph)?;

        let options = || jsonschema::options().offline().with_registry(&registry).with_draft(draft).with_base_uri(ROOT);
        // Only a schema with a look-around or a back-reference gets the engine that backtracks.
        let backtracking = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS);
        let linear = options().with_pattern_options(PatternOptions::regex()).build(&schema);
        let validator = linear.or_else(|_| options().with_pattern_options(backtracking).build(&schema));
        let validator = validator.map_err(|error| format!("at #{}: {}", error.instance_path(), error.masked()))?;
        Ok(Self { validator, cost, names: graph.names })
    }

    pub(crate) fn encode(&self, json: &[u8], payload: &mut Vec<u8>) -> Result<(), DataError> {
        let json = one_value(json)?;
        let value: Value = serde_json::from_slice(json)
            .map_err(|_| DataError::new("a number is beyond the range of a double, and cannot be validated"))?;
        let can_explain = self.cost.check(&value, json.len())?;
        if !self.validator.is_valid(&value) {
            let error = can_explain.then(|| self.validator.validate(&value).err()).flatten();
            return Err(error.map_or_else(explain::too_costly, |error| explain::explain(&error, &value, &self.names)));
        }
        payload.extend_from_slice(json);
        Ok(())
    }
}

pub(crate) fn decode(payload: &[u8], json: &mut Vec<u8>) -> Result<(), DataError> {
    json.extend_from_slice(one_value(payload)?);
    Ok(())
}

/// Checks the syntax and the depth, and leaves out a byte order mark.
fn one_value(json: &[u8]) -> Result<&[u8], DataError> {
    let mut cursor = Cursor::new(json)?;
    let start = cursor.position();
    cursor.skip(0)?;
    cursor.end()?;
    Ok(&json[start..])
}
