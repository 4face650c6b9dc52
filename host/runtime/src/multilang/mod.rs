//! Running a [`Spout`](crate::Spout) inside Apache Storm, over its multi-lang protocol.

mod kryo;
mod shell_spout;

pub use shell_spout::{Remote, ShellSpout};
