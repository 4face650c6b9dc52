//! Swapping into a pipeline that has no stage, and back out, under `spout run`.

use std::fs;

use spouthost_tests::{Signal, Spout, listening_on, unique, wait_until_eq};

use super::*;

const TOKEN: &str = "the-token-of-this-run";

/// Sends one more record through, and returns what it became.
fn next_value(spout: &Spout, input: &Topic) -> String {
    let before = spout.tuples().len();
    input.produce([r#"{"n":1}"#]);
    let value = &spout.wait_for_tuples(before + 1)[before].fields["value"];
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

#[test]
fn a_reload_adds_changes_and_removes_the_only_stage() {
    let input = Kafka::shared().topic(1);
    let pipeline = Pipeline::reading(&input).with("source.start = 'earliest'");
    let (spout, file) = (pipeline.start(), fs::read_to_string(pipeline.path()).unwrap());
    assert_eq!(next_value(&spout, &input), r#"{"n":1}"#);
    for (stage, news, value) in [
        ("{ jq = '.n +' }", "cannot swap plugin jq", r#"{"n":1}"#),
        ("{ jq = '.n + 1' }", "swapped in plugin jq", "2"),
        ("{ jq = '.n + 2' }", "swapped in plugin jq", "3"),
        ("", "swapped in the default transformer", r#"{"n":1}"#),
        ("{ plugin = 'builtin:redact', settings.fields = 'n' }", "swapped in plugin redact", r#"{"n":"***"}"#),
    ] {
        let before = spout.log_lines(news).len();
        fs::write(pipeline.path(), format!("transform = [{stage}]\n{file}")).unwrap();
        spout.signal(Signal::HUP).wait_until(news, || spout.log_lines(news).len() > before);
        assert_eq!(next_value(&spout, &input), value);
    }
    spout.stop().never_logged("need a restart");
}

#[test]
fn dead_letters_tell_two_programs_apart_and_a_rollback_returns_to_each() {
    let (input, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let pipeline = Pipeline::reading(&input).dead_letters(&dead).with("source.start = 'earliest'");
    let spout = Spout::spawn(pipeline.command().args(["--listen", "127.0.0.1:0"]).env("SPOUT_TOKEN", TOKEN));
    let url = listening_on(&spout);
    let call = |verb: &str, flags: &[&str]| {
        let client = Spout::run([verb, pipeline.name(), "--server", &url, "--token", TOKEN].iter().chain(flags));
        client.succeeds().stdout()
    };
    assert_eq!(next_value(&spout, &input), r#"{"n":1}"#);
    call("swap", &["--jq", ".n", "--stage", "pick"]);
    assert_eq!(next_value(&spout, &input), "1");
    call("rollback", &[]);
    assert_eq!(next_value(&spout, &input), r#"{"n":1}"#);
    call("rollback", &[]);

    for (count, program) in (1..).zip([".n + 1", ".n + 2"]) {
        let said = call("swap", &["--jq", program]);
        input.produce(["not JSON"]);
        let letter = dead.wait_for_records(count).remove(count - 1);
        let version = &letter.header_text("spout.plugin").unwrap()[..12];
        assert!(said.ends_with(&format!("swapped pick to {version}\n")), "{said}");
        assert!(call("status", &[]).contains(&format!("pick {version}")));
    }
    let letters = dead.read();
    assert_ne!(letters[0].header_text("spout.plugin"), letters[1].header_text("spout.plugin"));
    call("rollback", &[]);
    assert_eq!(next_value(&spout, &input), "2");
    spout.stop();
}

#[test]
fn a_first_stage_goes_beside_a_topic_provider_and_not_in_its_place() {
    let region = unique("region").replace(['-', '_', '.'], "");
    let (input, output) = (Kafka::shared().topic_named(format!("{region}.orders"), 1), Kafka::shared().topic(1));
    let provider = plugin("by-region");
    let provider = format!("source.provider = {{ plugin = '{}', settings.region = '{region}' }}", provider.display());
    let live = Live::start(runner(&Pipeline::new(input.kafka()).with(provider).writing(&output)));
    let stages = || live.versions().unwrap().into_iter().map(|versions| versions.stage).collect::<Vec<_>>();
    assert_eq!(stages(), ["by_region"]);

    assert_refused(live.swap(version(&[]).stage("by_region")), "another world");
    live.swap(version(&[("header", "v=2")])).unwrap();
    assert_eq!(stages(), ["new", "by_region"]);
    input.produce(["record"]);
    wait_until_eq("the record", || marks(&output), ["2"]);
}
