//! End-to-end tests: the release binary against real Apache Kafka, a folder for each area. `tests/run e2e` runs them.

mod embedding;
mod failures;
mod guarantees;
mod harness_tests;
mod hosting;
mod lookups;
mod plugins;
mod published;
mod schemas;
mod setup;
mod sinks;
mod source;
mod state;
mod support;
mod transport;
