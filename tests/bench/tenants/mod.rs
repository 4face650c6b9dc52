//! What tenants of one server cost each other, and what idle pipelines cost.

use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use spouthost_tests::{ADMIN_TOKEN, Kafka, Record, Server, Topic, plugin, unique, wait_until};

use crate::shared::figures::Spread;
use crate::shared::measure;
use crate::shared::process::Idle;

/// The share of its rate that a tenant must keep beside a noisy one.
const TARGET_SHARE: f64 = 0.8;
const TARGET_MIB: f64 = 1024.0;
const TARGET_CORES: f64 = 0.05;
const TARGET_THREADS: u64 = 607;

const PARTITIONS: i32 = 6;

#[derive(Args)]
pub(crate) struct Tenants {
    /// Records that the well-behaved tenant redacts in each run; 0 leaves this part out
    #[arg(long, default_value_t = 3_000_000)]
    records: u64,
    /// Pairs of runs, alone and beside the noisy tenant
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Idle pipelines; 0 leaves this part out
    #[arg(long, default_value_t = 100)]
    pipelines: usize,
    /// How long they are watched
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
}

impl Tenants {
    pub(crate) fn run(&self) -> ExitCode {
        let is_isolated = self.records == 0 || beside_a_noisy_tenant(self);
        let is_light = self.pipelines == 0 || idle_pipelines(self);
        if is_isolated && is_light { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

fn beside_a_noisy_tenant(options: &Tenants) -> bool {
    let (input, noise) = (Kafka::shared().topic(PARTITIONS), Kafka::shared().topic(2));
    input.produce((0..options.records).map(|id| {
        let value = format!(r#"{{"id":{id},"email":"user{id}@example.com","note":"{}"}}"#, "n".repeat(140));
        Record::new(value).key(id.to_string()).partition((id % PARTITIONS as u64) as i32)
    }));
    let markers = ["!spin:100", "!allocate:100000000", "!log:10000"];
    noise.produce((0..30_000).map(|n| Record::new(markers[n % 3]).partition(n as i32 % 2)));
    let server = Server::start(&(tenant("good", "cpu = 64") + &tenant("noisy", "cpu = 0.2")));
    let noisy = format!(
        "source.topics = ['{noise}']\ncommit.drain = '1s'\n\
         [[transform]]\nplugin = '{}'\nworkers = 2\n[[sink]]\ntype = 'drop'",
        plugin("scripted").display()
    );

    let (mut alone, mut beside) = (Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        alone.push(rate(&server, &input, options.records));
        let name = deploy(&server, "noisy", &noisy);
        let logs = || server.get(ADMIN_TOKEN, &format!("/v1/pipelines/{name}/logs")).to_string();
        wait_until("the noisy tenant's flood", || logs().contains("logs too fast"));
        beside.push(rate(&server, &input, options.records));
        assert!(!logs().contains(r#""level":"error""#), "the noisy tenant did not keep going: {}", logs());
        server.spout(ADMIN_TOKEN, ["remove", &name]).succeeds();
    }

    println!("| The well-behaved tenant | Records a second | Least | Most |\n|---|---|---|---|");
    let [alone, beside] = [("Alone", alone), ("Beside the noisy one", beside)].map(|(title, rates)| {
        let Spread { least, median, most } = Spread::of(&rates, |rate| *rate).expect("a run");
        println!("| {title} | {median:.0} | {least:.0} | {most:.0} |");
        median
    });
    println!("\nIt keeps {:.0}% of its rate. The target is {:.0}%.\n", 100.0 * beside / alone, 100.0 * TARGET_SHARE);
    beside / alone >= TARGET_SHARE
}

/// The records a second of a new pipeline of the well-behaved tenant.
fn rate(server: &Server, input: &Topic, records: u64) -> f64 {
    let output = Kafka::shared().topic(PARTITIONS);
    let name = deploy(server, "good", &redacting(input, &output));
    let run = measure::time(server.process(), records, Duration::MAX, measure::written(&[&output]));
    server.spout(ADMIN_TOKEN, ["remove", &name]).succeeds();
    assert_eq!(output.ends().iter().sum::<i64>() as u64, records, "each record is written once");
    assert!(output.reader(&[]).take(1000).all(|record| record.text().contains(r#""email":"***""#)));
    output.delete();
    run.records_a_second
}

/// Measures idle pipelines. Each has a plugin and a Kafka sink, and has passed a record on before it goes idle.
fn idle_pipelines(options: &Tenants) -> bool {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.produce([r#"{"email":"a@example.com"}"#]);
    let server = Server::start(&tenant("idle", "memory = '4GiB'\nmax_pipelines = 10000"));
    for _ in 0..options.pipelines {
        deploy(&server, "idle", &redacting(&input, &output));
    }
    output.wait_for_records(options.pipelines);
    let [Idle { mib, cores, threads, files }] =
        Idle::watch([server.process().pid()], Duration::from_secs(options.seconds));
    server.process().never_logged("restarts in").stop();

    println!("| Idle pipelines | MiB | % of a core | Threads | Open files |\n|---|---|---|---|---|");
    println!("| {} | {mib:.0} | {:.1} | {threads} | {files} |", options.pipelines, 100.0 * cores);
    println!(
        "\nThe targets, for 100, are {TARGET_MIB} MiB, {:.0}% of a core and {TARGET_THREADS} threads.",
        100.0 * TARGET_CORES
    );
    mib < TARGET_MIB && cores < TARGET_CORES && threads <= TARGET_THREADS
}

fn tenant(name: &str, keys: &str) -> String {
    format!("[tenant.{name}]\nread = ['.*']\nwrite = ['.*']\n{keys}\n")
}

fn redacting(input: &Topic, output: &Topic) -> String {
    format!(
        "source.topics = ['{input}']\n[[transform]]\nplugin = '{}'\nsettings.fields = 'email'\n\
         [[sink]]\ntype = 'kafka'\ntopic = '{output}'",
        plugin("redact").display()
    )
}

/// Deploys `text` under a new name, and so with a new group.
fn deploy(server: &Server, tenant: &str, text: &str) -> String {
    let name = unique("bench");
    server.write("pipeline.toml", format!("name = '{name}'\n{text}"));
    server.spout(ADMIN_TOKEN, ["deploy", "pipeline.toml", "--tenant", tenant]).succeeds();
    name
}
