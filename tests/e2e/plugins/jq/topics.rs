//! `jq` stages between real topics.

use spouthost_tests::{Kafka, Pipeline, Record};

use crate::support::dead_letters::list_json;

#[test]
fn each_output_gets_its_key_route_and_headers_and_a_delete_follows_its_row() {
    let kafka = Kafka::shared();
    let (input, dead) = (kafka.topic(1), kafka.topic(1));
    let output = kafka.topic_named(format!("{input}.eu"), 1);
    let record = |record: Record| record.key("eu:1").header("trace", [0xff]).header("secret", "s").header("n", "old");
    input.produce([
        record(Record::new(r#"{"rows":[{"n":1},{"n":2}]}"#)),
        record(Record::new(r#"{"rows":[{"n":3},null]}"#)),
        record(Record::new("{}")),
        record(Record::tombstone()),
        Record::tombstone(),
    ]);
    let pipeline = Pipeline::reading(&input).dead_letters(&dead).bounded().with(format!(
        r#"
        sink = [{{ type = "kafka", topic = "{input}.{{route}}" }}]
        [[transform]]
        jq.value = 'if .rows then .rows[] else tombstone end'
        jq.key = '$key[3:]'
        jq.route = '$key[:2]'
        jq.headers = '{{n, secret: null}}'
        "#
    ));
    pipeline.run().succeeds();

    let written = |record: Record, n: Option<&str>| {
        let record = record.key("1").header("trace", [0xff]);
        n.into_iter().fold(record, |record, n| record.header("n", n))
    };
    let expected = [
        written(Record::new(r#"{"n":1}"#), Some("1")),
        written(Record::new(r#"{"n":2}"#), Some("2")),
        written(Record::tombstone(), None),
        written(Record::tombstone(), None),
    ];
    let found: Vec<_> =
        output.read().into_iter().map(|record| Record { offset: 0, timestamp: None, ..record }).collect();
    assert_eq!(found, expected);
    let given_up: Vec<_> = list_json(&pipeline).iter().map(|letter| letter["offset"].clone()).collect();
    assert_eq!(given_up, [1, 4]);
}

#[test]
fn without_a_value_program_the_value_keeps_its_bytes() {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let values: [&[u8]; 2] = [b"{ \"a\": \"\\u0041\" }\n", &[0, 0xff]];
    input.produce(values.map(|value| Record::new(value).key("k")));
    let stage = "transform = [{ jq = { key = '$key | ascii_upcase' } }]";
    Pipeline::reading(&input).writing(&output).with(stage).bounded().run().succeeds();
    let found: Vec<_> = output.read().into_iter().map(|record| (record.key.unwrap(), record.value.unwrap())).collect();
    assert_eq!(found, values.map(|value| (b"K".to_vec(), value.to_vec())));
}

#[test]
fn an_endless_or_greedy_program_costs_only_its_record() {
    let programs = [
        "repeat(1)",
        "def f: f; f",
        "def f: 1 + f; f",
        "range(1e18) | empty",
        "[range(1e18)]",
        r#""x" * 1e10"#,
        r#""x" * 1e9"#,
        r#""x" * 2e6"#,
        "[] | .[5e7] = 1",
        "reduce range(1e5) as $n (1; [.])",
    ];
    let kafka = Kafka::shared();
    let (input, output, dead) = (kafka.topic(1), kafka.topic(1), kafka.topic(1));
    input.fill(2 * programs.len() as u64);
    let branch = |(n, program)| format!("if $offset == {} then ({program}) el", 2 * n);
    let program = programs.iter().enumerate().map(branch).collect::<String>() + "se $offset end";
    let limits = "{ time = '200ms', memory = '32MiB', output = '1MiB' }";
    let stage = format!("[[transform]]\njq = '{program}'\nlimits = {limits}");
    let pipeline = Pipeline::reading(&input).writing(&output).dead_letters(&dead).with(stage).bounded();
    pipeline.run().succeeds();

    let offsets = |first: usize| (0..programs.len()).map(move |n| (2 * n + first).to_string()).collect::<Vec<_>>();
    assert_eq!(output.values(), offsets(1));
    let letters = list_json(&pipeline);
    assert_eq!(letters.iter().map(|letter| letter["offset"].to_string()).collect::<Vec<_>>(), offsets(0));
    for error in letters.iter().map(|letter| letter["error"].as_str().unwrap()) {
        assert!(["limit", "stack", "2 GiB"].iter().any(|cause| error.contains(cause)), "{error}");
    }
}
