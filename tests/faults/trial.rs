//! One guarantee's run, from empty topics to the verdict.

use std::thread::{self, sleep};
use std::time::Duration;

use fastrand::Rng;
use spouthost_tests::{Cluster, unique, wait_until};

use crate::checker::{self, Findings};
use crate::feed::{Feed, StopOnDrop};
use crate::history::{Harm, History};
use crate::members::Members;
use crate::plan::Plan;
use crate::receiver::Receiver;
use crate::scene::Scene;
use crate::workload::{DEAD_LETTER_CONFIGS, Topics};
use crate::{evidence, faults};

/// How long records flow before the dead-letter topic exists.
const WITHOUT_DEAD_LETTERS: Duration = Duration::from_secs(3);

pub(crate) fn run(cluster: &mut Cluster, plan: &Plan) -> Findings {
    println!("\n{}: {} records, {} faults", plan.guarantee, plan.records, plan.faults);
    let (topics, group) = (&Topics::create(cluster.kafka()), &cluster.kafka().group(unique("faults")));
    let (feed, receiver) = (&Feed::new(topics), plan.has_endpoint().then(Receiver::start));
    let receiver = receiver.as_ref();
    let members = Members::start(plan, topics, receiver, group.id());
    let random = Rng::with_seed(plan.seed);
    let mut scene = Scene { cluster, topics, group, feed, receiver, members, random, harm: Harm::default() };

    let is_moving = thread::scope(|scope| {
        scope.spawn(|| feed.run(plan));
        let _feed = StopOnDrop(feed);

        // Every run opens with records that cannot settle while later ones do, which tempts a wrong commit.
        sleep(WITHOUT_DEAD_LETTERS);
        topics.dead_letters.create_with(1, DEAD_LETTER_CONFIGS);
        faults::inflict(&mut scene, plan);

        println!("  All is healed. Waiting for the commits to reach the end.");
        wait_until("the input to be written", || feed.is_written());
        scene.catch_up()
    });
    // The feed has written some more good records since.
    if is_moving {
        scene.catch_up();
    }
    scene.members.stop();
    scene.cluster.wait_until_whole();

    let history = read_history(&scene);
    let History { inputs, outputs, dead_letters, commits, .. } = &history;
    let [inputs, outputs, dead_letters, commits] = [inputs.len(), outputs.len(), dead_letters.len(), commits.len()];
    println!("  {inputs} inputs, {outputs} outputs, {dead_letters} dead letters, {commits} commits");
    evidence::confirm_inputs(topics, &history);
    assert!(outputs > 0, "nothing was delivered, so nothing is shown");

    let findings = checker::check(&history);
    if plan.sabotage.is_none() && !findings.violations(plan.guarantee).is_empty() {
        scene.members.keep_logs();
    }
    findings
}

fn read_history(Scene { topics, group, feed, receiver, members, harm, .. }: &Scene<'_>) -> History {
    History {
        inputs: feed.inputs(),
        outputs: evidence::outputs(topics).chain(receiver.map(Receiver::accepted).unwrap_or_default()).collect(),
        failed_requests: receiver.map(Receiver::failed).unwrap_or_default(),
        dead_letters: evidence::dead_letters(topics),
        commits: evidence::commits(topics, group.id()),
        members: members.history(topics),
        harm: harm.clone(),
    }
}
