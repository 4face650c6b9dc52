//! The JSON Schema of a pipeline file, made from the types that read one.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{Schema, json_schema};
use serde_json::Value;

use super::Pipeline;
use super::file::File;

/// Stands in for a TOML table whose keys are the user's.
pub(super) type AnyTable = serde_json::Map<String, Value>;

impl Pipeline {
    /// The JSON Schema (draft 7) of a pipeline file. It knows each key and its type, but not which keys fit together.
    #[doc(hidden)]
    pub fn json_schema() -> String {
        let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
        let generator = settings.with_transform(RecursiveTransform(drop_null)).into_generator();
        format!("{:#}", generator.into_root_schema_for::<File>().as_value())
    }
}

/// `schema`, or text that has a `${VAR}`.
pub(super) fn or_variable(schema: Value) -> Schema {
    json_schema!({ "anyOf": [schema, { "type": "string", "pattern": "\\$\\{" }] })
}

/// TOML has no null, and the defaults of these types are not those of the keys.
fn drop_null(schema: &mut Schema) {
    schema.remove("default");
    for list in ["type", "anyOf"] {
        if let Some(Value::Array(choices)) = schema.get_mut(list) {
            choices.retain(|choice| choice != "null" && choice["type"] != "null");
        }
    }
    if let Some([only]) = schema.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        schema.insert("type".into(), only.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The schemas that `schema` is a choice of, lists being taken for their items.
    fn choices(schema: &Value) -> Vec<&Value> {
        let inner = schema["anyOf"].as_array().into_iter().flatten().chain(schema.get("items"));
        inner.flat_map(choices).chain([schema]).collect()
    }

    fn find<'a>(schema: &'a Value, path: &str) -> Option<&'a Value> {
        let step = |schema, key| choices(schema).into_iter().find_map(|it| it["properties"].get(key));
        path.split('.').filter(|key| !key.is_empty()).try_fold(schema, step)
    }

    #[test]
    fn every_documented_key_is_described() {
        let schema = serde_json::from_str(&Pipeline::json_schema()).unwrap();
        let page =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/pipeline-file.md")).unwrap();
        let mut table = "";
        let mut column = None;
        let mut count = 0;
        for line in page.lines() {
            let cells: Vec<_> = line.split('|').map(str::trim).collect();
            if let Some(heading) = line.strip_prefix("## ") {
                table = if heading.starts_with('`') { heading.trim_matches(['`', '[', ']']) } else { "" };
            } else if cells.contains(&"Key") || !line.starts_with('|') {
                column = cells.iter().position(|cell| *cell == "Key");
            }
            for key in column.into_iter().flat_map(|column| cells[column].split('`').skip(1).step_by(2)) {
                let found = find(&schema, &format!("{table}.{key}"));
                assert!(found.is_some_and(|it| it["description"].is_string()), "{table}.{key} is not described");
                count += 1;
            }
        }
        assert!(count > 45, "only {count} keys were found in the page");
    }

    #[test]
    fn words_are_listed_and_unknown_keys_refused() {
        let schema = serde_json::from_str(&Pipeline::json_schema()).unwrap();
        let words = choices(find(&schema, "commit.mode").unwrap()).into_iter().find_map(|it| it.get("enum"));
        assert_eq!(words.unwrap().to_string(), r#"["async","sync"]"#);
        assert_eq!(find(&schema, "retry.backoff").unwrap()["additionalProperties"], false);
        // The only null left is a word that `missing` takes.
        assert_eq!(schema.to_string().replace(r#"["null","drop""#, "").matches(r#""null""#).count(), 0);
    }
}
