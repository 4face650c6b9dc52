//! The OpenAPI document: real requests and answers fit it, and it keeps all that the first release described.

use std::collections::BTreeSet;
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use spouthost_tests::*;

use super::{Team, wasm};

const PIPELINE: &str = "/v1/pipelines/{name}";

/// A caller who requires each request and answer to be as the server's own document says.
struct Caller<'a> {
    server: &'a Server,
    token: &'a str,
    document: Value,
}

impl Caller<'_> {
    /// `route` is a path of the document, with any query. Returns the answer, which must have this `status`.
    #[track_caller]
    fn call(&self, method: &str, route: &str, body: impl AsRef<[u8]>, status: u16) -> Value {
        let (path, query) = route.split_once('?').unwrap_or((route, ""));
        let operation = &self.document["paths"][path][method.to_lowercase()];
        let known = parameters(&self.document, &[operation]);
        for (name, _) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            assert!(known.contains(name), "{method} {path} has no parameter {name}");
        }
        if let Some(schema) = operation.pointer("/requestBody/content/application~1json/schema") {
            let request = serde_json::from_slice(body.as_ref()).unwrap();
            assert_eq!(self.misfit(&request, schema), None, "the request of {method} {path}");
        }

        let answer = self.server.request(method, &route.replace("{name}", "orders"), Some(self.token), body);
        assert_eq!(answer.0, status, "{method} {route}: {}", answer.1);
        let answer = serde_json::from_str(&answer.1).unwrap();
        let response = operation["responses"].get(status.to_string()).unwrap_or(&operation["responses"]["default"]);
        let schema = &resolve(&self.document, response)["content"]["application/json"]["schema"];
        assert!(schema.is_object(), "{method} {path} has no schema for {status}");
        assert_eq!(self.misfit(&answer, schema), None, "{method} {route} answered {answer:#}");
        answer
    }

    #[track_caller]
    fn get(&self, route: &str) -> Value {
        self.call("GET", route, "", 200)
    }

    #[track_caller]
    fn post(&self, action: &str, body: impl AsRef<[u8]>) -> Value {
        self.call("POST", &format!("{PIPELINE}/{action}"), body, 200)
    }

    /// Says how `value` fails `schema`, if it does. Unlike JSON Schema, it refuses a member that is not described.
    fn misfit(&self, value: &Value, schema: &Value) -> Option<String> {
        let schema = resolve(&self.document, schema);
        if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            let misfits: Option<Vec<_>> = choices.iter().map(|choice| self.misfit(value, choice)).collect();
            return misfits.map(|misfits| misfits.join(", and "));
        }
        let is_allowed = schema.get("const").is_none_or(|only| only == value)
            && schema["enum"].as_array().is_none_or(|values| values.contains(value))
            && schema.get("type").is_none_or(|kinds| is_of_type(value, kinds));
        if !is_allowed {
            return Some(format!("{value} is not {schema}"));
        }
        match value {
            Value::Array(items) if schema.is_object() => items.iter().enumerate().find_map(|(index, item)| {
                self.misfit(item, schema["prefixItems"].get(index).unwrap_or(&schema["items"]))
            }),
            Value::Object(members) if schema.get("type").is_some() => {
                let mut required = schema["required"].as_array().into_iter().flatten();
                if let Some(name) = required.find(|name| !members.contains_key(name.as_str().unwrap())) {
                    return Some(format!("{name} is missing"));
                }
                members.iter().find_map(|(name, member)| match member_schema(schema, name) {
                    Some(schema) => self.misfit(member, schema).map(|why| format!("{name}: {why}")),
                    None => Some(format!("{name} is not described")),
                })
            }
            _ => None,
        }
    }
}

fn resolve<'a>(document: &'a Value, node: &'a Value) -> &'a Value {
    node["$ref"].as_str().map_or(node, |reference| document.pointer(&reference[1..]).expect(reference))
}

fn is_of_type(value: &Value, kind: &Value) -> bool {
    match (kind, value) {
        (Value::Array(kinds), _) => kinds.iter().any(|kind| is_of_type(value, kind)),
        (_, Value::Null) => kind == "null",
        (_, Value::Bool(_)) => kind == "boolean",
        (_, Value::Number(number)) => kind == "number" || (kind == "integer" && !number.is_f64()),
        (_, Value::String(_)) => kind == "string",
        (_, Value::Array(_)) => kind == "array",
        (_, Value::Object(_)) => kind == "object",
    }
}

fn member_schema<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    let mut patterns = object["patternProperties"].as_object().into_iter().flatten();
    let matching = patterns.find(|(pattern, _)| regex::Regex::new(pattern).unwrap().is_match(name));
    let other = object.get("additionalProperties").filter(|other| **other != false);
    object["properties"].get(name).or(matching.map(|(_, schema)| schema)).or(other)
}

/// The names of the parameters that these path items and operations have.
fn parameters(document: &Value, holders: &[&Value]) -> BTreeSet<String> {
    let all = holders.iter().filter_map(|holder| holder["parameters"].as_array()).flatten();
    all.map(|parameter| resolve(document, parameter)["name"].as_str().unwrap().to_owned()).collect()
}

/// Every name in a document that a client may depend on, each with its place.
fn names(document: &Value) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters") {
            let route = format!("{method} {path} {}", operation["operationId"]);
            names.extend(parameters(document, &[item, operation]).iter().map(|name| format!("{route} ?{name}")));
            let answers = operation["responses"].as_object().unwrap().iter();
            let bodies =
                answers.map(|(status, it)| (status.as_str(), it)).chain([("request", &operation["requestBody"])]);
            for (kind, body) in bodies.filter(|(_, body)| body.is_object()) {
                names.insert(format!("{route} {kind}"));
                for (media_type, content) in resolve(document, body)["content"].as_object().into_iter().flatten() {
                    add_fields(document, &content["schema"], &format!("{route} {kind} {media_type}"), &mut names);
                }
            }
        }
    }
    for (name, schema) in document["components"]["schemas"].as_object().unwrap() {
        add_fields(document, schema, name, &mut names);
    }
    names
}

fn add_fields(document: &Value, schema: &Value, place: &str, names: &mut BTreeSet<String>) {
    let schema = resolve(document, schema);
    names.insert(place.to_owned());
    let values = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
    names.extend(values.map(|value| format!("{place} = {value}")));
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        add_fields(document, property, &format!("{place}.{name}"), names);
    }
    let choices = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    for inner in choices.chain(schema.get("items")).chain(schema.get("additionalProperties")) {
        add_fields(document, inner, place, names);
    }
}

#[test]
fn the_document_keeps_every_released_route_parameter_schema_and_field() {
    let server = Server::start(&Team::new().to_string());
    let released = std::fs::read(root().join("tests/released/server/openapi.json")).unwrap();
    let released = names(&serde_json::from_slice(&released).unwrap());
    assert!(released.contains("Status.live.partitions.blocker.offset"));

    let served = names(&server.get(ADMIN_TOKEN, "/v1/openapi.json"));
    assert_eq!(released.difference(&served).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn dead_letters_and_redrives_fit_the_document() {
    let team = Team::new();
    let _dead = Kafka::shared().topic_named(format!("{}.dead", team.name), 1);
    let endpoint = Endpoint::start(|_| Answer::WithBody(400, "no".into()));
    let server = Server::start(&format!("{team}http = ['{}']", endpoint.url()));
    let caller = Caller { server: &server, token: &team.token, document: server.get(&team.token, "/v1/openapi.json") };
    let text = format!("{}\ndead_letter.topic = '{}.dead'\n{}", team.reading(), team.name, endpoint.sink(""));
    team.deploy(&server, &text).succeeds();
    team.input.produce(["a", "b"]);

    let route = format!("{PIPELINE}/dead-letters");
    wait_until("two letters", || caller.get(&route)["overview"]["total"] == 2);
    let page = caller.get(&format!("{route}?letters=1&after="));
    assert!(page["letters"][0]["explanation"] == "no" && page["next"].is_string(), "{page}");
    caller.call("POST", &format!("{route}/redrive"), json!({ "state": "empty" }).to_string(), 422);
}

#[test]
fn real_requests_and_answers_fit_the_document() {
    let team = Team::new();
    let server = Server::start(&team.to_string());
    let caller = Caller { server: &server, token: &team.token, document: server.get(&team.token, "/v1/openapi.json") };
    caller.get("/v1/whoami");
    caller.call("GET", PIPELINE, "", 404);

    let text = team.copying(
        "kafka.'linger.ms' = 0\nretry = { attempts = 1, give_up = 'stop' }\n[[transform]]\nplugin = 'a.wasm'\n\
         settings = { route = 'r', partition = 0, timestamp = 5, header = 'empty' }",
    );
    let deploy = json!({ "pipeline": text, "files": { "a.wasm": BASE64_STANDARD.encode(wasm("scripted")) } });
    caller.call("PUT", PIPELINE, deploy.to_string(), 200);
    let with_traffic = |ask: &(dyn Fn() -> Value + Sync)| {
        thread::scope(|scope| {
            let asking = scope.spawn(ask);
            while !asking.is_finished() {
                team.input.produce(["a", "!filter"]);
            }
            Some(asking.join().unwrap()).filter(|answer| answer["samples"] != json!([]))
        })
    };
    wait_for("a tapped record", || with_traffic(&|| caller.get(&format!("{PIPELINE}/tap?limit=2&for=60s"))));
    for (setting, member) in [("each=!invalid", "error"), ("inflate=70000", "omitted_bytes")] {
        let rehearse = || caller.post(&format!("rehearse?for=500ms&set={setting}"), wasm("scripted"));
        let report = wait_for("a rehearsal that saw records", || with_traffic(&rehearse));
        assert!(report["samples"][0]["candidate"].get(member).is_some(), "{report}");
    }

    caller.post("swap?stage=a&set=header=other&probation=1h", wasm("scripted"));
    team.input.produce(["!hold"]);
    wait_until("a held record", || caller.get(PIPELINE)["live"]["partitions"][0]["blocker"]["waits_for"] == "hold");
    caller.get("/v1/pipelines");
    caller.post("unstick", json!({ "topic": team.input.name(), "partition": 0, "remedy": "skip" }).to_string());
    caller.post("pause", "");
    assert!(caller.post("rollback", "").get("warnings").is_some());
    caller.post("seek", json!({ "position": "latest" }).to_string());
    caller.post("resume", "");
    caller.get(&format!("{PIPELINE}/logs?after=1&limit=5&wait=1ms&log=other"));
    caller.call("GET", &format!("{PIPELINE}/logs?limit=many"), "", 400);
    caller.call("DELETE", PIPELINE, "", 200);
}
