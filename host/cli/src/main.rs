//! The `spout` command: flags and printing. Each command has a module of its name.

mod change;
mod check;
mod client;
mod completions;
mod connection;
mod dead_letters;
mod decode_args;
mod demo;
mod deploy;
#[cfg(test)]
mod examples;
mod executor;
mod fleet;
mod history;
mod logging;
mod logs;
mod manual;
mod offsets;
mod output;
mod pause;
mod pipeline_args;
mod plugin;
mod progress;
mod reload;
mod remove;
mod resume;
mod rollback;
mod run;
mod schema;
mod seek;
mod serve;
mod signals;
mod stage_args;
mod state;
mod state_args;
mod status;
mod storm;
mod swap;
mod table;
mod tap;
mod unstick;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use spouthost::Invalid;
use spouthost_server::compile;

/// Reads Kafka through sandboxed WebAssembly plugins, and commits only what is done.
#[derive(Parser)]
#[command(name = "spout", version, after_help = "Examples:\n  spout demo\n  spout run -b localhost:9092 -t orders")]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    log: logging::LogArgs,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::DemoCommand),
    Run(run::RunCommand),
    Check(check::CheckCommand),
    Plugin(plugin::PluginCommand),
    Offsets(offsets::OffsetsCommand),
    Serve(serve::ServeCommand),
    Deploy(deploy::DeployCommand),
    Swap(swap::SwapCommand),
    Rollback(rollback::RollbackCommand),
    Remove(remove::RemoveCommand),
    Pause(pause::PauseCommand),
    Resume(resume::ResumeCommand),
    Seek(seek::SeekCommand),
    Status(status::StatusCommand),
    History(history::HistoryCommand),
    Fleet(fleet::FleetCommand),
    Unstick(unstick::UnstickCommand),
    Tap(tap::TapCommand),
    State(state::StateCommand),
    Logs(logs::LogsCommand),
    DeadLetters(dead_letters::DeadLettersCommand),
    Storm(storm::StormCommand),
    #[command(name = compile::COMMAND, hide = true)]
    CompilePlugin,
    Schema(schema::SchemaCommand),
    Completions(completions::CompletionsCommand),
    Manual(manual::ManualCommand),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    // Under Storm the log goes to the worker.
    if !matches!(cli.command, Command::Storm(_)) {
        cli.log.init();
    }
    match execute(cli.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            cli.log.report_failure(&error);
            ExitCode::from(if Invalid::is_cause_of(&error) { 2 } else { 1 })
        }
    }
}

fn execute(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Demo(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Plugin(command) => command.run(),
        Command::Offsets(command) => command.run(),
        Command::Serve(command) => command.run(),
        Command::Deploy(command) => command.run(),
        Command::Swap(command) => command.run(),
        Command::Rollback(command) => command.run(),
        Command::Remove(command) => command.run(),
        Command::Pause(command) => command.run(),
        Command::Resume(command) => command.run(),
        Command::Seek(command) => command.run(),
        Command::Status(command) => command.run(),
        Command::History(command) => command.run(),
        Command::Fleet(command) => command.run(),
        Command::Unstick(command) => command.run(),
        Command::Tap(command) => command.run(),
        Command::State(command) => command.run(),
        Command::Logs(command) => command.run(),
        Command::DeadLetters(command) => command.run(),
        Command::Storm(command) => command.run(),
        Command::CompilePlugin => spouthost::sandbox::Compiler::serve(),
        Command::Schema(command) => command.run(),
        Command::Completions(command) => command.run(Cli::command()),
        Command::Manual(command) => command.run(Cli::command()),
    }
}

#[test]
fn every_command_has_an_example_that_parses() {
    let faults = examples::faults(&Cli::command());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
