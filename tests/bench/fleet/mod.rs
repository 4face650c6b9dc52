//! How soon a swap reaches the three servers of a fleet, how soon a new server runs its share, and what they cost idle.

mod groups;
mod pipelines;
mod servers;

use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::Args;
use clap::builder::RangedU64ValueParser;
use jiff::Timestamp;
use spouthost_tests::{ADMIN_TOKEN, Kafka, Server, Spout, unique, wait_for};

use self::groups::Groups;
use self::pipelines::{Pipelines, new_plugin};
use self::servers::{NAMES, TENANT};
use crate::shared::figures::{Spread, cell};
use crate::shared::process::Idle;

const SWAP_TARGET_SECONDS: f64 = 2.0;
const JOIN_TARGET_SECONDS: f64 = 30.0;

/// During a swap, each partition of its pipeline gets a record this often.
const TICK: Duration = Duration::from_millis(10);

#[derive(Args)]
pub(crate) struct Fleet {
    /// Pipelines, each with six partitions, a plugin and a Kafka sink
    #[arg(long, default_value_t = 100, value_parser = at_least_one())]
    pipelines: usize,
    /// How many different plugins they have between them
    #[arg(long, default_value_t = 10, value_parser = at_least_one())]
    plugins: usize,
    /// Swaps, each to a plugin that no server has seen
    #[arg(long, default_value_t = 7, value_parser = at_least_one())]
    swaps: usize,
    /// How often a server is replaced by one with an empty disk and an empty cache
    #[arg(long, default_value_t = 3, value_parser = at_least_one())]
    joins: usize,
    /// How long the idle servers are watched
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
}

/// Seconds from the start of `spout swap`.
struct SwapTimes {
    first_partition: f64,
    last_partition: f64,
    answer: f64,
}

/// Seconds from the start of a server.
struct JoinTimes {
    listening: f64,
    assigned: f64,
    flowing: f64,
}

impl Fleet {
    pub(crate) fn run(&self) -> ExitCode {
        let name = unique("fleet");
        let _topics = ["", ".files", ".calls"].map(|end| Kafka::shared().missing_topic(format!("{name}{end}")));
        let mut servers = NAMES.map(|server| servers::start(&name, server));
        let pipelines = Pipelines::deploy(&servers[0], self.pipelines, self.plugins);
        let groups = Groups::of(&pipelines);
        groups.wait_until_shared_by(&NAMES);
        pipelines.pass_records();

        let pids = servers.each_ref().map(|server| server.process().pid());
        let idle = Idle::watch(pids, Duration::from_secs(self.seconds));
        let statuses = Vec::from_iter(servers.iter().cycle().take(9).map(time_status));
        let swaps = Vec::from_iter(servers.iter().cycle().take(self.swaps).map(|via| time_swap(via, &pipelines)));
        let joins = Vec::from_iter((0..self.joins).map(|_| time_join(&mut servers[2], &groups, &pipelines)));
        servers.iter().for_each(|server| _ = server.process().never_logged("restarts in").stop());

        let (swap, join) = (Spread::of(&swaps, |it| it.last_partition), Spread::of(&joins, |it| it.flowing));
        println!("| With {} pipelines | Seconds | Target |\n|---|---|---|", self.pipelines);
        print_row("A swap reaches its first partition", Spread::of(&swaps, |it| it.first_partition), None);
        let is_swift = print_row("It has reached all", swap, Some(SWAP_TARGET_SECONDS));
        print_row("`spout swap` returns", Spread::of(&swaps, |it| it.answer), None);
        print_row("A new server listens", Spread::of(&joins, |it| it.listening), None);
        print_row("It has partitions in every group", Spread::of(&joins, |it| it.assigned), None);
        let is_prompt = print_row("Records have passed through all", join, Some(JOIN_TARGET_SECONDS));
        print_row("`spout status`", Spread::of(&statuses, |seconds| *seconds), None);
        println!("\n| Idle server | MiB | % of a core | Threads | Open files |\n|---|---|---|---|---|");
        for (name, Idle { mib, cores, threads, files }) in NAMES.iter().zip(idle) {
            println!("| {name} | {mib:.0} | {:.1} | {threads} | {files} |", 100.0 * cores);
        }
        if is_swift && is_prompt { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

fn time_status(server: &Server) -> f64 {
    let start = Instant::now();
    let output = server.client(ADMIN_TOKEN).arg("status").output().expect("spout runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    start.elapsed().as_secs_f64()
}

/// Swaps the first pipeline's plugin while its records flow. The broker's stamps tell when each partition changed.
fn time_swap(server: &Server, pipelines: &Pipelines) -> SwapTimes {
    let mark = unique("swap");
    server.write("new.wasm", new_plugin());
    let mut command = server.client(ADMIN_TOKEN);
    command.args([
        "swap",
        &pipelines.names[0],
        "new.wasm",
        "--tenant",
        TENANT,
        "--set",
        &format!("header=mark={mark}"),
    ]);

    let start = Timestamp::now().as_millisecond();
    let seconds = |time: i64| (time - start) as f64 / 1000.0;
    let swap = Spout::spawn(&mut command);
    while swap.is_running() {
        pipelines.feed_first();
        sleep(TICK);
    }
    let answer = seconds(Timestamp::now().as_millisecond());
    swap.succeeds();
    let changed = wait_for("the new version on every partition", || {
        pipelines.feed_first();
        pipelines.marked_since(&mark)
    });
    let Spread { least, most, .. } = Spread::of(&changed, |time| seconds(*time)).expect("a partition");
    SwapTimes { first_partition: least, last_partition: most, answer }
}

/// Replaces the last server, once the others have taken over its partitions.
fn time_join(server: &mut Server, groups: &Groups, pipelines: &Pipelines) -> JoinTimes {
    server.process().never_logged("restarts in").stop();
    servers::wipe(server);
    groups.wait_until_shared_by(&NAMES[..2]);
    pipelines.pass_records();

    let start = Instant::now();
    servers::launch(server);
    let listening = start.elapsed().as_secs_f64();
    groups.wait_until_shared_by(&NAMES);
    let assigned = start.elapsed().as_secs_f64();
    pipelines.pass_records();
    JoinTimes { listening, assigned, flowing: start.elapsed().as_secs_f64() }
}

/// Prints a row, and returns whether its median is under the target.
fn print_row(title: &str, seconds: Option<Spread>, target: Option<f64>) -> bool {
    let is_met = seconds.zip(target).is_some_and(|(seconds, target)| seconds.median < target);
    let verdict = target.map(|target| format!("under {target}: {}", if is_met { "met" } else { "**missed**" }));
    println!("| {title} | {} | {} |", cell(seconds), verdict.unwrap_or_default());
    is_met
}

fn at_least_one() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}
