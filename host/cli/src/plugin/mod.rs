//! `spout plugin`: the commands for a plugin's author.

mod answers;
mod build;
mod decoding;
mod expected;
mod files;
mod input;
mod inspect;
mod jco_wit;
mod kcat;
mod languages;
mod new;
mod project;
mod samples;
mod sdk;
mod subject;
mod test;
mod tool;
mod undo;

use std::path::Path;

use anyhow::Context;
use clap::{Args, Subcommand};
use spouthost::sandbox::Plugin;

/// Start, build, test and inspect plugins
#[derive(Args)]
#[command(after_help = "Example:\n  spout plugin new large-orders --lang python")]
pub(crate) struct PluginCommand {
    #[command(subcommand)]
    verb: PluginVerb,
}

#[derive(Subcommand)]
enum PluginVerb {
    New(new::NewCommand),
    Build(build::BuildCommand),
    Test(test::TestCommand),
    Inspect(inspect::InspectCommand),
}

impl PluginCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self.verb {
            PluginVerb::New(command) => command.run(),
            PluginVerb::Build(command) => command.run(),
            PluginVerb::Test(command) => command.run(),
            PluginVerb::Inspect(command) => command.run(),
        }
    }
}

fn read(path: &Path) -> anyhow::Result<Plugin> {
    Plugin::read(path).with_context(|| format!("plugin {path:?}"))
}
