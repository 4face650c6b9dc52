//! Fetches and produces whole Kafka record batches.
