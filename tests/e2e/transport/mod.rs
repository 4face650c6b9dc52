//! The direct transport. Each test names its `transport`, so these run the same whatever `SPOUT_TRANSPORT` says.

mod arenas;
mod differential;
mod fallback;
mod fetching;
mod logins;
mod producing;

use spouthost_tests::{Pipeline, Topic};

const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

/// A copy on the direct transport, which cannot fall back.
fn copying(input: &Topic, output: &Topic) -> Pipeline {
    Pipeline::reading(input).writing(output).transport("direct")
}
