//! Prints and saves results as they come, so that a failed or interrupted run loses none.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use serde::Serialize;
use serde_json::json;

/// Keeps NAME.jsonl, with a line for each run, and NAME.md, with the tables.
pub(crate) struct Journal {
    runs: File,
    tables: PathBuf,
    prints_json: bool,
    started: Instant,
    failures: usize,
}

impl Journal {
    pub(crate) fn create(folder: &Path, name: &str, prints_json: bool) -> Journal {
        fs::create_dir_all(folder).unwrap_or_else(|error| panic!("cannot make {folder:?}: {error}"));
        let runs = File::create(folder.join(format!("{name}.jsonl"))).expect("a file for the runs");
        Journal { runs, tables: folder.join(format!("{name}.md")), prints_json, started: Instant::now(), failures: 0 }
    }

    pub(crate) fn say(&self, text: impl Display) {
        eprintln!("{:>4} s  {text}", self.started.elapsed().as_secs());
    }

    /// Does one run and notes its figures. One that fails gives none, and the others carry on.
    pub(crate) fn record<T: Serialize + Display>(&mut self, name: impl Display, run: impl FnOnce() -> T) -> Option<T> {
        let figures = catch_unwind(AssertUnwindSafe(run)).ok();
        self.failures += usize::from(figures.is_none());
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
