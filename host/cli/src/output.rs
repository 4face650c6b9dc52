//! Standard output, whose reader may go away.

use std::fmt::Display;
use std::io::{ErrorKind, Write, stdout};

/// Writes a line. A closed pipe is no error, as the reader has all that it wants.
pub(crate) fn print(line: impl Display) -> anyhow::Result<()> {
    match writeln!(stdout(), "{line}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Writes a line, for a command that goes on for as long as it is read. Returns whether the line was written.
pub(crate) fn offer(line: impl Display) -> bool {
    writeln!(stdout(), "{line}").is_ok()
}
