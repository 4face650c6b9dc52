//! A registry's properties and schema files, as the binary and a server read them.

use std::fs;

use serde_json::json;
use spouthost_tests::*;

use super::check;
use super::offline::Untouched;

const ORDER: &str = r#"{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}]}"#;

#[test]
fn a_pasted_consumers_properties_decode_its_topic() {
    let topic = Kafka::shared().topic(1);
    let id = Registry::shared().register(&format!("{topic}-value"), &Schema::avro(ORDER));
    topic.produce([Record::new(framed(id, [14]))]);
    let properties = format!(
        "\u{feff}bootstrap.servers={}\r\n\
         value.deserializer=io.confluent.kafka.serializers.KafkaAvroDeserializer\r\n\
         specific.avro.reader=true\r\n\
         schema.registry.url={}/\r\n\
         basic.auth.credentials.source=USER_INFO\r\n\
         basic.auth.user.info=me:open-sesame\r\n",
        topic.kafka().servers(),
        Registry::shared().url()
    );
    let pipeline = Pipeline::reading(&topic).bounded().with("kafka_config = 'client.properties'");
    fs::write(pipeline.folder().join("client.properties"), properties).unwrap();

    let spout = Spout::spawn(pipeline.command().args(["-X", "debug=conf"]));
    spout.succeeds().logged("`specific.avro.reader` is ignored").never_logged("sesame");
    assert_eq!(spout.tuples()[0].fields["value"], json!({ "id": 7 }));
}

#[test]
fn check_reads_schema_files_and_asks_no_registry() {
    let listener = Untouched::new();
    let pipeline = listener.pipeline(
        "source.decode = 'value'
        schema_registry.url = 'http://me:open-sesame@ADDRESS'
        sink = [{ type = 'kafka', topic = 'out', encode = { value = 'order.avsc' } }]",
    );
    fs::write(pipeline.folder().join("order.avsc"), ORDER.replace("long", "lnog")).unwrap();
    check(&pipeline).exits_with(2).logged("order.avsc").logged("lnog").never_logged("sesame");
    fs::write(pipeline.folder().join("order.avsc"), ORDER).unwrap();
    assert!(!check(&pipeline).succeeds().never_logged("sesame").stdout().contains("sesame"));
    listener.assert_untouched();
}

#[test]
fn a_tenant_encodes_with_its_uploaded_schema_also_after_a_restart() {
    let (tenant, token) = (unique("team"), unique("the-token-of"));
    let [input, output] = ["in", "out"].map(|end| Kafka::shared().topic_named(format!("{tenant}.{end}"), 1));
    let mut server = Server::start(&format!(
        "[tenant.{tenant}]\ntoken = '{token}'\nread = ['{input}']\nwrite = ['{output}']\nschema_registry.url = '{}'",
        Registry::shared().url()
    ));
    let text = |encoding: &str| {
        format!("source.topics = ['{input}']\n[[sink]]\ntype = 'kafka'\ntopic = '{output}'\nencode.value = {encoding}")
    };
    let schema = server.write("schemas/order.avsc", ORDER);

    let body = json!({ "pipeline": text(&format!("'{}'", schema.display())) }).to_string();
    let (status, answer) = server.request("PUT", "/v1/pipelines/orders", Some(&token), body);
    assert!(status == 400 && answer.contains("not among the uploaded files"), "{status}: {answer}");
    server.write("orders.toml", text("{ schema = 'schemas/order.avsc', subject = 'other-value' }"));
    server.spout(&token, ["deploy", "orders.toml"]).exits_with(2).logged("may not use subject `other-value`");

    server.write("orders.toml", text("'schemas/order.avsc'"));
    server.spout(&token, ["deploy", "orders.toml"]).succeeds();
    fs::remove_file(schema).unwrap();
    server.process().stop();
    server.restart();
    input.produce([r#"{"id": 7}"#]);
    let written = wait_for("the record", || output.read().pop());
    let ids = Registry::shared().ids(&format!("{output}-value"));
    assert_eq!(written.value, Some(framed(ids[0], [14])));
}

#[test]
fn a_watched_folder_runs_built_ins_and_follows_its_schema_file() {
    let tenant = unique("team");
    let [input, output] = ["in", "out"].map(|end| Kafka::shared().topic_named(format!("{tenant}.{end}"), 1));
    let server = Server::start(&format!(
        "[schema_registry]\nurl = '{}'\n[tenant.{tenant}]\nread = ['{input}']\nwrite = ['{output}']\npipelines = 'ours'",
        Registry::shared().url()
    ));
    server.write("ours/order.avsc", ORDER);
    let stages = "transform = [{ plugin = 'builtin:passthrough' }, { jq = '.id += 1' }]";
    let sink = format!("sink = [{{ type = 'kafka', topic = '{output}', encode = 'order.avsc' }}]");
    server.write("ours/orders.toml", format!("source.topics = ['{input}']\n{stages}\n{sink}"));
    let ids = || Registry::shared().ids(&format!("{output}-value"));
    input.produce([r#"{"id": 6}"#]);
    let written = wait_for("the record", || output.read().pop());
    assert_eq!(written.value, Some(framed(ids()[0], [14])));

    server.write("ours/order.avsc", ORDER.replace("long", "int"));
    wait_until("a record with the new schema", || {
        input.produce([r#"{"id": 6}"#]);
        ids().get(1).is_some_and(|id| output.read().pop().unwrap().value == Some(framed(*id, [14])))
    });
}
