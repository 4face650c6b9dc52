//! Builds the OpenAPI document from the types that handlers take and return.

mod handler;
#[cfg(test)]
pub(super) mod typescript;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};
use spouthost::config::Role;

pub(super) use self::handler::{Described, HandlerArgument, Output};
use super::bodies::Failure;

const ERROR_STATUSES: &str = "400 bad input, 401 no good token, 403 another tenant or too low a role, 404 no such pipeline, \
    408 too slow, 409 not in this state, 413 too large, 429 too many at once, 500 failed, 503 starting or stopping, 504 another server does not answer";

/// A document that routes are being added to.
pub(super) struct OpenApi {
    paths: Value,
    /// A field that has a default is optional in a request, and is always there in an answer.
    requests: SchemaGenerator,
    answers: SchemaGenerator,
}

/// One route's entry in the document.
pub(super) struct Operation<'a> {
    entry: &'a mut Value,
    requests: &'a mut SchemaGenerator,
    answers: &'a mut SchemaGenerator,
}

impl OpenApi {
    pub(super) fn new() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        Self {
            paths: json!({}),
            requests: settings.clone().for_deserialize().into_generator(),
            answers: settings.for_serialize().with_transform(RecursiveTransform(drop_default)).into_generator(),
        }
    }

    /// Adds a route that takes only the parameters in its path, and has no answer yet.
    pub(super) fn add(&mut self, method: &str, path: &str, id: &str, summary: &str) -> Operation<'_> {
        let entry = &mut self.paths[path][method.to_lowercase()];
        *entry = json!({ "operationId": id, "summary": summary, "parameters": [] });
        let mut operation = Operation { entry, requests: &mut self.requests, answers: &mut self.answers };
        for name in path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')) {
            operation
                .add_parameter(json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
        }
        operation
    }

    pub(super) fn finish(mut self) -> Value {
        let failure = self.answers.subschema_for::<Failure>();
        let mut schemas = self.answers.take_definitions(true);
        for (name, schema) in self.requests.take_definitions(true) {
            let answer = schemas.insert(name.clone(), schema);
            assert!(answer.is_none_or(|it| it == schemas[&name]), "a request and an answer have different {name}s");
        }
        schemas.sort_keys();
        json!({
            "openapi": "3.1.0",
            "info": {
                "title": "Spout",
                "version": "1",
                "description": "The API of `spout serve` and `spout run --listen`. Later releases may add routes and fields.",
                "license": { "name": "Apache-2.0", "identifier": "Apache-2.0" },
            },
            "security": [{ "token": [] }],
            "paths": self.paths,
            "components": {
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
                "responses": {
                    "Error": { "description": ERROR_STATUSES, "content": { "application/json": { "schema": failure } } },
                },
                "schemas": schemas,
            },
        })
    }
}

impl Operation<'_> {
    pub(super) fn needs_no_token(&mut self) {
        self.entry["security"] = json!([]);
    }

    pub(super) fn needs_role(&mut self, role: Role) {
        self.entry["security"] = json!([{ "token": [role] }]);
        self.entry["description"] = json!(format!("The token's role must be at least `{role}`."));
    }

    /// Each field of `T` is a parameter.
    pub(super) fn takes_query<T: JsonSchema>(&mut self) {
        let query = T::json_schema(self.requests);
        for (name, schema) in query.get("properties").and_then(Value::as_object).into_iter().flatten() {
            let mut schema: Map<_, _> = schema.as_object().cloned().unwrap_or_default();
            let description = schema.remove("description");
            // An `Option` is `[its type, "null"]`, but a parameter is left out, and is never null.
            if let Some(Value::Array(types)) = schema.get("type") {
                schema["type"] = types[0].clone();
            }
            self.add_parameter(json!({ "name": name, "in": "query", "description": description, "schema": schema }));
        }
    }

    pub(super) fn takes_json<T: JsonSchema>(&mut self) {
        let content = json!({ "application/json": { "schema": self.requests.subschema_for::<T>() } });
        self.entry["requestBody"] = json!({ "required": true, "content": content });
    }

    pub(super) fn may_take_bytes(&mut self, media_type: &str) {
        self.entry["requestBody"] = json!({ "required": false, "content": { media_type: {} } });
    }

    pub(super) fn answers_json<T: JsonSchema>(&mut self) {
        self.answers_json_with::<T>(200, "Done");
    }

    pub(super) fn answers_json_with<T: JsonSchema>(&mut self, status: u16, description: &str) {
        let content = json!({ "application/json": { "schema": self.answers.subschema_for::<T>() } });
        self.entry["responses"][status.to_string()] = json!({ "description": description, "content": content });
    }

    pub(super) fn answers_text(&mut self, status: u16, description: &str) {
        let content = json!({ "text/plain": { "schema": { "type": "string" } } });
        self.entry["responses"][status.to_string()] = json!({ "description": description, "content": content });
    }

    pub(super) fn may_fail(&mut self) {
        self.entry["responses"]["default"] = json!({ "$ref": "#/components/responses/Error" });
    }

    fn add_parameter(&mut self, parameter: Value) {
        self.entry["parameters"].as_array_mut().expect("an entry starts with a list").push(parameter);
    }
}

/// The defaults in an answer's types serve only to read the answers of older servers.
fn drop_default(schema: &mut Schema) {
    schema.remove("default");
}
