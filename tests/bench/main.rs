//! The topic-to-topic benchmark. Run it with `tests/run bench`.
//!
//! Every contender does its job on the same records and the same broker, once in each round, so that a slow minute
//! of the machine falls on all of them. Only ratios within one run mean anything.

mod bare;
mod contender;
mod measure;
mod report;
mod workload;

use clap::{Parser, Subcommand, ValueEnum};
use spouthost_tests::Kafka;

use crate::contender::Contender;
use crate::workload::Workload;

/// Times Spout, topic to topic, beside other ways to do the same job.
#[derive(Parser)]
#[command(name = "tests/run bench", bin_name = "tests/run bench")]
struct Options {
    #[command(flatten)]
    workload: Workload,
    /// How many times each contender runs.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Who runs. The others are compared with the first. [default: all]
    #[arg(long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// Print every run's figures as JSON, in place of the table.
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    role: Option<Role>,
}

/// A contender is a process of its own, so this program is also the bare loop.
#[derive(Subcommand)]
enum Role {
    #[command(hide = true)]
    BareLoop { servers: String, group: String, from: String, to: String },
}

fn main() {
    let options = Options::parse();
    if let Some(Role::BareLoop { servers, group, from, to }) = &options.role {
        bare::copy(servers, group, from, to);
    }
    let contenders = if options.contenders.is_empty() { Contender::value_variants() } else { &options.contenders };

    eprintln!("Writing {} records", options.workload.records);
    let input = options.workload.write(&Kafka::shared());

    let mut results: Vec<_> = contenders.iter().map(|contender| (*contender, Vec::new())).collect();
    for round in 0..usize::from(options.rounds) {
        // Each round starts with the next contender, so that none always follows the same one.
        for turn in 0..contenders.len() {
            let (contender, runs) = &mut results[(round + turn) % contenders.len()];
            let run = measure::run(*contender, &options.workload, &input);
            eprintln!("Round {}: {contender}, {:.0} records/s", round + 1, run.records_a_second);
            runs.push(run);
        }
    }
    println!("{}", if options.json { report::json(&results) } else { report::table(&results) });
}
