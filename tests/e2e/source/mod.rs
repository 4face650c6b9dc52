//! Reading from Kafka: groups, positions, commits and data loss.

mod consumer;
mod data_loss;
mod discovery;
mod groups;
mod leaving;
mod offsets;
mod offsets_reader;
mod positions;
