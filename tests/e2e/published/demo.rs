//! `spout demo`, and the plugin that is built into it.

use spouthost_tests::{Kafka, Pipeline, Record, Spout, plugin, root};

#[test]
fn the_demo_shows_a_failure_the_rewind_and_the_commit() {
    let spout = Spout::spawn(Spout::command().arg("demo").env("PATH", ""));
    assert_eq!(spout.succeeds().values(), ["HELLO", "FROM KAFKA", "A FLAKY RECORD", "THROUGH A SANDBOX", "TO STDOUT"]);
    let log = spout.log();
    let rewind = log.find("rewinding to topic greetings partition 0 offset 2").expect(&log);
    assert!(log[rewind..].contains("committed topic greetings partition 0 offset 5"), "{log}");
}

/// Compilers differ, so the two are compared by what they do, and not byte for byte.
#[test]
fn the_embedded_plugin_does_what_its_source_says() {
    let topic = Kafka::shared().topic(1);
    topic.produce([Record::new("straße").key("k"), Record::new("flaky"), Record::new([0xff]), Record::tombstone()]);
    let [embedded, rebuilt] = [root().join("host/cli/src/demo.wasm"), plugin("demo")].map(|wasm| {
        let spout = Pipeline::reading(&topic).transform(wasm, "").bounded().run();
        assert_eq!(spout.succeeds().log_lines("rewinding").len(), 1);
        spout.stdout()
    });
    assert!(rebuilt.contains("STRASSE") && rebuilt.lines().count() == 4, "{rebuilt}");
    assert_eq!(embedded, rebuilt, "copy target/wasm32-wasip2/plugin/demo.wasm to host/cli/src");
}
