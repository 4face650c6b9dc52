//! Several `[[transform]]` tables.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use spouthost::TopicPartition;
use spouthost::batch::{Records, Value};
use spouthost::sandbox::{PluginSpec, WasmTransformer};
use spouthost::transform::{Chain, Setting, Transformer};
use spouthost_tests::{Kafka, Pipeline, Record, Spout, plugin};

#[test]
fn records_pass_through_every_stage_and_an_error_names_its_own() {
    let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let values = [r#"[{"t":"aside","pin":1},{"pin":2}]"#, r#"[{"pin":3},"!invalid"]"#, "{}", r#"[4,"!retry:3"]"#];
    input.produce(values.map(Record::new));
    let pipeline = Pipeline::reading(&input)
        .transform(plugin("split"), "")
        .transform(plugin("route"), "settings = { field = 't', streams = 'aside' }")
        .transform(plugin("scripted"), "name = 'judge'")
        .transform(plugin("redact"), "settings.fields = 'pin'")
        .dead_letters(&dead)
        .bounded();

    let tuples = pipeline.run().succeeds().tuples();
    assert_eq!(
        tuples.iter().map(|tuple| (tuple.offset, &*tuple.stream, tuple.text())).collect::<Vec<_>>(),
        [
            (0, "aside", r#"{"t":"aside","pin":1}"#),
            (0, "default", r#"{"pin":"***"}"#),
            (3, "default", "4"),
            (3, "default", r#""!retry:3""#)
        ]
    );
    let letters = dead.read();
    assert_eq!(letters.len(), 2);
    for (letter, (value, stage, name)) in
        letters.iter().zip([(values[1], "judge", "scripted"), (values[2], "split", "split")])
    {
        let sha256 = format!("{:x}", Sha256::digest(std::fs::read(plugin(name)).unwrap()));
        assert_eq!((letter.text(), letter.header_text("spout.stage")), (value, Some(stage)));
        assert_eq!(letter.header_text("spout.plugin"), Some(&*sha256));
    }
    assert_eq!(pipeline.group().committed(&input), input.ends());
}

#[test]
fn check_warns_of_a_stream_that_bypasses_a_later_stage() {
    let route = ("route", "settings = { field = 't', streams = 'aside' }");
    let redact = ("redact", "settings.fields = 'pin'");
    let warnings = |stages: [(&str, &str); 2], sinks: &str| {
        let pipeline = Pipeline::new(&Kafka::shared()).with("source.topics = ['orders']").with(sinks);
        let pipeline = stages.iter().fold(pipeline, |pipeline, (name, keys)| pipeline.transform(plugin(name), keys));
        Spout::spawn(Spout::command().arg("check").arg(pipeline.path())).succeeds().log_lines("bypasses")
    };
    let [warning] = &warnings([route, redact], "")[..] else { panic!("there should be one warning") };
    assert!(warning.contains("stream `aside` of stage `route`") && warning.contains("bypasses `redact`"), "{warning}");
    assert!(warnings([redact, route], "").is_empty());
    let dropped = "sink = [{ type = 'drop', streams = 'aside' }, { type = 'stdout', streams = 'default' }]";
    assert!(warnings([route, redact], dropped).is_empty());
}

#[test]
fn one_instance_takes_all_the_pieces_of_a_record() {
    let mut counter = PluginSpec::new(plugin("scripted"));
    counter.settings.push(("value".into(), Setting::Text("count".into())));
    let stages =
        [PluginSpec::new(plugin("split")), counter].map(|it| Box::new(WasmTransformer::load(&it).unwrap()) as _);
    let mut records = Records::with_capacity(TopicPartition::new("orders", 0), 0, 0);
    records.push(0, None, None, Some(format!("{:?}", [0; 500]).as_bytes()), []);

    let tuples = Chain::new(stages.into()).unwrap().transform_batch(&Arc::new(records), 0..1, 1).unwrap().tuples;
    assert_eq!(tuples.get(499).value(), Some(Value::Integer(500)));
}
