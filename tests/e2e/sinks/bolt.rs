//! The `bolt` sink, with real bolts of pystorm and of Storm's own storm.py.

use std::fs;
use std::os::unix::process::CommandExt;
use std::time::Duration;

use rustix::process::{Pid, kill_process_group};
use serde_json::{Value, json};
use spouthost_tests::{Kafka, Pipeline, Signal, Spout, Topic, holds_for, plugin, root, wait_until};

/// Some values in a topic, a bolt of tests/bolts, and a topic for dead letters.
struct Rig {
    topic: Topic,
    dead: Topic,
    pipeline: Pipeline,
}

impl Rig {
    fn new(class: &str, values: &[&str], settings: &str) -> Rig {
        Rig::endless(class, "", values, &format!("source.end = 'latest'\n{settings}"))
    }

    /// `keys` is the rest of the sink's table.
    fn endless(class: &str, keys: &str, values: &[&str], settings: &str) -> Rig {
        Rig::from_file("bolts.py", class, keys, values, settings)
    }

    fn from_file(file: &str, class: &str, keys: &str, values: &[&str], settings: &str) -> Rig {
        let bolts = root().join("tests/bolts");
        assert!(bolts.join("libs/storm.py").exists(), "the libraries are missing: `tests/run e2e` fetches them");
        let (topic, dead) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
        topic.produce(values.iter().copied());
        let bolts = bolts.display();
        let command = format!("['env', 'PYTHONPATH={bolts}/libs', 'python3', '{bolts}/{file}', '{class}']");
        let pipeline = Pipeline::reading(&topic)
            .with(format!("[[sink]]\ntype = 'bolt'\ncommand = {command}\n{keys}"))
            .with("retry = { attempts = 1, backoff = { first = '10ms', max = '100ms' } }\ncommit.interval = '50ms'")
            .with(settings)
            .dead_letters(&dead);
        Rig { topic, dead, pipeline }
    }

    #[track_caller]
    fn run(&self) -> Spout {
        let spout = self.pipeline.run();
        spout.succeeds();
        assert_eq!(self.pipeline.group().committed(&self.topic), self.topic.ends());
        spout
    }

    /// Requires that only the record with `value` was given up, with `error` in its reason.
    #[track_caller]
    fn gave_up_only(&self, value: &str, error: &str) {
        let letters = self.dead.read();
        let [letter] = &letters[..] else { panic!("{letters:?}") };
        assert!(letter.text() == value && letter.header_text("spout.error").unwrap().contains(error), "{letter:?}");
    }
}

fn emits(spout: &Spout) -> Vec<Value> {
    spout.stdout().lines().map(|line| serde_json::from_str(line).expect("a line of JSON")).collect()
}

/// The distinct values in all emitted tuples, sorted.
fn emitted(spout: &Spout) -> Vec<String> {
    let tuples = emits(spout).into_iter().map(|emit| serde_json::from_value::<Vec<String>>(emit["tuple"].clone()));
    let mut values: Vec<_> = tuples.flat_map(Result::unwrap).collect();
    values.sort();
    values.dedup();
    values
}

/// The pids of a `Slow` bolt and its helper, once it holds a tuple.
fn pids(spout: &Spout) -> [u32; 2] {
    spout.wait_until("the bolt to take a tuple", || !spout.stdout().is_empty());
    serde_json::from_value(emits(spout)[0]["tuple"].clone()).unwrap()
}

fn wait_until_dead(pids: [u32; 2]) {
    // A zombie is dead, and in a container nobody may ever reap it.
    let is_dead = |pid: &u32| !fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z"));
    wait_until("the bolt and its helper to die", || pids.iter().all(is_dead));
}

#[test]
fn a_bolt_acks_emits_and_prints() {
    let rig = Rig::new("Shout", &["a", "print", "task ids", "é\nend\n"], "");
    let spout = rig.run();
    assert_eq!(emitted(&spout), ["A", "PRINT", "TASK IDS", "É\nEND\n"]);
    let anchor = json!({ "topic": rig.topic.name(), "partition": 0, "offset": 0 });
    assert_eq!(emits(&spout)[0], json!({ "stream": "default", "anchors": [anchor], "tuple": ["A"] }));
    spout
        .logged("bolt: a line")
        .logged("bolt: half a line")
        .logged("bolt: on stderr")
        .never_logged("starting it again");
    assert_eq!(rig.dead.read(), []);
}

#[test]
fn a_bolt_gets_its_conf_its_ticks_and_every_type_of_value() {
    let transform = format!("[[transform]]\nplugin = '{}'\nsettings.every_type = true", plugin("scripted").display());
    let rig = Rig::endless("Echo", "tick = '2s'\nconf.greeting = 'hello'", &["a"], &transform);
    let spout = rig.pipeline.start();
    rig.pipeline.group().wait_for_commits(&rig.topic, &[1]);
    let values = json!([null, null, true, 0, 1.5, "é", { "base64": "/wA=" }, { "a": [1] }]);
    assert_eq!(emits(spout.stop())[0]["tuple"], json!(["hello", 2, values]));
}

#[test]
fn a_fail_beats_the_ack_that_pystorm_sends_after_it() {
    let rig = Rig::new("Shout", &["a", "fail once", "fail", "b"], "retry.attempts = 3");
    assert_eq!(emitted(&rig.run()), ["A", "B", "FAIL ONCE"]);
    rig.gave_up_only("fail", "the bolt failed the tuple");
}

#[test]
fn only_the_record_that_kills_the_bolt_is_charged() {
    for mode in ["rewind", "record"] {
        for (poison, error) in [("raise", "ValueError: cannot handle this one"), ("crash", "exited with status 3")] {
            let rig = Rig::new("Shout", &["a", "b", poison, "c", "d"], &format!("retry.mode = '{mode}'"));
            let spout = rig.run();
            assert_eq!(emitted(&spout), ["A", "B", "C", "D"], "{mode} {poison}");
            spout.never_logged("value='raise'");
            rig.gave_up_only(poison, error);
        }
    }
}

#[test]
fn only_the_record_that_hangs_the_bolt_is_charged() {
    let rig = Rig::new("Shout", &["a", "hang", "b", "c"], "retry.timeout = '3s'");
    assert_eq!(emitted(&rig.run()), ["A", "B", "C"]);
    rig.gave_up_only("hang", "hung");
}

#[test]
fn a_tuple_that_is_never_answered_times_out() {
    let rig = Rig::new("Forgetful", &["a", "ignore", "b"], "retry.timeout = '3s'");
    rig.run().never_logged("starting it again");
    rig.gave_up_only("ignore", "neither acked nor failed");
}

#[test]
fn an_emit_that_pystorm_drops_fails_its_record() {
    let rig = Rig::new("Shout", &["a", "unwritable", "b"], "");
    assert_eq!(emitted(&rig.run()), ["A", "B"]);
    rig.gave_up_only("unwritable", "JSON cannot hold");
}

#[test]
fn a_batching_bolt_gets_its_ticks() {
    let rig = Rig::new("Batches", &["a", "b", "c", "d", "e"], "");
    let spout = rig.run();
    assert_eq!(emitted(&spout), ["a", "b", "c", "d", "e"]);
    assert!(emits(&spout).iter().any(|emit| emit["stream"] == "batches" && emit["anchors"][1].is_object()));
}

#[test]
fn a_bolt_that_takes_a_tick_for_a_tuple_is_told_of_the_setting() {
    for (class, symptom) in [
        ("Forwards", "anchored to a tick"),
        ("Raises", "failed on a tick tuple with IndexError"),
        ("Dies", "exited with status 0 on a tick tuple"),
    ] {
        let rig = Rig::from_file("plain.py", class, "", &["a"], "");
        let spout = rig.pipeline.start();
        assert!(spout.wait_for_log(symptom).contains(r#"`tick = "never"`"#), "{class}");
        rig.pipeline.group().wait_for_commits(&rig.topic, &[1]);
        spout.stop();
        assert_eq!(rig.dead.read(), []);
    }
}

#[test]
fn a_bolt_can_do_without_ticks() {
    let rig = Rig::from_file("plain.py", "Waits", "tick = 'never'", &["a"], "source.end = 'latest'");
    assert_eq!(emitted(rig.run().never_logged("starting it again")), ["a"]);
}

#[test]
fn a_batch_that_raises_costs_only_the_culprit() {
    let rig = Rig::new("Batches", &["a", "raise", "b"], "");
    assert_eq!(emitted(&rig.run()), ["a", "b"]);
    rig.gave_up_only("raise", "ValueError");
}

#[test]
fn a_bolt_that_cannot_start_is_an_error() {
    let rig = Rig::new("Fragile", &["a"], "");
    fs::write(rig.pipeline.folder().join("broken"), "").unwrap();
    rig.pipeline
        .run()
        .exits_with(2)
        .logged("exited with status 1 (its last line on stderr: RuntimeError: the database");

    let missing = Pipeline::reading(&rig.topic).with("[[sink]]\ntype = 'bolt'\ncommand = ['./no-such-bolt']");
    missing.run().exits_with(2).logged("no-such-bolt");
}

#[test]
fn a_bolt_that_cannot_restart_is_waited_for() {
    let rig = Rig::endless("Fragile", "", &["a"], "");
    let spout = rig.pipeline.start();
    rig.pipeline.group().wait_for_commits(&rig.topic, &[1]);
    let broken = rig.pipeline.folder().join("broken");
    fs::write(&broken, "").unwrap();
    rig.topic.produce(["raise", "b"]);
    spout.wait_until("three failed starts", || spout.log_lines("the database is away); starting it again").len() >= 3);
    fs::remove_file(broken).unwrap();
    rig.pipeline.group().wait_for_commits(&rig.topic, &[3]);
    assert_eq!(emitted(spout.stop()), ["A", "B"]);
    rig.gave_up_only("raise", "ValueError");
}

#[test]
fn an_ack_does_not_count_until_the_emit_is_written() {
    let large = "x".repeat(200_000);
    let rig = Rig::new("Shout", &[&large], "");
    let spout = rig.pipeline.start_blocked();
    rig.pipeline.group().wait_for_commits(&rig.topic, &[0]);
    spout.wait_for_unread_output();
    holds_for(Duration::from_secs(3), "nothing is committed", || rig.pipeline.group().committed(&rig.topic) == [0]);
    spout.close_stdout();
    spout.succeeds();
    assert_eq!(rig.pipeline.group().committed(&rig.topic), [0]);
}

#[test]
fn ctrl_c_lets_the_bolt_finish_and_leaves_no_process() {
    let rig = Rig::new("Slow", &["a"], "");
    let spout = Spout::spawn(rig.pipeline.command().process_group(0));
    let pids = pids(&spout);
    kill_process_group(Pid::from_raw(spout.pid() as i32).unwrap(), Signal::INT).unwrap();
    spout.wait_for_log("draining");
    holds_for(Duration::from_millis(500), "the drain waits for the bolt", || spout.is_running());
    fs::write(rig.pipeline.folder().join("go"), "").unwrap();
    spout.succeeds().never_logged("KeyboardInterrupt");
    assert_eq!(rig.pipeline.group().committed(&rig.topic), [1]);
    wait_until_dead(pids);
}

#[test]
fn a_busy_bolt_does_not_survive_kill_9() {
    let rig = Rig::new("Slow", &["a"], "");
    let spout = rig.pipeline.start();
    let pids = pids(&spout);
    spout.kill();
    wait_until_dead(pids);
}
