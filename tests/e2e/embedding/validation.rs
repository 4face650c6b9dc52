//! What reading a pipeline's file refuses, a program cannot get by assigning the pipeline's fields.

use std::path::Path;
use std::time::Duration;

use spouthost::config::{Origin, Overrides, Pipeline, SinkKind, Topics};
use spouthost::tenant::{Rules, Tenant};
use spouthost::transform::DefaultTransformer;
use spouthost::{GiveUp, Guarantee, Invalid, RetryMode, Runner, Spout, TopicPartition};
use spouthost_tests::Kafka;

const COPYING: &str = "guarantee = 'exactly-once'\nsink = [{ type = 'kafka', topic = 'out' }]";

fn pipeline(keys: &str) -> Pipeline {
    let text = format!("kafka.bootstrap.servers = '{}'\nsource.topics = ['in']\n{keys}", Kafka::shared().servers());
    Pipeline::parse(&text, &Origin::file(Path::new("orders.toml")), &Overrides::default()).unwrap()
}

#[track_caller]
fn assert_refused<T>(result: anyhow::Result<T>, cause: &str) {
    let Err(error) = result else { panic!("nothing was refused, for {cause}") };
    assert!(Invalid::is_cause_of(&error) && error.to_string().contains(cause), "{error:#}, for {cause}");
}

#[test]
fn a_runner_refuses_assigned_fields_as_the_loader_would() {
    type Edit = fn(&mut Pipeline);
    let edits: [(Edit, &str); 10] = [
        (|it| it.sinks[0].kind = SinkKind::Stdout, "`sink[0]`: exactly-once cannot use this stdout sink"),
        (|it| it.settings.retry.mode = RetryMode::Record, "`retry.mode`: exactly-once needs \"rewind\""),
        (|it| it.source.topics = Topics::Assign([TopicPartition::new("in", 0)].into()), "cannot use `assign`"),
        (|it| it.group = None, "exactly-once needs a group"),
        (|it| _ = it.kafka.set("isolation.level", "read_uncommitted"), "cannot use `read_uncommitted`"),
        (|it| it.settings.commit.interval = Duration::from_secs(10), "shorter than `transaction.timeout.ms`"),
        (|it| it.source.topics = Topics::Names(vec!["out".into()]), "would read its own output"),
        (|it| it.settings.retry.give_up = GiveUp::DeadLetter, "add a [dead_letter] table"),
        (|it| it.settings.retry.timeout = Duration::MAX, "`retry.timeout`: no time may be longer than a year"),
        (|it| it.workers = Some(0), "`transform.workers`"),
    ];
    Runner::new(pipeline(COPYING)).check().unwrap();
    for (edit, cause) in edits {
        let mut edited = pipeline(COPYING);
        edit(&mut edited);
        assert_refused(Runner::new(edited.clone()).check(), cause);
        assert_refused(Runner::new(edited).start(), cause);
    }

    let mut to_stdout = pipeline("");
    to_stdout.settings.guarantee = Guarantee::ExactlyOnce;
    assert_refused(Runner::new(to_stdout).start(), "exactly-once needs a [[sink]] of type kafka");
}

#[test]
fn a_builder_has_the_same_refusals() {
    let reading_its_letters = Spout::from_pipeline(pipeline("")).dead_letters("in");
    assert_refused(reading_its_letters.build(), "would read its own output");

    let mut nowhere_to_start = pipeline("kafka.auto.offset.reset = 'none'");
    nowhere_to_start.group = None;
    assert_refused(Spout::from_pipeline(nowhere_to_start).build(), "there is no group");
}

#[test]
fn what_a_program_replaces_is_not_held_against_it() {
    let mut routing =
        pipeline("transform = [{ plugin = 'a.wasm' }]\nsink = [{ type = 'kafka', topic = 'to.{route}' }]");
    routing.transforms.clear();
    assert_refused(Runner::new(routing.clone()).check(), "only a plugin can set `{route}`");
    Runner::new(routing).transformer(DefaultTransformer::default()).check().unwrap();
}

#[test]
fn a_tenant_that_a_program_makes_is_kept_to_its_topics() {
    let check = |read: &str, write: &str| {
        let rules = Rules { read: vec![read.into()], write: vec![write.into()], ..Rules::default() };
        Runner::new(pipeline(COPYING)).tenant(Tenant::new("acme", &rules).unwrap()).check()
    };
    assert_refused(check("other", "out"), "`source`: tenant acme may not read topic in");
    assert_refused(check("in", "other"), "`sink[0].topic`: tenant acme may not write topic out");
    check("in", "out").unwrap();
}
