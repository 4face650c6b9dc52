//! The benchmarks that need a broker, a folder for each. Run them with `tests/run bench`.
//!
//! Only ratios within one run mean anything.

mod compare;
mod failures;
mod fleet;
mod order;
mod scale;
mod shared;
mod sinks;
mod swap;
mod tenants;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Times Spout on a real broker. With no command, it runs `compare`.
#[derive(Parser)]
#[command(name = "tests/run bench", bin_name = "tests/run bench", args_conflicts_with_subcommands = true)]
struct Options {
    #[command(flatten)]
    compare: compare::Compare,
    #[command(subcommand)]
    benchmark: Option<Benchmark>,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Spout beside Flink, Kafka Streams and a bare rdkafka loop
    Compare(compare::Compare),
    /// Redaction by this binary and by another, in turn
    Binaries(compare::Binaries),
    /// Redaction of Avro, and redaction by jq, beside Kafka Streams
    Formats(compare::Formats),
    /// A dedupe and its restore beside Kafka Streams, ten million keys, and lookups over HTTP
    State(compare::State),
    /// Spout alone, at ten times the usual in each direction
    Scale(scale::Scale),
    /// What it costs when 1% of records fail
    Failures(failures::Failures),
    /// Batches against single requests, and upserts against psql
    Sinks(sinks::Sinks),
    /// Key order against partition order, at an HTTP sink
    Order(order::Order),
    /// The pause of a swap, and memory over many
    Swap(swap::Swaps),
    /// A tenant beside a noisy one, and what idle pipelines cost
    Tenants(tenants::Tenants),
    /// How soon a swap reaches three servers, and a new server runs its share
    Fleet(fleet::Fleet),
    /// Each contender is a process of its own, so this program is also the bare loop.
    #[command(hide = true)]
    BareLoop { servers: String, group: String, from: String, to: String },
}

fn main() -> anyhow::Result<ExitCode> {
    let Options { compare, benchmark } = Options::parse();
    Ok(match benchmark.unwrap_or(Benchmark::Compare(compare)) {
        Benchmark::Compare(compare) => compare.run(),
        Benchmark::Binaries(binaries) => binaries.run(),
        Benchmark::Formats(formats) => formats.run(),
        Benchmark::State(state) => state.run(),
        Benchmark::Scale(scale) => scale.run(),
        Benchmark::Failures(failures) => failures.run(),
        Benchmark::Sinks(sinks) => sinks.run(),
        Benchmark::Order(order) => order.run(),
        Benchmark::Swap(swaps) => swaps.run()?,
        Benchmark::Tenants(tenants) => tenants.run(),
        Benchmark::Fleet(fleet) => fleet.run(),
        Benchmark::BareLoop { servers, group, from, to } => compare::bare::copy(&servers, &group, &from, &to),
    })
}
