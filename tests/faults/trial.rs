//! One guarantee's run, from empty topics to the verdict.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use spouthost_tests::{Cluster, PATIENCE, unique};

use crate::checker::{self, Findings, Guarantee};
use crate::faults::Faults;
use crate::history;
use crate::members::Members;
use crate::workload::{Feed, OUTPUT_CONFIGS, Topics};

const FIRST_PARTITIONS: i32 = 6;
/// How long records flow before the dead-letter topic exists.
const WITHOUT_DEAD_LETTERS: Duration = Duration::from_secs(3);

pub(crate) struct Plan {
    pub(crate) guarantee: Guarantee,
    pub(crate) records: u64,
    pub(crate) faults: u32,
    pub(crate) pace: Duration,
    pub(crate) seed: u64,
    pub(crate) sabotage: Option<String>,
}

pub(crate) fn run(cluster: &mut Cluster, plan: &Plan) -> Findings {
    println!("\n{}: {} records, {} faults", plan.guarantee, plan.records, plan.faults);
    let kafka = cluster.kafka().clone();
    let topics = Topics {
        input: kafka.topic(FIRST_PARTITIONS),
        output: kafka.topic_with(3, OUTPUT_CONFIGS),
        dead_letters: kafka.missing_topic(unique("dead")),
    };
    let group = kafka.group(unique("faults"));
    let mut members = Members::start(plan, &topics, group.id());

    let feed = Feed { partitions: FIRST_PARTITIONS.into(), shares: 1.into() };
    thread::scope(|scope| {
        scope.spawn(|| feed.write(&topics.input, plan));
        let faults = Faults::new(cluster, &mut members, &topics, &feed, plan.seed);

        // Every run opens with records that cannot settle while later ones do, which tempts a wrong commit.
        sleep(WITHOUT_DEAD_LETTERS);
        topics.dead_letters.create_with(1, OUTPUT_CONFIGS);
        faults.inflict(plan.faults, plan.pace);
    });

    println!("  All is healed. Waiting for the commits to reach the end.");
    let ends = topics.input.ends();
    let (mut commits, mut moved) = (Vec::new(), Instant::now());
    while commits != ends && moved.elapsed() < PATIENCE {
        members.tend();
        sleep(Duration::from_millis(250));
        let now: Vec<i64> = group.committed(&topics.input).into_iter().map(|offset| offset.max(0)).collect();
        if now != commits {
            (commits, moved) = (now, Instant::now());
        }
    }
    members.stop();
    cluster.wait_until_whole();

    let history = history::read(&topics, group.id());
    let (outputs, dead_letters) = (history.outputs.len(), history.dead_letters.len());
    println!("  {outputs} outputs, {dead_letters} dead letters, {} commits", history.commits.len());
    assert_eq!(history.inputs.len() as u64, plan.records, "Kafka itself lost or repeated input");
    assert!(outputs > 0, "nothing was delivered, so nothing is shown");

    let findings = checker::check(&history);
    if plan.sabotage.is_none() && !findings.violations(plan.guarantee).is_empty() {
        members.keep_logs();
    }
    findings
}
