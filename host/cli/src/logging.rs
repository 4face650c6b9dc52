//! Logs go to stderr, as stdout is for tuples.

use std::io::{self, IsTerminal, Write, stderr};

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

pub(crate) fn init() {
    tracing_subscriber::fmt()
        .with_env_filter(filter())
        .with_writer(|| AboveBar)
        .with_ansi(stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .init();
}

pub(crate) fn filter() -> EnvFilter {
    EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy()
}

/// Stderr, with the progress bar out of the way.
struct AboveBar;

impl Write for AboveBar {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        crate::progress::BAR.suspend(|| stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
