//! `spout manual`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, Command};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

/// Write a manual page for spout and for each of its commands
#[derive(Args)]
#[command(after_help = "Example:\n  spout manual ~/.local/share/man/man1")]
pub(crate) struct ManualCommand {
    /// The folder for the pages, which is made if it is missing
    folder: PathBuf,
}

impl ManualCommand {
    /// `spout` describes all commands and flags.
    pub(crate) fn run(self, spout: Command) -> anyhow::Result<()> {
        let mut spout = spout.disable_help_subcommand(true);
        spout.build();
        fs::create_dir_all(&self.folder)
            .and_then(|()| write_pages(&spout, &self.folder))
            .with_context(|| format!("cannot write the pages to the folder {}", self.folder.display()))
    }
}

fn write_pages(command: &Command, folder: &Path) -> std::io::Result<()> {
    // The library would run the examples together as one paragraph, and shift the title's fields if the date were empty.
    let man = Man::new(command.clone().after_help(None))
        .date(r#""""#)
        .source(concat!("spout ", env!("CARGO_PKG_VERSION")))
        .manual("Spout Manual");
    let mut page = Vec::new();
    man.render(&mut page)?;
    examples(command).to_writer(&mut page)?;
    fs::write(folder.join(man.get_filename()), page)?;
    command.get_subcommands().filter(|it| !it.is_hide_set()).try_for_each(|it| write_pages(it, folder))
}

/// The text after a command's help, with its examples as they are typed.
fn examples(command: &Command) -> Roff {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let mut roff = Roff::new();
    roff.control("SH", ["EXAMPLES"]);
    for line in help.lines().filter(|line| !matches!(*line, "Example:" | "Examples:")) {
        match line.strip_prefix("  ") {
            Some(example) => roff.control("nf", []).text([roman(example)]).control("fi", []),
            None => roff.text([roman(line)]),
        };
    }
    roff
}
