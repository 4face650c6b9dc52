//! A program that builds plugins.

use std::io::{ErrorKind, stderr};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Context;
use spouthost::invalid;

pub(super) struct Tool {
    pub(super) program: &'static str,
    /// Where a project may have a copy of its own, which is used in place of the one on the path.
    pub(super) local: Option<&'static str>,
    pub(super) install: &'static str,
}

impl Tool {
    pub(super) fn command(&self, folder: &Path) -> Command {
        let local = self.local.map(|local| folder.join(local).join(self.program)).filter(|path| path.exists());
        let mut command = Command::new(local.unwrap_or_else(|| self.program.into()));
        command.current_dir(folder).stdout(stderr()).stderr(Stdio::inherit());
        command
    }

    /// Returns what the tool printed, if that was piped.
    pub(super) fn run(&self, command: &mut Command) -> anyhow::Result<Vec<u8>> {
        let Self { program, install, .. } = self;
        match command.output() {
            Ok(output) if output.status.success() => Ok(output.stdout),
            Ok(output) => Err(invalid!("{program} could not build the plugin ({})", output.status)),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(invalid!("{program} is not installed: {install}")),
            Err(error) => Err(error).with_context(|| format!("cannot run {program}")),
        }
    }
}
