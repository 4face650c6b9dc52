//! One guarantee's run, from empty topics to the verdict.

use std::thread::{self, sleep};
use std::time::Duration;

use fastrand::Rng;
use spouthost_tests::{Cluster, unique, wait_until};

use crate::checker::{self, Findings};
use crate::feed::{Feed, StopOnDrop};
use crate::history::{Effects, History};
use crate::members::Members;
use crate::plan::{Fault, MEMBERS, Plan};
use crate::receiver::Receiver;
use crate::system::System;
use crate::workload::{DEAD_LETTER_CONFIGS, Topics};
use crate::{faults, read_back};

/// How long records flow before the dead-letter topic exists.
const WITHOUT_DEAD_LETTERS: Duration = Duration::from_secs(3);

pub(crate) fn run(cluster: &mut Cluster, plan: &Plan) -> Findings {
    println!("\n{}: {} records, {} faults", plan.guarantee, plan.records, plan.faults);
    let topics = &Topics::create(cluster.kafka(), plan.variant);
    let group = &cluster.kafka().group(unique("faults"));
    let feed = &Feed::new(topics);
    let receiver = plan.has_endpoint().then(Receiver::start);
    let receiver = receiver.as_ref();
    let members = Members::start(plan, topics, receiver, group.id());
    let random = Rng::with_seed(plan.seed);
    let mut system = System { cluster, topics, group, feed, receiver, members, random, effects: Effects::default() };

    let is_moving = thread::scope(|scope| {
        scope.spawn(|| feed.run(plan));
        let _feed = StopOnDrop(feed);

        // Every run opens with records that cannot settle while later ones do, so that a wrong commit shows.
        sleep(WITHOUT_DEAD_LETTERS);
        if plan.has_state() && plan.kinds.contains(&Fault::KillMember) {
            // State that is ahead of its commit shows only when records run again.
            (0..MEMBERS).for_each(|slot| system.members.kill(slot));
            system.members.join_all();
        }
        topics.dead_letters.create_with(1, DEAD_LETTER_CONFIGS);
        let schedule = plan.schedule(&mut system.random);
        faults::inject(&mut system, schedule, plan.pace);
        system.cluster.wait_until_whole();

        println!("  All is healed. Waiting for the commits to reach the end.");
        wait_until("the input to be written", || feed.is_written());
        system.catch_up()
    });
    // The feed has written some more good records since.
    if is_moving {
        system.catch_up();
    }
    system.members.stop();
    system.cluster.wait_until_whole();

    let findings = match &topics.tables {
        Some(tables) => tables.check(topics),
        None => check_history(&system),
    };
    if plan.sabotage.is_none() && !findings.violations(plan.guarantee).is_empty() {
        system.members.keep_logs();
    }
    findings
}

fn check_history(system: &System<'_>) -> Findings {
    let history = read_history(system);
    let History { inputs, outputs, dead_letters, commits, .. } = &history;
    let [inputs, outputs, dead_letters, commits] = [inputs.len(), outputs.len(), dead_letters.len(), commits.len()];
    println!("  {inputs} inputs, {outputs} outputs, {dead_letters} dead letters, {commits} commits");
    read_back::confirm_inputs(system.topics, &history);
    assert!(outputs > 0, "nothing was delivered, so nothing is shown");
    checker::check(&history)
}

fn read_history(System { topics, group, feed, receiver, members, effects, .. }: &System<'_>) -> History {
    History {
        inputs: feed.inputs(),
        outputs: read_back::outputs(topics).chain(receiver.map(Receiver::accepted).unwrap_or_default()).collect(),
        has_state: topics.has_state,
        failed_requests: receiver.map(Receiver::failed).unwrap_or_default(),
        dead_letters: read_back::dead_letters(topics),
        commits: read_back::commits(topics, group.id()),
        members: members.history(topics),
        effects: effects.clone(),
    }
}
