//! Samples and dead letters of a pipeline that decodes, with its registry and without.

use serde_json::json;
use spouthost_tests::{Kafka, Pipeline, Registry, RegistryProxy, Schema, Serializer};

use crate::support::author::{AuthorDir, printed};

#[test]
fn json_samples_need_no_registry_and_one_that_is_down_is_named() {
    let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let keys = Serializer::keys(&input, &Schema::avro(json!({"type": "string"}))).write([json!("ada"), json!("bo")]);
    let order = Schema::avro(json!({"type": "record", "name": "Order", "fields": [{"name": "id", "type": "int"}]}));
    input.produce(Serializer::values(&input, &order).write_into(keys, [json!({"id": 1}), json!({"id": 2})]));
    let pipeline = Pipeline::reading(&input).with("transform = [{ jq = 'error(\"no\")' }]");
    let pipeline = pipeline.dead_letters(&dead).bounded();
    pipeline.run().succeeds();
    let (dir, down) = (AuthorDir::new(), RegistryProxy::closed());
    let [up, down] =
        [Registry::shared().url(), &down.url()].map(|url| format!("--decode key,value --schema-registry {url}"));

    let list = |flags: &str| dir.run(&format!("dead-letters list {} --json {flags}", pipeline.path().display()));
    let (stored, decoded, undecoded) = (list(""), list(&up), list(&down));
    assert_eq!(printed(&decoded)[1]["value"], r#"{"id":2}"#);
    assert_eq!(printed(&undecoded), printed(&stored));
    assert_eq!(undecoded.log_lines("the schema registry is unavailable").len(), 1);

    let run = dir.run(&format!("run -b {} -t {input} --from earliest {up}", input.kafka().servers()));
    assert_eq!(printed(&run)[0]["fields"], json!({"key": "ada", "value": {"id": 1}}));
    let test = |flags: &str, samples: String| dir.test("builtin:passthrough", flags, samples);
    let expected = json!({"key": r#""ada""#, "value": r#"{"id":1}"#});
    for (flags, samples) in [(&up, stored.stdout()), (&down, decoded.stdout()), (&down, run.stdout())] {
        assert_eq!(printed(&test(flags, samples))[0]["fields"], expected);
    }
    test(&down, stored.stdout()).exits_with(1).logged("the schema registry is unavailable");
}
