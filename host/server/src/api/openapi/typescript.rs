//! Writes the document's schemas as TypeScript, laid out as Biome would, for the console to be checked against.

use serde_json::Value;

const HEADER: &str = "\
// The JSON of the API, which /v1/openapi.json explains. This file is generated from the server's Rust types, by:
//     SPOUT_REGENERATE=1 cargo test --release --lib console_types
";
const LINE_WIDTH: usize = 120;

pub(in crate::api) fn declarations(document: &Value) -> String {
    let mut text = HEADER.to_owned();
    for (name, schema) in document["components"]["schemas"].as_object().unwrap() {
        text += &format!("\n{}\n", declaration(name, schema));
    }
    text
}

/// It is an alias, as an interface would silently merge with one of the browser's that has its name.
fn declaration(name: &str, schema: &Value) -> String {
    if let Some(properties) = schema["properties"].as_object() {
        let mut members = String::new();
        for (member, property) in properties {
            let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&member.clone().into()));
            let mark = if is_required { "" } else { "?" };
            members += &format!("  {member}{mark}: {};\n", type_of(property));
        }
        return format!("type {name} = {{\n{members}}};");
    }
    let line = format!("type {name} = {};", type_of(schema));
    if line.len() <= LINE_WIDTH { line } else { format!("type {name} =\n  | {};", choices(schema).join("\n  | ")) }
}

fn type_of(schema: &Value) -> String {
    choices(schema).join(" | ")
}

/// The members of the union that `schema` is.
fn choices(schema: &Value) -> Vec<String> {
    if let Some(reference) = schema["$ref"].as_str() {
        return vec![reference.trim_start_matches("#/components/schemas/").into()];
    }
    if let Some(schemas) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
        return schemas.iter().flat_map(choices).collect();
    }
    if let Some(values) = schema["enum"].as_array() {
        return values.iter().map(Value::to_string).collect();
    }
    if let Some(value) = schema.get("const") {
        return vec![value.to_string()];
    }
    match &schema["type"] {
        Value::Null => vec!["unknown".into()],
        Value::Array(kinds) => kinds.iter().map(|kind| of_kind(kind, schema)).collect(),
        kind => vec![of_kind(kind, schema)],
    }
}

fn of_kind(kind: &Value, schema: &Value) -> String {
    match kind.as_str().unwrap() {
        "integer" => "number".into(),
        "array" => match (schema["prefixItems"].as_array(), &choices(&schema["items"])[..]) {
            (Some(items), _) => format!("[{}]", items.iter().map(type_of).collect::<Vec<_>>().join(", ")),
            (None, [item]) => format!("{item}[]"),
            (None, union) => format!("({})[]", union.join(" | ")),
        },
        "object" => {
            assert!(schema.get("properties").is_none(), "give this object a named type in Rust: {schema}");
            // A map whose keys are numbers has a pattern for them.
            let numbered = schema["patternProperties"].as_object().and_then(|patterns| patterns.values().next());
            format!("Record<string, {}>", type_of(numbered.unwrap_or(&schema["additionalProperties"])))
        }
        scalar => scalar.into(),
    }
}
