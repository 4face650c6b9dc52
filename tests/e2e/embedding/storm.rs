//! `spout storm`: in a real Storm topology, and with a test in Storm's place for the details of the protocol.

use std::collections::HashSet;
use std::io::{self, PipeWriter, Write};
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use spouthost_tests::{Kafka, Pipeline, Record, Signal, Spout, Topic, holds_for, numbers, plugin, root, wait_for};

/// Storm's side of one spout task.
struct Task {
    spout: Spout,
    stdin: PipeWriter,
    frames_read: usize,
}

impl Task {
    fn launch(pipeline: &Pipeline, fields: &[&str], conf: Value) -> Task {
        let (reader, stdin) = io::pipe().unwrap();
        let spout = Spout::spawn(Spout::command().arg("storm").arg(pipeline.path()).stdin(reader));
        let mut task = Task { spout, stdin, frames_read: 0 };
        let context = json!({ "taskid": 3, "stream->outputfields": { "default": fields } });
        task.write(json!({ "conf": conf, "pidDir": pipeline.folder(), "context": context }));
        task
    }

    fn start(pipeline: &Pipeline) -> Task {
        Task::start_with(pipeline, json!({}))
    }

    fn start_with(pipeline: &Pipeline, conf: Value) -> Task {
        let mut task = Task::launch(pipeline, &["key", "value"], conf);
        let pid = task.spout.pid();
        assert_eq!(task.read(), json!({ "pid": pid }));
        assert!(pipeline.folder().join(pid.to_string()).exists());
        assert!(task.command("activate", &json!("")).is_empty());
        task
    }

    fn write(&mut self, message: Value) {
        // A spout that has refused its file is found out by its exit code.
        let _ = self.stdin.write_all(format!("{message}\nend\n").as_bytes());
    }

    fn read(&mut self) -> Value {
        self.spout.wait_until("a frame", || self.spout.stdout().matches("\nend\n").count() > self.frames_read);
        self.frames_read += 1;
        serde_json::from_str(self.spout.stdout().split("\nend\n").nth(self.frames_read - 1).unwrap()).unwrap()
    }

    /// The emits that come before the command's `sync`.
    fn command(&mut self, command: &str, id: &Value) -> Vec<Value> {
        self.write(json!({ "command": command, "id": id }));
        let frames = std::iter::repeat_with(|| self.read()).take_while(|frame| frame["command"] != "sync");
        frames.filter(|frame| frame["command"] != "log").collect()
    }

    fn poll(&mut self) -> Option<Value> {
        let mut emits = self.command("next", &json!(""));
        assert!(emits.len() <= 1, "Storm checks its pending limit only between commands");
        emits.pop()
    }

    fn take<const N: usize>(&mut self) -> [Value; N] {
        std::array::from_fn(|_| wait_for("an emit", || self.poll()))
    }
}

fn three_records(settings: &str) -> (Topic, Pipeline) {
    let topic = Kafka::shared().topic(1);
    topic.fill(3);
    let pipeline = Pipeline::reading(&topic).with(settings);
    (topic, pipeline)
}

#[test]
fn a_real_topology_acks_every_record_in_the_end() {
    let example = root().join("docs/examples/storm");
    assert!(example.join("classes/Topology.class").exists(), "Storm is missing: `tests/run e2e` builds the example");
    let topic = Kafka::shared().topic(4);
    let pipeline = Pipeline::reading(&topic).with("retry.mode = 'record'").quick_rebalances();
    let pipeline = pipeline.transform(plugin("scripted"), "settings.value = 'json'");
    // The topology serializes every tuple. This one has a map, a list and a long decimal.
    let document = r#"[{"n":0.30000000000000004}]"#;
    topic.produce([Record::new(document).key(b"\xff")]);
    let mut java = Command::new("java");
    java.args(["-Xmx700m", "-XX:TieredStopAtLevel=1", "-cp", &format!("{0}/classes:{0}/libs/*", example.display())]);
    java.arg(format!("-Djava.io.tmpdir={}", pipeline.folder().display())).current_dir(pipeline.folder());
    let storm = Spout::spawn(java.arg("Topology").arg(Spout::binary()).arg(pipeline.path()));
    let reported = |verdict: &str, word: usize| -> HashSet<String> {
        let stdout = storm.stdout();
        let lines = stdout.lines().filter(|line| line.starts_with(verdict));
        lines.filter_map(|line| line.split(' ').nth(word).map(String::from)).collect()
    };

    // Records keep coming until both tasks have had some, however long the second takes to get its partitions.
    storm.wait_until("both tasks to join", || pipeline.group().members().len() == 2);
    let mut count = 0;
    storm.wait_until("tuples from both tasks", || {
        topic.fill_with(count..count + 40);
        count += 40;
        count >= 200 && reported("acked ", 4).len() == 2
    });
    pipeline.group().wait_until_caught_up(&topic);
    let mut acked = reported("acked ", 1);
    assert!(acked.remove(document) && !storm.stdout().contains("cannot serialize"));
    assert_eq!(numbers(acked), Vec::from_iter(0..count));
    assert!(!reported("failed ", 1).is_empty() && !reported("ignored ", 1).is_empty());
    storm.kill();
    spouthost_tests::wait_until("the tasks to leave", || pipeline.group().members().is_empty());
}

#[test]
fn storms_verdicts_drive_the_commit_and_only_storm_times_out() {
    let (topic, pipeline) = three_records("retry = { mode = 'record', timeout = '100ms' }\ncommit.interval = '1h'");
    let mut task = Task::start(&pipeline);
    let [first, second, third] = task.take();
    let expected = json!({ "command": "emit", "id": first["id"], "stream": "default", "tuple": ["k0", "0"], "need_task_ids": false });
    assert!(first == expected && first["id"].is_string(), "{first}");
    holds_for(Duration::from_millis(600), "nothing is sent again", || task.poll().is_none());

    for (verdict, emit) in [("ack", &third), ("ack", &first), ("fail", &second), ("ack", &second)] {
        task.command(verdict, &emit["id"]);
    }
    task.command("ack", &json!("not ours"));
    let [again] = task.take();
    assert!(again["tuple"] == second["tuple"] && again["id"] != second["id"]);
    task.command("deactivate", &json!(""));
    assert_eq!(pipeline.group().committed(&topic), [1]);

    task.command("ack", &again["id"]);
    task.spout.signal(Signal::TERM).succeeds();
    assert_eq!(pipeline.group().committed(&topic), [3]);
}

#[test]
fn the_end_of_input_commits_without_waiting_for_acks_that_cannot_come() {
    let (topic, pipeline) = three_records("commit = { interval = '1h', drain = '10m' }");
    let mut task = Task::start(&pipeline);
    let [first, _] = task.take();
    task.command("ack", &first["id"]);
    drop(task.stdin);
    task.spout.succeeds();
    assert_eq!(pipeline.group().committed(&topic), [1]);
}

#[test]
fn the_log_goes_to_storm_in_frames() {
    let (topic, pipeline) = three_records("retry = { attempts = 1, give_up = 'skip' }");
    let mut task = Task::start(&pipeline);
    let [first] = task.take();
    task.command("fail", &first["id"]);
    wait_for("a warning", || {
        task.poll();
        task.spout.stdout().lines().find(|line| line.contains(r#""level":3"#) && line.contains(topic.name())).map(drop)
    });
    assert_eq!(task.spout.log(), "");
}

#[test]
fn a_binary_value_is_a_map_unless_that_would_kill_a_worker() {
    let topic = Kafka::shared().topic(1);
    topic.produce([Record::new(b"\xff")]);
    for (workers, expected) in [(1, json!({ "base64": "/w==" })), (2, json!(r#"{"base64":"/w=="}"#))] {
        let pipeline = Pipeline::reading(&topic);
        let mut task = Task::start_with(&pipeline, json!({ "topology.workers": workers }));
        let [emit] = task.take();
        assert_eq!(emit["tuple"][1], expected);
        assert_eq!(task.spout.stdout().contains("`topology.kryo.register`"), workers > 1);
    }
}

#[test]
fn at_most_once_tuples_have_no_id() {
    let (topic, pipeline) = three_records("guarantee = 'at-most-once'");
    let mut task = Task::start(&pipeline);
    assert!(task.take::<3>().iter().all(|emit| emit.get("id").is_none()));
    assert_eq!(pipeline.group().committed(&topic), [3]);
}

#[test]
fn a_topology_or_file_that_does_not_fit_is_refused() {
    let (_topic, pipeline) = three_records("");
    Task::launch(&pipeline, &["word"], json!({})).spout.exits_with(2).logged("`default`").logged("key, value");
    let with_sink = pipeline.with("[[sink]]\ntype = 'stdout'");
    Task::launch(&with_sink, &["key", "value"], json!({})).spout.exits_with(2).logged("the topology is the only sink");
}
