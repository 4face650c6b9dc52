//! What the first release made and took still works. The files are in tests/released.

#[path = "../../released/program.rs"]
mod program;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use spouthost_tests::*;
use tempfile::TempDir;

use crate::support::A_WHILE;

const ORDER: &str = r#"{"email":"a","phone":"b"}"#;
const WITHOUT_EMAIL: &str = r#"{"email":"***","phone":"b"}"#;
const WITHOUT_PHONE: &str = r#"{"email":"a","phone":"***"}"#;

/// A copy of tests/released, in which `name` stands for `acme`.
struct Released {
    name: String,
    folder: TempDir,
}

impl Released {
    fn new() -> Self {
        let released = Self { name: unique("acme"), folder: TempDir::with_prefix("spout-").unwrap() };
        released.copy(&root().join("tests/released"), released.folder.path());
        released
    }

    fn copy(&self, from: &Path, to: &Path) {
        if from.is_dir() {
            fs::create_dir_all(to).unwrap();
            for name in from.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
                self.copy(&from.join(&name), &to.join(name.replace("acme", &self.name)));
            }
        } else if let Ok(text) = fs::read_to_string(from) {
            fs::write(to, text.replace("acme", &self.name)).unwrap();
        } else {
            fs::copy(from, to).unwrap();
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes the topic that the files call `acme.END`. It keeps records of any age.
    fn topic(&self, end: &str) -> Topic {
        let topic = Kafka::shared().missing_topic(format!("{}.{end}", self.name));
        topic.create_with(1, &[("retention.ms", "-1")]);
        topic
    }

    fn group(&self, end: &str) -> Group {
        Kafka::shared().group(format!("{}.{end}", self.name))
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Spout::command();
        command.args(line.split(' ')).current_dir(self.folder.path());
        command.env("BROKERS", Kafka::shared().servers()).env("KEYS", key_file(""));
        command
    }

    fn start(&self, line: &str) -> Spout {
        Spout::spawn(&mut self.command(line))
    }

    fn lines(&self, name: &str) -> Vec<Value> {
        json_lines(&fs::read_to_string(self.path(name)).unwrap())
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn record(saved: &Value) -> Record {
    let bytes = |value: &Value| match value {
        Value::String(text) => Some(text.clone().into_bytes()),
        _ => serde_json::from_value(value.clone()).unwrap(),
    };
    let header = |pair: &Value| (pair[0].as_str().unwrap().to_owned(), bytes(&pair[1]));
    Record {
        timestamp: saved["timestamp"].as_i64(),
        key: bytes(&saved["key"]),
        value: bytes(&saved["value"]),
        headers: saved["headers"].as_array().unwrap().iter().map(header).collect(),
        ..Record::default()
    }
}

/// Later releases may print more fields.
#[track_caller]
fn assert_prints_all_of(spout: &Spout, expected: &[Value]) {
    let printed = json_lines(&spout.succeeds().stdout());
    assert_eq!(printed.len(), expected.len());
    for (printed, expected) in printed.iter().zip(expected) {
        for (name, value) in expected.as_object().unwrap() {
            assert_eq!(printed.get(name), Some(value), "`{name}` of {printed}");
        }
    }
}

#[test]
fn its_host_file_serves_its_state_folder_from_its_commits() {
    check_server(&Released::new(), || {});
}

#[test]
fn its_state_folder_joins_a_fleet_from_which_an_empty_disk_gets_every_pipeline() {
    let released = Released::new();
    let topics = ["", ".files", ".calls"].map(|end| Kafka::shared().missing_topic(format!("_{}{end}", released.name)));
    let fleet = format!("[fleet]\ntopic = '{}'\nsecret = 'the-secret-of-the-fleet'\n", topics[0]);
    let host_file = released.path("server/host.toml");
    fs::write(&host_file, fs::read_to_string(&host_file).unwrap() + &fleet).unwrap();
    check_server(&released, || {
        let first = released.start("serve server/host.toml");
        listening_on(&first);
        first.stop();
        fs::remove_dir_all(released.path("server/state")).unwrap();
    });
}

/// Checks each pipeline of the released state folder. `before` runs once their topics are there.
fn check_server(released: &Released, before: impl FnOnce()) {
    let [input, regional] = ["in", "eu"].map(|end| released.topic(end));
    let [swapped, probation, provided, watched, paused, finished] =
        ["swapped", "probation", "provided", "watched", "paused", "finished"]
            .map(|name| released.topic(&format!("out.{name}")));
    input.produce(["committed", ORDER]);
    regional.produce(["from the provider's topic"]);
    // The release committed a bare offset, with no metadata and no leader epoch.
    for name in ["swapped", "probation", "paused", "finished"] {
        released.group(name).commit(&input, &[1]);
    }

    before();
    let server = released.start("serve server/host.toml");
    let url = listening_on(&server);
    let call = |token: &str, line: &str| {
        let mut command = released.command(&format!("{line} --server {url} --token the-token-of-the-{token}"));
        Spout::spawn(command.env("SPOUT_CA", key_file("ca.crt"))).succeeds().stdout()
    };
    let last = |topic: &Topic, count| topic.wait_for_records(count).pop().unwrap().text().to_owned();
    assert_eq!(last(&swapped, 1), WITHOUT_PHONE);
    assert_eq!(last(&probation, 1), WITHOUT_EMAIL, "a restart ends a probation with the previous version");
    assert_eq!(last(&provided, 1), "from the provider's topic");
    assert_eq!(last(&watched, 2), ORDER);
    holds_for(A_WHILE, "nothing else is written", || paused.ends() == [0] && finished.ends() == [0]);

    let all = json_lines(&call("admin", "status --json")).remove(0);
    let states = all["pipelines"].as_array().unwrap().iter().map(|it| json!([it["name"], it["state"]]));
    let expected = json!([
        ["finished", "finished"],
        ["paused", "paused"],
        ["probation", "running"],
        ["provided", "running"],
        ["swapped", "running"],
        ["watched", "running"],
    ]);
    assert_eq!(Value::from_iter(states), expected);

    call("tenant", "resume paused");
    assert_eq!(paused.wait_for_records(1)[0].text(), ORDER);
    call("tenant", "rollback swapped");
    input.produce([ORDER]);
    assert_eq!(last(&swapped, 2), WITHOUT_EMAIL);
    server.stop();
}

#[test]
fn its_dead_letters_are_listed_and_redriven() {
    let released = Released::new();
    let [source, dead] = ["orders", "dead"].map(|end| released.topic(end));
    source.produce(released.lines("dead-letters/source.jsonl").iter().map(record));
    dead.produce(released.lines("dead-letters/letters.jsonl").iter().map(record));

    let listing = released.start("dead-letters list dead-letters/redrive.toml --json");
    assert_prints_all_of(&listing, &released.lines("dead-letters/listed.jsonl"));
    let redriven = released.lines("dead-letters/redriven.jsonl");
    assert_prints_all_of(&released.start("dead-letters redrive dead-letters/redrive.toml"), &redriven);

    released.group("orders.redrive").commit(&dead, &[5]);
    assert_prints_all_of(&released.start("dead-letters redrive dead-letters/redrive.toml"), &redriven[5..]);
}

#[test]
fn its_pipeline_file_with_every_key_reaches_every_sink() {
    let released = Released::new();
    let [input, excluded, dead] = ["eu", "us", "dead"].map(|end| released.topic(end));
    let output = Kafka::shared().missing_topic(format!("{input}.default"));
    input.produce(["committed", ORDER, "not JSON", "past the end"]);
    excluded.produce([ORDER]);
    released.group("billing").commit(&input, &[1]);
    let endpoint = Endpoint::start_tls(|_| Answer::Status(200));

    let spout = Spout::spawn(released.command("run pipelines/every-key.toml").env("ENDPOINT", endpoint.url()));
    assert_eq!(spout.succeeds().values(), [WITHOUT_EMAIL]);
    assert_eq!(output.values(), [WITHOUT_EMAIL]);
    assert_eq!(released.lines("pipelines/bolt.out"), [json!([null, WITHOUT_EMAIL])]);
    let request = endpoint.accepted().remove(0);
    assert_eq!((&*request.body, request.header("authorization")), (WITHOUT_EMAIL.as_bytes(), "Bearer open-sesame"));
    assert_eq!(dead.read()[0].header_text("spout.offset"), Some("2"));
    assert_eq!(released.group("billing").committed(&input), [3]);
}

#[test]
fn its_other_sources_guarantees_and_plugins_go_on_from_its_commits() {
    let released = Released::new();
    let input = released.topic("eu");
    input.fill(3);
    let names = ["provider", "assign", "topics"];
    names.iter().for_each(|name| released.group(name).commit(&input, &[1]));
    let run = |name: &str| released.start(&format!("run pipelines/{name}.toml"));

    assert_eq!(run("provider").succeeds().values(), ["1", "2"]);
    let typed: Vec<_> = run("assign").succeeds().tuples().into_iter().map(|it| (it.offset, it.fields)).collect();
    assert_eq!(typed, [1, 2].map(|offset| (offset, json!({ "value": null }))));
    let copy = released.topic("copy");
    run("topics").succeeds();
    assert_eq!(copy.wait_for_transactions().values(), ["1", "2"]);
    names.iter().for_each(|name| released.group(name).wait_for_commits(&input, &[3]));
}

#[test]
fn its_program_on_the_library_runs() {
    let topic = Kafka::shared().topic(1);
    topic.produce([ORDER; 3]);
    program::run(Kafka::shared().servers(), topic.name(), &root().join("tests/released/plugins/redact.wasm")).unwrap();
}
