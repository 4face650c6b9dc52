//! The server, and what an operator sees of a running pipeline.

mod console;
mod metrics;
mod serve;
mod status;
