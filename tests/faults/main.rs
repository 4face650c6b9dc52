//! The fault run: three members on three brokers, harmed at random, and judged by what the brokers hold afterwards.
//! Run it with `tests/run faults`.

mod avro;
mod checker;
mod faults;
mod feed;
mod fleet;
mod history;
mod logs;
mod losses;
mod members;
mod plan;
mod read_back;
mod receiver;
mod run;
mod system;
mod table;
mod workload;

use std::process::ExitCode;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, ValueEnum};
use spouthost_tests::Cluster;

use crate::checker::{Anomaly, Findings, Guarantee};
use crate::plan::{Fault, Plan, Variant};

/// Harms Spout and its brokers while records flow, and checks each guarantee from outside.
#[derive(Parser)]
#[command(name = "tests/run faults", bin_name = "tests/run faults")]
struct Options {
    /// The guarantees to try, one after another. [default: all]
    #[arg(long, value_delimiter = ',')]
    guarantee: Vec<Guarantee>,
    /// Records for each guarantee. [default: 1000000, or 20000 with --sabotage]
    #[arg(long)]
    records: Option<u64>,
    /// Faults for each guarantee. [default: 100, or 0 with --sabotage]
    #[arg(long)]
    faults: Option<u32>,
    /// Inject only these kinds of fault. [default: all]
    #[arg(long, value_delimiter = ',', value_name = "FAULT")]
    only: Vec<Fault>,
    /// Kill no member, so that at-most-once must deliver, dead-letter or name every record.
    #[arg(long)]
    no_crashes: bool,
    /// Decode the input from Avro and encode the output, and add the fault registry-outage.
    #[arg(long)]
    avro: bool,
    /// Count and de-duplicate in state. This adds the faults delete-copy and swap-plugin, and takes out those that lose input.
    #[arg(long, conflicts_with = "avro")]
    state: bool,
    /// Upsert into PostgreSQL, and compare its tables with the topics. This adds the fault kill-database.
    #[arg(long, conflicts_with_all = ["avro", "state", "guarantee", "sabotage"])]
    postgres: bool,
    /// Run three servers as a fleet, on one broker, and change their pipeline during the faults, most of which are its own.
    #[arg(long, conflicts_with_all = ["avro", "state", "postgres", "guarantee", "records", "no_crashes", "sabotage"])]
    fleet: bool,
    /// Milliseconds from one fault to the next.
    #[arg(long, default_value_t = 2000)]
    pace: u64,
    /// Picks the faults and their lengths, but not how threads and processes interleave. [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Test the checker: run a build with a planted bug (or each in turn), and pass only if the bug is reported.
    #[arg(long, num_args = 0.., value_delimiter = ',', value_name = "BUG")]
    sabotage: Option<Vec<Sabotage>>,
}

/// The bugs that a build with the `sabotage` feature has, when `SPOUT_SABOTAGE` names one.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Sabotage {
    /// Commits the highest ack, whatever is unsettled below it.
    HighestAck,
    /// Takes an ack from before a rewind for progress.
    IgnoreEpoch,
    /// Settles a record before its dead letter is confirmed.
    EarlySettle,
    /// Commits the writes of records that are not settled.
    StateAhead,
}

fn main() -> ExitCode {
    let mut options = Options::parse();
    let flags = [
        (options.avro, Variant::Avro),
        (options.state, Variant::State),
        (options.postgres, Variant::Postgres),
        (options.fleet, Variant::Fleet),
    ];
    let variant = flags.into_iter().find_map(|(is_set, variant)| is_set.then_some(variant)).unwrap_or(Variant::Plain);
    options.guarantee.extend((options.postgres || options.fleet).then_some(Guarantee::AtLeastOnce));
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    let pace = Duration::from_millis(options.pace);
    let (records, faults) = if options.sabotage.is_some() { (20_000, 0) } else { (1_000_000, 100) };
    let mut kinds = or_all(&options.only).to_vec();
    kinds.retain(|fault| !(options.no_crashes && matches!(fault, Fault::KillMember | Fault::DeleteCopy)));
    if let Some(fault) = options.only.iter().find(|fault| !fault.fits(variant)) {
        let why = format!("{fault:?} does not go with these flags: see --avro, --state, --postgres and --fleet");
        Options::command().error(ErrorKind::ArgumentConflict, why).exit();
    }
    kinds.retain(|fault| fault.fits(variant));
    if kinds.is_empty() {
        Options::command()
            .error(ErrorKind::ArgumentConflict, "--no-crashes leaves none of the faults in --only")
            .exit();
    }
    let plan = |guarantee, sabotage| Plan {
        guarantee,
        records: options.records.unwrap_or(records),
        faults: options.faults.unwrap_or(faults),
        kinds: kinds.clone(),
        variant,
        pace,
        seed,
        sabotage,
    };
    println!("Seed {seed}. Starting Kafka.");
    let mut cluster = Cluster::start(if options.fleet { 1 } else { 3 });

    let mut passed = true;
    if let Some(bugs) = &options.sabotage {
        for bug in or_all(bugs) {
            let name = bug.to_possible_value().expect("no variant is skipped").get_name().to_owned();
            let guarantee = options.guarantee.first().copied().unwrap_or(Guarantee::AtLeastOnce);
            let has_state = *bug == Sabotage::StateAhead;
            let variant = if has_state { Variant::State } else { variant };
            let findings = run::run(&mut cluster, &Plan { variant, ..plan(guarantee, Some(name.clone())) });
            report(&findings, guarantee, variant);
            let caught = findings.violations(guarantee).contains(if has_state {
                &Anomaly::Miscounted
            } else {
                &Anomaly::CommittedUnsettled
            });
            println!("{name}: {}", if caught { "caught" } else { "NOT CAUGHT" });
            passed &= caught;
        }
    } else {
        for &guarantee in or_all(&options.guarantee) {
            let plan = plan(guarantee, None);
            let findings =
                if options.fleet { fleet::run(cluster.kafka(), &plan) } else { run::run(&mut cluster, &plan) };
            report(&findings, guarantee, variant);
            passed &= findings.violations(guarantee).is_empty();
        }
    }
    println!("{} with --seed {seed}", if passed { "Passed" } else { "FAILED" });
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> &[T] {
    if chosen.is_empty() { T::value_variants() } else { chosen }
}

fn report(findings: &Findings, guarantee: Guarantee, variant: Variant) {
    let [lost, duplicated, reordered, wrong, stale] =
        [Anomaly::Lost, Anomaly::Duplicated, Anomaly::Reordered, Anomaly::WrongRow, Anomaly::Stale]
            .map(|it| findings.count(it));
    match variant {
        Variant::Postgres => println!("{guarantee}: {lost} lost, {wrong} wrong rows"),
        Variant::Fleet => println!("{guarantee}: {lost} lost, {duplicated} duplicated, {stale} stale"),
        _ => println!("{guarantee}: {lost} lost, {duplicated} duplicated, {reordered} reordered"),
    }
    for anomaly in findings.violations(guarantee) {
        let (count, example) = &findings.0[&anomaly];
        println!("  violation: {anomaly:?} ({count}), such as {example}");
    }
}
