//! The run with a fleet: three servers share one pipeline, which is changed while they are harmed.

mod changes;
mod checker;
mod faults;
mod history;
mod journal;
mod servers;
mod traffic;

use std::collections::BTreeSet;
use std::ops::Range;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use spouthost_tests::{Kafka, PATIENCE, plugin, unique, wait_until};

use self::changes::Changes;
use self::faults::Fleet;
use self::history::{Answer, History};
use self::journal::Journal;
use self::servers::Servers;
use self::traffic::Traffic;
use crate::checker::Findings;
use crate::faults::{Victim, inject};
use crate::plan::{Fault, Injection, MEMBERS, Plan};

/// How many records show what the fleet runs.
const PROBE_RECORDS: usize = 120;

pub(crate) fn run(kafka: &Kafka, plan: &Plan) -> Findings {
    println!("\nA fleet of {MEMBERS}: {} faults", plan.faults);
    // The plugin is built before anything has to keep time.
    plugin("scripted");
    let mut random = Rng::with_seed(plan.seed);
    let schedule = plan.schedule(&mut random);
    let (traffic, name) = (&Traffic::new(kafka), unique("fleet"));
    let journals = ["", ".files"].map(|end| Journal::create(kafka, format!("{name}{end}")));
    let mut fleet = Fleet {
        servers: Servers::start(&journals[0].topic),
        changes: Changes::new(traffic, random.fork()),
        journals,
        random,
        is_harmed: Default::default(),
        missed: Default::default(),
        is_pausing: false,
    };

    let probes = traffic.during(|| {
        open(&mut fleet, traffic);
        inject(&mut fleet, schedule, plan.pace);
        println!("  All is healed. Waiting for the servers to agree.");
        wait_for_answers(&mut fleet);
        let healed = probe(&mut fleet, traffic);
        rebuild(&mut fleet);
        vec![healed, probe(&mut fleet, traffic)]
    });
    eventually(|| BTreeSet::from_iter(traffic.outputs().iter().map(|output| output.id)).len() >= traffic.next_id());
    fleet.servers.stop();

    let history = read_history(&fleet, traffic, probes);
    summarize(&history);
    let findings = checker::check(&history);
    if !findings.violations(plan.guarantee).is_empty() {
        fleet.servers.keep_logs();
    }
    findings
}

/// Deploys the pipeline. A server then starts on a stale disk, with no other fault or change to hide what it runs.
fn open(fleet: &mut Fleet<'_>, traffic: &Traffic) {
    wait_until("the first deploy", || {
        fleet.changes.deploy(fleet.servers.client(0));
        wait_for_answers(fleet);
        fleet.changes.all().last().is_some_and(|change| change.is_confirmed())
    });
    let first = probe(fleet, traffic);
    assert!(agrees(fleet, traffic, &first), "the servers do not share the pipeline, even with no faults");
    fleet.journals.iter_mut().for_each(Journal::remember);

    let index = fleet.random.usize(..MEMBERS);
    inject(fleet, vec![Injection { fault: Fault::MemberLeaves, index, length: Duration::ZERO }], Duration::ZERO);
    probe(fleet, traffic);
}

/// Waits until no call is under way, and the pipeline is not paused.
fn wait_for_answers(fleet: &mut Fleet<'_>) {
    wait_until("every change to be answered", || {
        fleet.tend();
        fleet.changes.are_all_answered()
    });
}

/// The first new records on which the servers agree. If they never do, these are the last, and the checker says why.
fn probe(fleet: &mut Fleet<'_>, traffic: &Traffic) -> Range<usize> {
    let mut ids = 0..0;
    eventually(|| {
        fleet.tend();
        let first = traffic.next_id();
        ids = first..first + PROBE_RECORDS;
        // What a server has yet to write of these could still disagree.
        let has_come_out = || {
            let outputs = traffic.outputs().into_iter().map(|output| output.id);
            BTreeSet::from_iter(outputs.filter(|id| ids.contains(id))).len() == ids.len()
        };
        eventually(has_come_out) && agrees(fleet, traffic, &ids)
    });
    ids
}

fn agrees(fleet: &Fleet<'_>, traffic: &Traffic, probe: &Range<usize>) -> bool {
    checker::check_agreement(&read_history(fleet, traffic, vec![probe.clone()])).0.is_empty()
}

/// Starts every server again on an empty disk, so that nothing but the compacted topics can tell what to run.
fn rebuild(fleet: &mut Fleet<'_>) {
    for journal in &fleet.journals {
        let (gone, all) = journal.compacted();
        println!("  Compaction has taken {gone} of the {all} records of {}.", journal.topic);
        // Compaction then keeps the first revision, unless the servers write the last one again.
        journal.replay();
    }
    thread::scope(|scope| fleet.journals.iter().for_each(|journal| drop(scope.spawn(|| journal.compact()))));
    println!("  Both topics are compacted to their ends. Every server starts again, on an empty disk.");
    fleet.servers.stop();
    for slot in 0..MEMBERS {
        fleet.servers.wipe(slot);
        fleet.servers.launch(slot);
    }
}

fn read_history(fleet: &Fleet<'_>, traffic: &Traffic, probes: Vec<Range<usize>>) -> History {
    let (outputs, changes) = (traffic.outputs(), fleet.changes.all().into());
    History { produced: traffic.produced(), outputs, changes, lives: fleet.servers.lives(), probes }
}

fn summarize(History { produced, outputs, changes, lives, .. }: &History) {
    let versions = BTreeSet::from_iter(outputs.iter().map(|output| output.version)).len();
    println!("  {} inputs, {} outputs, {versions} versions, {} processes", produced.len(), outputs.len(), lives.len());
    let count = |answer| changes.iter().filter(|change| change.began > 0 && change.answer == answer).count();
    let (refused, lost) = (count(Answer::Refused), count(Answer::Lost));
    let confirmed = changes.iter().filter(|change| change.is_confirmed()).count();
    println!("  {confirmed} changes confirmed, {refused} refused, {lost} with no clear answer");
}

/// Like [`wait_until`], but it returns whether the condition came to hold, so that the checker can say what is wrong.
fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        sleep(Duration::from_millis(250));
    }
    true
}
