//! Rehearsals and taps.

use std::time::Duration;

use serde_json::{Value, json};
use spouthost::swap::Rehearsal;
use spouthost_tests::{PATIENCE, Record, wait_for};

use super::*;

/// Rehearses, with `values` coming in again and again, until a report has seen them all.
fn rehearse(live: &Live, input: &Topic, candidate: &Swap, values: &[&str]) -> Rehearsal {
    let (producer, mut time) = (input.kafka().producer(&[]), Duration::from_millis(250));
    wait_for("a rehearsal that saw enough", || {
        time *= 2;
        std::thread::scope(|scope| {
            let rehearsal = scope.spawn(|| live.rehearse(candidate.clone(), time).unwrap());
            while !rehearsal.is_finished() {
                producer.send(input, values.iter().copied());
                std::thread::sleep(time / 20);
            }
            Some(rehearsal.join().unwrap()).filter(|report| report.records >= 2 * values.len() as u64)
        })
    })
}

#[test]
fn a_rehearsal_sorts_results_and_changes_nothing() {
    let (input, output, pipeline) = copying(1, "settings.markers = false");
    let live = Live::start(runner(&pipeline));
    let report = rehearse(&live, &input, &version(&[("header", "v=1")]), &["same", "!filter", "!invalid"]);

    assert!(report.same > 0 && report.changed > 0 && report.failing > 0, "{report}");
    assert_eq!((report.same + report.changed + report.failing, report.fixed), (report.records, 0));
    for sample in &report.samples {
        let error = sample.candidate["error"].as_str().unwrap_or_default();
        assert_eq!(sample.live["tuples"][0]["fields"]["value"], if error.is_empty() { "!filter" } else { "!invalid" });
        assert_eq!(sample.candidate["tuples"], json!([]));
    }
    assert!(report.to_string().contains("marked invalid"), "{report}");
    assert_eq!(report.candidate.sha256.as_deref(), Some(OTHER_BUILD.sha256()));
    assert!([&report.live, &report.candidate].iter().all(|cost| cost.micros_per_record > 0.0 && cost.memory > 0));

    pipeline.group().wait_until_caught_up(&input);
    assert_eq!(output.values(), input.values());
    assert_eq!(live.stage().previous, None);
}

#[test]
fn a_tap_shows_records_with_their_tuples_until_the_pipeline_ends() {
    let (input, _output, pipeline) = copying(1, "");
    let live = Live::start(runner(&pipeline.with("retry.give_up = 'skip'")));
    assert_refused(live.tap(0), "1 to 1000");
    let (mut tap, mut slow) = (live.tap(100).unwrap(), live.tap(1).unwrap());
    input.produce([
        Record::new("a").key("k").timestamp(4_000_000_000),
        Record::new("!filter"),
        Record::new("!invalid"),
    ]);

    let [first, filtered, refused] =
        [(); 3].map(|()| serde_json::from_str::<Value>(&tap.next(PATIENCE).unwrap().unwrap()).unwrap());
    let tuple = json!({ "stream": "default", "fields": { "key": "k", "value": "a" }, "headers": [["v", "1"]] });
    let record = json!({
        "topic": input.name(), "partition": 0, "offset": 0, "timestamp": 4_000_000_000_i64,
        "key": "k", "value": "a", "headers": [], "tuples": [tuple],
    });
    assert_eq!(first, record);
    assert_eq!((&filtered["tuples"], &filtered["error"]), (&json!([]), &Value::Null));
    assert_eq!(refused["error"], "scripted: invalid: marked invalid");
    assert!(slow.next(PATIENCE).unwrap().is_some());
    live.finish();
    assert!(tap.next(PATIENCE).is_err());
}

#[test]
fn a_pipeline_can_forbid_samples() {
    let (input, _output, pipeline) = copying(1, "");
    let live = Live::start(runner(&pipeline.with("samples = false")));
    assert_refused(live.tap(1), "`samples = false`");
    let report = rehearse(&live, &input, &version(&[]), &["secret"]);
    assert_eq!((report.changed, report.samples.len()), (report.records, 0));
}
