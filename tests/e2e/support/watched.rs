//! A pipeline that runs in the foreground with its API.

use spouthost_tests::{ADMIN_TOKEN, Pipeline, Spout, listening_on};

/// `spout run --listen`, and the commands that call it.
pub(crate) struct Watched {
    pub(crate) spout: Spout,
    name: String,
    pub(crate) url: String,
}

impl Watched {
    pub(crate) fn start(pipeline: &Pipeline) -> Self {
        let spout = Spout::spawn(pipeline.command().args(["--listen", "127.0.0.1:0"]).env("SPOUT_TOKEN", ADMIN_TOKEN));
        Self { url: listening_on(&spout), name: pipeline.name().into(), spout }
    }

    /// Starts `spout VERB NAME FLAGS`.
    pub(crate) fn call(&self, verb: &str, flags: &[&str]) -> Spout {
        let mut command = Spout::command();
        Spout::spawn(
            command
                .args(verb.split(' '))
                .args([&self.name, "--server", &self.url])
                .args(flags)
                .env("SPOUT_TOKEN", ADMIN_TOKEN),
        )
    }

    /// Waits until one line of `spout status` has all these words, and returns all that it printed.
    #[track_caller]
    pub(crate) fn wait_for_status(&self, words: &[&str]) -> String {
        let mut status = String::new();
        self.spout.wait_until(&format!("{words:?} in the status"), || {
            let command = self.call("status", &[]);
            command.wait();
            status = command.stdout();
            status.lines().any(|line| words.iter().all(|word| Self::without_addresses(line).contains(word)))
        });
        status
    }

    /// A port's digits could pass for an HTTP status.
    fn without_addresses(line: &str) -> String {
        line.split(' ').filter(|word| !word.contains("127.0.0.1")).collect::<Vec<_>>().join(" ")
    }
}
