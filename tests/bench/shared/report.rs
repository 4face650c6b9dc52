//! Prints and saves results as they come, so that a failed or interrupted run loses none.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Args;
use serde::Serialize;
use serde_json::json;

#[derive(Args)]
pub(crate) struct ReportFlags {
    /// The folder where the tables and every run's figures are saved.
    #[arg(long, value_name = "FOLDER", default_value = "target/bench")]
    out: PathBuf,
    /// Print every run's figures as a line of JSON, in place of the tables.
    #[arg(long)]
    json: bool,
}

/// Keeps NAME.jsonl, with a line for each run, and NAME.md, with the tables.
pub(crate) struct Report {
    runs: File,
    tables: PathBuf,
    prints_json: bool,
    started: Instant,
    failures: usize,
}

impl ReportFlags {
    pub(crate) fn start(&self, name: &str) -> Report {
        let folder = &self.out;
        fs::create_dir_all(folder).unwrap_or_else(|error| panic!("cannot make {folder:?}: {error}"));
        Report {
            runs: File::create(folder.join(format!("{name}.jsonl"))).expect("a file for the runs"),
            tables: folder.join(format!("{name}.md")),
            prints_json: self.json,
            started: Instant::now(),
            failures: 0,
        }
    }
}

impl Report {
    pub(crate) fn say(&self, text: impl Display) {
        eprintln!("{:>4} s  {text}", self.started.elapsed().as_secs());
    }

    /// Does one run and notes its figures. A run that fails gives none, and the benchmark carries on.
    pub(crate) fn record<T: Serialize + Display>(&mut self, name: impl Display, run: impl FnOnce() -> T) -> Option<T> {
        let figures = catch_unwind(AssertUnwindSafe(run)).ok();
        if figures.is_none() {
            self.failures += 1;
        }
        self.say(format!("{name}: {}", figures.as_ref().map_or("FAILED".into(), T::to_string)));
        let line = json!({ "name": name.to_string(), "figures": figures });
        writeln!(self.runs, "{line}").expect("a saved run");
        if self.prints_json {
            println!("{line}");
        }
        figures
    }

    /// Replaces the saved tables.
    pub(crate) fn save(&self, tables: &str) {
        let warning = match self.failures {
            0 => String::new(),
            failures => format!("\n**Runs that failed, and are left out: {failures}.**\n"),
        };
        fs::write(&self.tables, format!("{tables}\n{warning}")).expect("saved tables");
    }

    /// Prints the saved tables. A missed target is a result, and only a failed run is a failure.
    pub(crate) fn finish(self) -> ExitCode {
        if !self.prints_json {
            print!("\n{}", fs::read_to_string(&self.tables).expect("saved tables"));
        }
        self.say(format!("Saved as {}", self.tables.display()));
        if self.failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
