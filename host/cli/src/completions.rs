//! `spout completions`

use clap::{Args, Command};
use clap_complete::Shell;

use crate::output::print;

/// Print the script that makes a shell complete spout's commands and flags
#[derive(Args)]
#[command(after_help = "Example:\n  spout completions bash > ~/.local/share/bash-completion/completions/spout")]
pub(crate) struct CompletionsCommand {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl CompletionsCommand {
    /// `spout` describes all commands and flags.
    pub(crate) fn run(self, mut spout: Command) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut spout, "spout", &mut script);
        print(String::from_utf8_lossy(&script).trim_end())
    }
}
