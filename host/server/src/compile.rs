//! The child process in which plugins are compiled.

use std::path::PathBuf;

use anyhow::Context;
use spouthost::sandbox::Compiler;

/// The name of the hidden command that is that process.
pub const COMMAND: &str = "compile-plugin";

/// A compiler that runs this same program, with [`COMMAND`].
pub fn compiler() -> anyhow::Result<Compiler> {
    // This path leads to the running program even after an upgrade has replaced its file.
    let running = Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists());
    let program = running.map_or_else(std::env::current_exe, Ok).context("cannot find this program's file")?;
    Ok(Compiler::new(program, &[COMMAND]))
}
