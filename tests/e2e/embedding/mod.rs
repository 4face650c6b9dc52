//! Spout inside another program: a Rust program, or a Storm topology.

mod library;
mod storm;
mod validation;
