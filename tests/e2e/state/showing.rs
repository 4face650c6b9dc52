//! `spout state`, the metrics of state, and `spout plugin test`.

use serde_json::{Value, json};
use spouthost_tests::{ADMIN_TOKEN, Record, plugin, request};

use super::Stateful;
use crate::support::Watched;
use crate::support::author::{AuthorDir, printed};

#[test]
fn get_and_list_show_what_is_committed_and_the_metrics_its_size() {
    let it = Stateful::counting(2, "");
    it.feed(0..25);
    it.input.produce([Record::new("x").key("\x1b[2Jevil"), Record::new("x").key([0xff])]);
    let watched = Watched::start(&it);
    watched.wait_for_status(&["remembers", "12 keys", it.changelog.name()]);
    it.catch_up();
    let entries = |verb, flags: &[&str]| printed(&watched.call(verb, &[flags, &["--json"]].concat())).remove(0);
    let expected = json!([{ "topic": it.input.name(), "partition": 1, "stage": "tally", "key": "3", "value": "3", "expires_ms": null }]);
    watched.spout.wait_until("the count", || entries("state get", &["3"])["entries"] == expected);
    let keys = |found: Value| {
        json!([Vec::from_iter(found["entries"].as_array().unwrap().iter().map(|it| &it["key"])), found["more"]])
    };
    assert_eq!(keys(entries("state list", &["-p", "1", "-n", "2"])), json!([["1", "3"], true]));
    assert_eq!(keys(entries("state list", &["--prefix", "7"])), json!([["7"], false]));
    assert_eq!(keys(entries("state list", &["--stage", "other"])), json!([[], false]));
    let table = watched.call("state list", &[]).succeeds().stdout();
    assert!(table.contains("evil") && !table.contains('\x1b') && table.contains(r#"{"base64":"/w=="}"#), "{table}");
    watched.call("state get", &["absent"]).exits_with(1).logged("is not in the state");

    let (_, metrics) = request(&watched.url, "GET", "/metrics", Some(ADMIN_TOKEN), "");
    let at = format!(r#"{{pipeline="{}",topic="{}",partition="1"}}"#, it.name(), it.input);
    for line in [format!("spout_state_keys{at} 5"), format!("spout_state_restore_lag_records{at} 0")] {
        assert!(metrics.contains(&line), "{line} is not in {metrics}");
    }
}

#[test]
fn a_pipeline_that_forbids_samples_shows_no_state() {
    let it = Stateful::counting(1, "").with("samples = false");
    let watched = Watched::start(&it);
    watched.wait_for_status(&["remembers"]);
    watched.call("state list", &[]).exits_with(2).logged("`samples = false`");
    watched.call("state get", &["k"]).exits_with(2).logged("`samples = false`");
}

#[test]
fn a_plugin_test_starts_empty_each_time_and_keeps_partitions_apart() {
    let samples = [("a", 0), ("b ^invalid", 0), ("c", 1), ("d", 0)];
    let samples =
        samples.map(|(value, partition)| json!({ "key": "k", "value": value, "partition": partition }).to_string());
    for _ in 0..2 {
        let lines = printed(&AuthorDir::new().test(plugin("tally"), "", samples.join("\n")));
        let values = Vec::from_iter(lines.iter().map(|line| &line["fields"]["value"]));
        assert_eq!(json!(values), json!(["a #1", null, "c #1", "d #2"]));
    }
}
