//! `spout dead-letters`

mod hosted;
mod local;
mod print;

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use spouthost::config::{Overrides, Pipeline};

use crate::client::ApiArgs;
use crate::connection::Connection;
use crate::decode_args::DecodeArgs;
use crate::state_args::EmptyStateArgs;

/// Look at the records that were given up, and run them again
#[derive(Args)]
#[command(after_help = "Examples:\n  spout dead-letters list orders.toml\n  spout dead-letters list orders")]
pub(crate) struct DeadLettersCommand {
    #[command(subcommand)]
    verb: DeadLettersVerb,
}

#[derive(Subcommand)]
enum DeadLettersVerb {
    /// Show what was given up and why, grouped by error
    #[command(after_help = "Examples:\n  spout dead-letters list orders.toml --json\n  spout dead-letters list orders")]
    #[command(mut_arg("json", |json| json.help_heading(None).help(
        "Print each letter in full, as a line of JSON, and decoded if the pipeline decodes"
    )))]
    List {
        #[command(flatten)]
        subject: Subject,
    },
    /// Send the records that are not yet redriven through the pipeline's present plugins to its sinks
    #[command(after_help = "Examples:\n  spout dead-letters redrive orders.toml\n  spout dead-letters redrive orders")]
    Redrive {
        /// Pass over the letters whose key has a later record in the source, so that no old row replaces a newer one
        #[arg(long)]
        skip_superseded: bool,
        #[command(flatten)]
        state: EmptyStateArgs,
        #[command(flatten)]
        subject: Subject,
    },
}

#[derive(Args)]
struct Subject {
    /// The pipeline file, or the name of a pipeline on a server
    #[arg(value_name = "FILE|NAME")]
    pipeline: PathBuf,

    /// With a file: the pipeline's consumer group, if that is not the one in it
    #[arg(short, long)]
    group: Option<String>,

    #[command(flatten)]
    decoding: DecodeArgs,

    #[command(flatten)]
    connection: Connection,

    #[command(flatten)]
    api: ApiArgs,
}

impl DeadLettersCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self.verb {
            DeadLettersVerb::List { subject } => {
                let listed = match subject.hosted_name() {
                    Some(name) => hosted::list(&subject.api, name),
                    None => local::list(&subject.load()?, subject.api.json),
                };
                match listed {
                    Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => Ok(()),
                    listed => listed,
                }
            }
            DeadLettersVerb::Redrive { skip_superseded, state, subject } => {
                let redriven = match subject.hosted_name() {
                    Some(name) => hosted::redrive(&subject.api, name, skip_superseded, state.is_empty())?,
                    None => local::redrive(state.apply(subject.load()?), skip_superseded)?,
                };
                print::redriven(&redriven, skip_superseded, subject.api.json)
            }
        }
    }
}

impl Subject {
    /// The name of a server's pipeline, unless a file is meant. A file that is only missing must not reach a server.
    fn hosted_name(&self) -> Option<&str> {
        let path = &self.pipeline;
        let is_file = path.exists() && !path.is_dir();
        let looks_like_file = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let has_flags_of_file = self.group.is_some() || self.decoding.is_given() || self.connection.is_given();
        let name = path.to_str().filter(|name| spouthost_server::check_name(name).is_ok());
        name.filter(|_| !(is_file || looks_like_file || has_flags_of_file))
    }

    fn load(&self) -> anyhow::Result<Pipeline> {
        let overrides = Overrides { kafka: self.decoding.properties(&self.connection)?, group: self.group.clone() };
        Pipeline::load(&self.pipeline, &overrides)
    }
}
