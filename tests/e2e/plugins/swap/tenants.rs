//! A tenant's topics and budget.

use std::sync::Arc;
use std::time::Instant;

use spouthost::tenant::{Rules, Tenant};
use spouthost_tests::{Record, holds_for, unique, wait_until, wait_until_eq};

use super::*;
use crate::support::A_WHILE;

const MIB: usize = 1 << 20;

fn any_topic() -> Rules {
    Rules { read: vec![".*".into()], write: vec![".*".into()], ..Rules::default() }
}

/// A tenant that reads and writes the topics that start with its name.
fn fenced() -> Arc<Tenant> {
    let name = unique("acme");
    let own = vec![format!("{name}-.*")];
    Tenant::new(&name, &Rules { read: own.clone(), write: own, ..Rules::default() }).unwrap()
}

fn topic_of(tenant: &Tenant, name: &str) -> Topic {
    Kafka::shared().topic_named(format!("{}-{name}", tenant.name()), 1)
}

#[test]
fn a_pipeline_that_names_a_forbidden_topic_does_not_start() {
    let (tenant, foreign) = (fenced(), Kafka::shared().topic(1));
    let own = topic_of(&tenant, "in");
    for (pipeline, verb) in [
        (Pipeline::reading(&foreign), "read"),
        (Pipeline::new(own.kafka()).with(format!("source.assign.{foreign} = [0]")), "read"),
        (Pipeline::reading(&own).writing(&foreign), "write"),
        (Pipeline::reading(&own).dead_letters(&foreign), "write"),
    ] {
        assert_refused(runner(&pipeline).tenant(tenant.clone()).start(), &format!("may not {verb} topic {foreign}"));
    }
}

#[test]
fn patterns_and_providers_see_only_the_tenants_topics_as_the_rules_change() {
    let (tenant, foreign) = (fenced(), Kafka::shared().topic(1));
    let own = topic_of(&tenant, "in");
    let provider = plugin("scripted-provider");
    let sources = [
        format!("source.pattern = '{own}|{foreign}'"),
        format!("source.provider = {{ plugin = '{}', settings.fail_on = '{foreign}' }}", provider.display()),
        format!("source.topics = ['{own}']"),
    ];
    let all = sources.map(|source| {
        let pipeline = Pipeline::new(own.kafka()).with(source).with("source.refresh = '1s'\n[[sink]]\ntype = 'drop'");
        Live::start(runner(&pipeline.quick_rebalances()).tenant(tenant.clone()))
    });
    let read =
        |live: &Live| live.status().unwrap().partitions.keys().map(|it| it.topic.to_string()).collect::<Vec<_>>();
    all.iter().for_each(|live| wait_until_eq("the topics", || read(live), [own.name()]));
    tenant.set_rules(&Rules::default()).unwrap();
    all.iter().for_each(|live| wait_until_eq("the topics", || read(live), [""; 0]));
}

#[test]
fn a_route_to_a_forbidden_topic_fails_its_record_and_creates_nothing() {
    let (tenant, foreign) = (fenced(), Kafka::shared().topic(1));
    let [input, output, dead] = ["in", "out", "dead"].map(|name| topic_of(&tenant, name));
    let missing = input.kafka().missing_topic(unique("missing"));
    input.produce([&foreign, &missing, &output].map(|topic| Record::new(topic.name()).key(topic.name())));
    let pipeline = Pipeline::reading(&input).transform(plugin("scripted"), "settings.route = '{key}'");
    let pipeline = pipeline.with("[[sink]]\ntype = 'kafka'\ntopic = '{route}'\ncreate = true").dead_letters(&dead);
    runner(&pipeline.bounded()).tenant(tenant).start().unwrap().wait().unwrap();

    assert_eq!((dead.values(), output.values().len()), (vec![foreign.to_string(), missing.to_string()], 1));
    assert!(dead.read()[0].header_text("spout.error").unwrap().contains("may not write"));
    assert!(foreign.read().is_empty() && !missing.exists());
}

#[test]
fn plugins_get_no_more_cpu_than_the_budget() {
    let (input, output, pipeline) = copying(1, "");
    let tenant = Tenant::new("acme", &Rules { cpu: Some(0.01), ..any_topic() }).unwrap();
    let started = Instant::now();
    let live = Live::start(runner(&pipeline).tenant(tenant.clone()));
    input.produce(["!spin:5"; 2000]);
    wait_until("the plugin is slowed", || tenant.usage().throttled_seconds > 0.0 && output.ends() != [0]);
    // Time is paid for after it is used.
    holds_for(2 * A_WHILE, "the budget", || tenant.usage().cpu_seconds < 0.01 * started.elapsed().as_secs_f64() + 0.1);
    // The plugin spins by the clock, so on a busy machine a record may take as little as a tenth of its 5 ms of CPU.
    let least_cpu_seconds = output.ends()[0] as f64 * 0.0005;
    assert!(least_cpu_seconds < 0.01 * started.elapsed().as_secs_f64() + 0.1, "too many records were written");
    assert!(live.stage().usage.cpu_seconds > 0.0);
    assert_eq!(live.status().unwrap().counts.failed, 0);
}

#[test]
fn memory_that_the_tenant_lacks_refuses_a_version_and_blames_no_record() {
    let (input, output, pipeline) = copying(1, "");
    let dead = input.kafka().topic(1);
    let pipeline = pipeline.dead_letters(&dead).with("retry.backoff.max = '200ms'");
    let rules = |memory| Rules { memory: Some(memory), ..any_topic() };
    let tenant = Tenant::new("acme", &rules(MIB / 16)).unwrap();
    assert_refused(runner(&pipeline).tenant(tenant.clone()).check(), "does not fit");

    tenant.set_rules(&rules(16 * MIB)).unwrap();
    let live = Live::start(runner(&pipeline).tenant(tenant.clone()));
    assert_refused(live.swap(version(&[("configure", "!allocate:20000000")])), "does not fit");
    input.produce(["small", "!allocate:20000000"]);
    wait_until("the record is tried again", || live.stage().usage.traps >= 3);
    assert_eq!((output.wait_for_records(1).len(), live.status().unwrap().counts.failed), (1, 0));

    tenant.set_rules(&rules(64 * MIB)).unwrap();
    output.wait_for_records(2);
    assert!(tenant.usage().plugin_memory > 20_000_000 && dead.read().is_empty());
    live.finish();
    wait_until_eq("what is left", || (tenant.usage().plugin_memory, tenant.usage().buffered), (0, 0));
}

#[test]
fn buffered_records_keep_to_the_budget_and_all_arrive() {
    let input = Kafka::shared().topic(1);
    let output = input.kafka().missing_topic(unique("late"));
    input.produce((0..8000).map(|n| format!("{n:1000}")));
    let tenant = Tenant::new("acme", &Rules { memory: Some(2 * MIB), ..any_topic() }).unwrap();
    // This topic shows how far the reading has gone, while the missing one keeps every record buffered.
    let copy = input.kafka().topic(1);
    let pipeline = Pipeline::reading(&input).writing(&output).writing(&copy);
    let _live = Live::start(runner(&pipeline).tenant(tenant.clone()));
    wait_until("records pile up", || tenant.usage().buffered > MIB / 2);
    let bytes_read = || copy.ends()[0] as usize * 1000;
    wait_until("records to be read", || bytes_read() > MIB / 4);
    holds_for(A_WHILE, "the budget", || tenant.usage().buffered < 3 * MIB && bytes_read() < 3 * MIB);
    output.create(1);
    pipeline.group().wait_until_caught_up(&input);
    assert_eq!(output.ends(), [8000]);
}
