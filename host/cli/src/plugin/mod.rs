//! `spout plugin`: the commands for a plugin's author.

mod build;
mod expected;
mod input;
mod inspect;
mod kcat;
mod new;
mod project;
mod samples;
mod settings;
mod test;

use std::path::Path;

use anyhow::Context;
use clap::{Args, Subcommand};
use spouthost::sandbox::Plugin;

/// Start, build, test and inspect plugins
#[derive(Args)]
#[command(after_help = "Example:\n  spout plugin new large-orders --lang python")]
pub(crate) struct PluginCommand {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    New(new::NewCommand),
    Build(build::BuildCommand),
    Test(test::TestCommand),
    Inspect(inspect::InspectCommand),
}

impl PluginCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self.verb {
            Verb::New(command) => command.run(),
            Verb::Build(command) => command.run(),
            Verb::Test(command) => command.run(),
            Verb::Inspect(command) => command.run(),
        }
    }
}

fn read(path: &Path) -> anyhow::Result<Plugin> {
    Plugin::read(path).with_context(|| format!("plugin {path:?}"))
}
