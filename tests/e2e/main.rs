//! End-to-end tests: the release binary against real Apache Kafka, one module a topic. Run them with `tests/run e2e`.

mod at_most_once;
mod bolt;
mod checks;
mod config;
mod consumer;
mod data_loss;
mod dead_letters;
mod delivery;
mod discovery;
mod exactly_once;
mod giving_up;
mod groups;
mod harness;
mod http;
mod http_order;
mod main_job;
mod offsets;
mod offsets_reader;
mod outages;
mod positions;
mod retries;
mod sandbox;
mod security;
mod shutdown;
mod storm;
