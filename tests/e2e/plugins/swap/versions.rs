//! Swaps and rollbacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use spouthost::Rebalance;
use spouthost_tests::{Record, holds_for, unique, wait_until, wait_until_eq};

use super::*;
use crate::support::{A_WHILE, assert_each_once};

#[test]
fn swaps_under_load_lose_and_repeat_nothing_under_every_guarantee() {
    for guarantee in ["at-most-once", "at-least-once", "exactly-once"] {
        let (input, output, pipeline) = copying(2, "workers = 2");
        let pipeline = pipeline.with(format!("guarantee = '{guarantee}'"));
        let rebalances = Arc::new(AtomicUsize::new(0));
        let counted = rebalances.clone();
        let count = move |_: Rebalance<'_>| _ = counted.fetch_add(1, Ordering::SeqCst);
        let live = Live::start(runner(&pipeline).on_rebalance(count));

        let (enough, mut firsts) = (AtomicBool::new(false), Vec::new());
        let total = std::thread::scope(|scope| {
            let load = scope.spawn(|| {
                let (producer, mut sent) = (input.kafka().producer(&[]), 0);
                while !enough.load(Ordering::SeqCst) && sent < 1_000_000 {
                    let record = |n: u64| Record::new(n.to_string()).partition((n % 2) as i32);
                    producer.send(&input, (sent..sent + 100).map(record));
                    sent += 100;
                    std::thread::sleep(std::time::Duration::from_millis(10));
                }
                sent
            });
            for next in 2..=5 {
                let has_started =
                    || live.stage().current.first_offsets.get(input.name()).is_some_and(|it| it.len() == 2);
                wait_until("the version has both partitions", has_started);
                let swapped = live.swap(version(&[("header", &format!("v={next}"))])).unwrap();
                firsts.push(swapped.previous.unwrap().first_offsets.remove(input.name()).unwrap());
            }
            enough.store(true, Ordering::SeqCst);
            load.join().unwrap()
        });
        input.fill_with(total..total + 2);
        pipeline.group().wait_until_caught_up(&input);
        firsts.push(live.stage().current.first_offsets.remove(input.name()).unwrap());
        assert_eq!(rebalances.load(Ordering::SeqCst), 1, "{guarantee}");
        live.finish();

        let records = output.wait_for_records(total as usize + 2);
        assert_each_once(&records.iter().map(|record| record.text().to_owned()).collect::<Vec<_>>(), total + 2);
        for record in &records {
            let offset = record.text().parse::<i64>().unwrap() / 2;
            let due = firsts.iter().rposition(|first| first[&record.partition] <= offset).unwrap() + 1;
            assert_eq!(record.header_text("v"), Some(&*due.to_string()), "{guarantee}: {record:?} in {firsts:?}");
        }
    }
}

#[test]
fn a_bad_version_is_refused_and_a_good_one_can_be_rolled_back() {
    let (input, output, pipeline) = copying(1, "");
    let live = Live::start(runner(&pipeline));
    let pass = |count| {
        input.produce(["record"]);
        output.wait_for_records(count);
    };
    pass(1);
    let provider = Plugin::read(&plugin("scripted-provider")).unwrap();
    assert_refused(live.swap(Swap::new(provider, spec(&[]))), "another world");
    assert_refused(live.swap(version(&[("configure", "!panic")])), "marked panic");
    assert_refused(live.swap(version(&[("streams", "default,audit")])), "stream `audit` reaches no sink");
    assert_refused(live.swap(version(&[]).stage("other")), "the stages are `scripted`");
    assert_refused(live.rollback(None), "has not been swapped");
    assert!(live.swap(version(&[]).only_if(|| false)).is_err());
    pass(2);

    let swapped = live.swap(version(&[("header", "v=2")])).unwrap();
    assert_eq!((&*swapped.stage, swapped.current.sha256.as_deref()), ("scripted", Some(OTHER_BUILD.sha256())));
    pass(3);
    assert_eq!(live.rollback(None).unwrap().current.sha256.as_deref(), Some(SCRIPTED.sha256()));
    pass(4);
    assert_eq!(marks(&output), ["1", "1", "2", "1"]);

    (0..50).for_each(|_| drop(live.swap(version(&[])).unwrap()));
    wait_until("only the live instance and its spare are left", || live.stage().usage.instances <= 2);
}

#[test]
fn a_swap_frees_partitions_that_were_held_or_stopped() {
    let (input, output, pipeline) = copying(2, "");
    input.produce([Record::new("!hold").partition(0), Record::new("!panic").partition(1)]);
    let pipeline = pipeline.with("retry.backoff.max = '1h'");
    let live = Live::start(runner(&pipeline).hold_stopped());
    wait_until("the plugin has crashed", || live.status().unwrap().counts.failed == 1);
    holds_for(A_WHILE, "both wait", || output.ends() == [0, 0]);
    assert!(live.stage().usage.traps >= 1);

    live.swap(version(&[("markers", "false")])).unwrap();
    pipeline.group().wait_for_commits(&input, &[1, 1]);
    assert_eq!(output.values(), ["!hold", "!panic"]);
}

#[test]
fn one_stage_of_a_chain_is_swapped_and_a_dead_letter_names_it() {
    let (input, output, pipeline) = copying(1, "name = 'first'");
    let dead = input.kafka().topic(1);
    let pipeline = pipeline.transform(plugin("scripted"), "name = 'second'").dead_letters(&dead);
    let live = Live::start(runner(&pipeline));
    assert_refused(live.swap(version(&[])), "`first`, `second`");
    assert_refused(live.swap(version(&[("streams", "other")]).stage("first")), "default");

    live.swap(version(&[("header", "v=2")]).stage("first")).unwrap();
    input.produce(["good", "!invalid"]);
    pipeline.group().wait_for_commits(&input, &[2]);
    assert_eq!(marks(&output), ["2"]);
    let letter = &dead.read()[0];
    assert_eq!(letter.header_text("spout.stage"), Some("first"));
    assert_eq!(letter.header_text("spout.plugin"), Some(OTHER_BUILD.sha256()));
    assert_eq!(live.rollback(None).unwrap().stage, "first");
}

#[test]
fn a_new_provider_is_asked_at_once() {
    let [first, second] = ["first", "second"].map(|name| Kafka::shared().topic_named(unique(name), 1));
    let file = plugin("scripted-provider");
    let source = format!("source.provider = {{ plugin = '{}', settings.include = '{first}' }}", file.display());
    let pipeline = Pipeline::new(first.kafka()).with(source).with("source.refresh = '1h'\n[[sink]]\ntype = 'drop'");
    let live = Live::start(runner(&pipeline.quick_rebalances()));
    let read = || live.status().unwrap().partitions.keys().map(|it| it.topic.to_string()).collect::<Vec<_>>();
    wait_until_eq("the topics", read, [first.name()]);

    let provider = |settings| Swap::new(Plugin::read(&file).unwrap(), spec(&[settings]));
    assert_refused(live.swap(provider(("fail_on", second.name()))), "saw");
    live.swap(provider(("include", second.name()))).unwrap();
    wait_until_eq("the topics", read, [second.name()]);
    live.rollback(None).unwrap();
    wait_until_eq("the topics", read, [first.name()]);
}

#[test]
fn a_pause_of_the_whole_pipeline_covers_partitions_assigned_later() {
    let (input, output, pipeline) = copying(2, "");
    input.fill(4);
    let live = Live::start(runner(&pipeline).paused());
    wait_until("the partitions are assigned", || live.status().unwrap().partitions.len() == 2);
    holds_for(A_WHILE, "nothing is started", || live.status().unwrap().counts.transformed == 0);
    assert_eq!(output.ends(), [0, 0]);
    live.resume_all().unwrap();
    output.wait_for_records(4);

    live.pause_all().unwrap();
    input.fill(4);
    holds_for(A_WHILE, "nothing more is started", || live.status().unwrap().counts.transformed == 4);
    assert_eq!(output.ends(), [2, 2]);
    assert!(live.is_paused().unwrap());
}
