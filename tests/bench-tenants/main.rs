//! What tenants of one server cost each other, and what idle pipelines cost. It reads Linux's `/proc`.

use std::fs;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::Parser;
use spouthost_tests::{ADMIN_TOKEN, Kafka, PATIENCE, Record, Server, Topic, plugin, unique, wait_until};

/// The share of its rate that a tenant must keep beside a noisy one.
const TARGET_SHARE: f64 = 0.8;
const TARGET_MIB: f64 = 1024.0;
const TARGET_CORES: f64 = 0.1;

const PARTITIONS: i32 = 6;
const TICKS_A_SECOND: f64 = 100.0;

/// Times a tenant beside a noisy one, and weighs idle pipelines. Run it with `tests/run bench-tenants`.
#[derive(Parser)]
struct Options {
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

fn main() -> ExitCode {
    let options = Options::parse();
    let is_isolated = options.records == 0 || beside_a_noisy_tenant(&options);
    let is_light = options.pipelines == 0 || idle_pipelines(&options);
    if is_isolated && is_light { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn beside_a_noisy_tenant(options: &Options) -> bool {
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
    let [alone, beside] = [("Alone", alone), ("Beside the noisy one", beside)].map(|(title, mut rates)| {
        rates.sort_by(f64::total_cmp);
        let median = rates[rates.len() / 2];
        println!("| {title} | {median:.0} | {:.0} | {:.0} |", rates[0], rates[rates.len() - 1]);
        median
    });
    println!("\nIt keeps {:.0}% of its rate. The target is {:.0}%.\n", 100.0 * beside / alone, 100.0 * TARGET_SHARE);
    beside / alone >= TARGET_SHARE
}

/// From a quarter of the way to the end, which leaves out start-up.
fn rate(server: &Server, input: &Topic, records: u64) -> f64 {
    let output = Kafka::shared().topic(PARTITIONS);
    let ends = output.watch_ends();
    let name = deploy(server, "good", &redacting(input, &output));
    let mut samples = vec![(0, Instant::now())];
    while let Some(&(last, at)) = samples.last().filter(|(written, _)| *written < records) {
        assert!(at.elapsed() < PATIENCE, "it stalled after {last} records");
        sleep(Duration::from_millis(25));
        samples.extend(Some((ends().iter().sum::<i64>() as u64, Instant::now())).filter(|sample| sample.0 > last));
    }
    server.spout(ADMIN_TOKEN, ["remove", &name]).succeeds();
    assert_eq!(ends().iter().sum::<i64>() as u64, records, "each record is written once");
    assert!(output.reader(&[]).take(1000).all(|record| record.text().contains(r#""email":"***""#)));
    output.delete();

    let reaching = |count| *samples.iter().find(|(written, _)| *written >= count).expect("a finished run");
    let (from, to) = (reaching(records / 4), reaching(records));
    assert!(to.0 > from.0, "it was too quick to time: ask for more --records");
    (to.0 - from.0) as f64 / (to.1 - from.1).as_secs_f64()
}

/// Each has a plugin and a Kafka sink, and has passed a record on before it goes idle.
fn idle_pipelines(options: &Options) -> bool {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.produce([r#"{"email":"a@example.com"}"#]);
    let server = Server::start(&tenant("idle", "memory = '4GiB'\nmax_pipelines = 10000"));
    (0..options.pipelines).for_each(|_| drop(deploy(&server, "idle", &redacting(&input, &output))));
    output.wait_for_records(options.pipelines);
    sleep(Duration::from_secs(3));

    let pid = server.process().pid();
    let (ticks, since) = (cpu_ticks(pid), Instant::now());
    sleep(Duration::from_secs(options.seconds));
    let cores = (cpu_ticks(pid) - ticks) / TICKS_A_SECOND / since.elapsed().as_secs_f64();
    let (mib, threads) = (status(pid, "VmRSS:") / 1024.0, status(pid, "Threads:"));
    let files = fs::read_dir(format!("/proc/{pid}/fd")).expect("Linux's /proc").count();
    server.process().never_logged("restarts in").stop();

    println!("| Idle pipelines | MiB | % of a core | Threads | Open files |\n|---|---|---|---|---|");
    println!("| {} | {mib:.0} | {:.1} | {threads} | {files} |", options.pipelines, 100.0 * cores);
    println!("\nThe targets, for 100, are {TARGET_MIB} MiB and {:.0}% of a core.", 100.0 * TARGET_CORES);
    mib < TARGET_MIB && cores < TARGET_CORES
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

/// User and system time of all threads.
fn cpu_ticks(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("Linux's /proc");
    let (_, after_name) = stat.rsplit_once(')').expect("a process name");
    after_name.split_whitespace().skip(11).take(2).map(|ticks| ticks.parse::<f64>().expect("a number")).sum()
}

fn status(pid: u32, label: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("Linux's /proc");
    let number = status.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok());
    number.expect("a number")
}
