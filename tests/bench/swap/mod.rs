//! Swaps a plugin again and again while records flow, and measures how long they pause and whether memory grows.
//!
//! The plugin takes 1 ms for each record of a backlog, one record a batch, so that a pause stands out.

use std::process::{self, ExitCode};
use std::time::{Duration, Instant};
use std::{fs, thread};

use clap::Args;
use spouthost::config::{self, Overrides};
use spouthost::sandbox::Plugin;
use spouthost::swap::Swap;
use spouthost::{Control, Runner};
use spouthost_tests::{Kafka, Pipeline, plugin, wait_until};

use crate::shared::process::resident_mib;

const PAUSE_TARGET: Duration = Duration::from_millis(10);
const GROWTH_TARGET_MIB: f64 = 8.0;
const WARM_UP: usize = 30;

#[derive(Args)]
pub(crate) struct Swaps {
    /// How many swaps
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..))]
    swaps: u16,
}

impl Swaps {
    pub(crate) fn run(&self) -> anyhow::Result<ExitCode> {
        let swaps = usize::from(self.swaps);
        let topic = Kafka::shared().topic(1);
        let values = (0..30_000 + 100 * swaps).map(|number| number.to_string());
        topic.kafka().producer(&[("batch.num.messages", "500")]).send(&topic, values);
        let pipeline = Pipeline::reading(&topic).transform(plugin("scripted"), "settings.each = '!spin:1'");
        let pipeline = pipeline.property("max.poll.records", 1).with("source.max_in_flight.records = 1000");
        // Large fetches would show as steps in memory.
        let pipeline = pipeline.property("max.partition.fetch.bytes", 16_384).property("queued.min.messages", 2000);
        let pipeline = pipeline.with("[[sink]]\ntype = 'drop'");

        // With three builds in turn, each swap loads code and frees the code of two swaps before.
        let wasm = fs::read(plugin("scripted"))?;
        let builds = [b'a', b'b', b'c'].map(|section| [&wasm[..], &[0, 2, 1, section]].concat());
        for build in &builds {
            Plugin::compile(build)?;
        }
        let running = Runner::new(config::Pipeline::load(&pipeline.path(), &Overrides::default())?).start()?;
        let control = running.control();
        wait_until("records flow", || transformed(control) > 0);
        let swap = |number: usize| {
            let plugin = Plugin::compile(&builds[number % builds.len()])?;
            control.swap(Swap::new(plugin.clone(), control.spec(None, &plugin)?)).map(drop)
        };

        for number in 0..WARM_UP {
            swap(number)?;
        }
        let before = resident_mib(process::id());
        let (mut with, mut without) = (Vec::new(), Vec::new());
        for number in WARM_UP..WARM_UP + swaps {
            with.push(longest_gap(control, || swap(number))?);
            without.push(longest_gap(control, || Ok(()))?);
        }
        let after = resident_mib(process::id());
        control.stop();
        running.wait()?;

        println!("| Longest gap between two records | Median | 99th percentile | Most |\n|---|---|---|---|");
        print_row("With no swap", without);
        let pause = print_row("Around a swap", with);
        println!("\nThe target is {PAUSE_TARGET:?} at the 99th percentile.");
        println!("Resident memory: {before:.1} MiB before {swaps} swaps, and {after:.1} MiB after.");
        Ok(if pause < PAUSE_TARGET && after - before < GROWTH_TARGET_MIB {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

fn transformed(control: &Control) -> u64 {
    control.status().expect("the pipeline runs").counts.transformed
}

/// The longest time with no record, from the start of `work` until five records after its end.
fn longest_gap(control: &Control, work: impl FnOnce() -> anyhow::Result<()> + Send) -> anyhow::Result<Duration> {
    thread::scope(|scope| {
        let (mut count, mut counted_at) = (transformed(control), Instant::now());
        let worker = scope.spawn(work);
        let mut longest = Duration::ZERO;
        let mut since_end = 0;
        while since_end < 5 {
            thread::sleep(Duration::from_micros(200));
            let (new_count, now) = (transformed(control), Instant::now());
            longest = longest.max(now - counted_at);
            anyhow::ensure!(longest < Duration::from_secs(30), "records have stopped flowing");
            if new_count > count {
                if worker.is_finished() {
                    since_end += new_count - count;
                }
                (count, counted_at) = (new_count, now);
            }
        }
        worker.join().expect("a swap does not panic").map(|()| longest)
    })
}

/// Prints a row, and returns its 99th percentile.
fn print_row(name: &str, mut gaps: Vec<Duration>) -> Duration {
    gaps.sort();
    let [median, high, most] = [50, 99, 100].map(|percent| gaps[(gaps.len() - 1) * percent / 100]);
    println!("| {name} | {median:.1?} | {high:.1?} | {most:.1?} |");
    high
}
