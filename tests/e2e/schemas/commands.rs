//! The commands that show and take decoded JSON, and the hint for framed bytes that were not decoded.

use serde_json::{Value, json};
use spouthost_tests::*;

use super::fixtures::*;
use crate::support::author::{AuthorDir, printed};
use crate::support::dead_letters::list_json;

/// Keeps writing the record until the command, which waits for records, has ended.
fn with_traffic(input: &Topic, record: &Record, command: Spout) -> Vec<Value> {
    let producer = input.kafka().producer(&[]);
    wait_until("the command to end", || {
        producer.send(input, [record.clone()]);
        !command.is_running()
    });
    printed(&command)
}

#[test]
fn run_with_no_file_prints_what_it_decodes() {
    let (registry, [input]) = (Registry::shared(), topics());
    let keys = Serializer::keys(&input, &primitive("long")).write([json!(7)]);
    input.produce(Serializer::values(&input, &orders(&input, 1)).write_into(keys, [order(ODD_LONG, 1)]));
    let run = |flags: &str| {
        let words = format!("run -b {} -t {input} --from earliest --to latest {flags}", input.kafka().servers());
        Spout::run(words.split(' '))
    };

    let spout = run(&format!("--decode value --schema-registry {}", registry.url()));
    assert_eq!(printed_json(spout.succeeds(), "value"), [order(ODD_LONG, 1)]);
    let spout = run(&format!("--decode key,value -X schema.registry.url={} --jq [$key,.id]", registry.url()));
    assert_eq!(printed_json(spout.succeeds(), "value"), [json!(["7", ODD_LONG])]);
    run("--decode value").exits_with(2).logged("--schema-registry");
}

#[test]
fn a_tap_and_a_rehearsal_show_json_and_plugin_test_takes_the_taps_lines() {
    let [input, output] = topics();
    let record = order_records(&input, 1, [ODD_LONG]).remove(0);
    let pipeline = decoding(&input).transform("builtin:redact", "settings.fields = 'email'");
    let pipeline = pipeline.with(encoding(&output, "value = 'source'"));
    let watched = Watched::start(&pipeline);
    input.produce([record.clone()]);
    output.wait_for_records(1);
    let masked = json!({ "id": ODD_LONG, "email": "***" });

    let sample = with_traffic(&input, &record, watched.call("tap", &["--count", "1"])).remove(0);
    assert_eq!(parsed(&sample["value"]), order(ODD_LONG, 1));
    assert_eq!(parsed(&sample["tuples"][0]["fields"]["value"]), masked);
    let tuples = printed(&AuthorDir::new().test(pipeline.path(), "", sample.to_string()));
    assert_eq!(parsed(&tuples[0]["fields"]["value"]), masked);

    let report = wait_for("a rehearsal that saw records", || {
        let rehearsal = watched.call("swap", &["builtin:passthrough", "--rehearse", "1s", "--json"]);
        with_traffic(&input, &record, rehearsal).pop().filter(|report| report["records"] != 0)
    });
    assert_eq!((&report["changed"], &report["failing"]), (&report["records"], &json!(0)), "{report}");
    assert_eq!(parsed(&report["samples"][0]["candidate"]["tuples"][0]["fields"]["value"]), order(ODD_LONG, 1));

    let report = wait_for("a rehearsal that saw records", || {
        let rehearsal = watched.call("swap", &["--jq", r#".email = "***""#, "--rehearse", "1s", "--json"]);
        with_traffic(&input, &record, rehearsal).pop().filter(|report| report["records"] != 0)
    });
    assert_eq!(report["same"], report["records"], "jq's JSON and the plugin's bytes are the same record: {report}");

    pipeline.group().wait_until_caught_up(&input);
    assert!(deserialize_values(&output.read()).iter().all(|datum| *datum == masked));
}

#[test]
fn dead_letters_are_listed_as_json_and_go_through_plugin_test() {
    let [input, dead] = topics();
    let record = order_records(&input, 1, [1]).remove(0);
    let cut = Record::new(&record.value.as_ref().unwrap()[..8]);
    input.produce([record.clone(), cut]);
    let pipeline = decoding(&input).with(jq(r#"error("order \(.id) is refused")"#)).dead_letters(&dead).bounded();
    pipeline.run().succeeds();

    let letters = list_json(&pipeline);
    assert_eq!(parsed(&letters[0]["value"]), order(1, 1));
    assert_eq!(letters.len(), 2, "a letter that cannot be decoded is listed too");

    let framed = json!({ "key": null, "value": { "base64": base64_of(&record) } });
    let samples = format!("{}\n{framed}\n{}", letters[0], letters[1]);
    let lines = printed(&AuthorDir::new().test(pipeline.path(), "", samples));
    let messages: Vec<_> = lines.iter().map(|line| line["message"].as_str().unwrap()).collect();
    assert_mentions(messages[0], &["order 1 is refused"]);
    assert_mentions(messages[1], &["order 1 is refused"]);
    assert_mentions(messages[2], &["email"]);
}

fn base64_of(record: &Record) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_STANDARD, record.value.as_ref().unwrap())
}

#[test]
fn framed_bytes_that_reach_a_json_stage_draw_a_hint_and_other_bad_json_does_not() {
    let [input] = topics();
    let by_guid = Serializer::values(&input, &orders(&input, 1)).in_headers().write([order(1, 1)]);
    input.produce([order_records(&input, 1, [1]), by_guid, vec![Record::new("{not json")]].concat());

    let redact = "[[transform]]\nplugin = 'builtin:redact'\nsettings.fields = 'email'";
    for_each([jq("."), redact.into()], |stage| {
        let [dead] = topics();
        Pipeline::reading(&input).with(stage).dead_letters(&dead).bounded().run().succeeds();
        let hints: Vec<_> = dead.read().iter().map(|letter| error_of(letter).contains("decode")).collect();
        assert_eq!(hints, [true, true, false], "{:?}", dead.read());
    });
}
