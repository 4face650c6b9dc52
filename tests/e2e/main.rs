//! End-to-end tests: the release binary against real Apache Kafka, one module a topic. Run them with `tests/run e2e`.

mod harness;
