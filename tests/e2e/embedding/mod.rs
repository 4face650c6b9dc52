//! Spout inside another program: a Rust program, or a Storm topology.

mod library;
mod own_sink;
mod storm;
mod validation;
