//! The dead letters of a pipeline on a server, which that server reads and runs.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Context;
use reqwest::StatusCode;
use spouthost::dead_letter::{Redriven, counted};
use spouthost::escape_invisible;
use spouthost_server::api::MAX_LETTERS;
use spouthost_server::api::bodies::{DeadLetters, Redrive, RedriveState};

use super::print;
use crate::client::ApiArgs;

/// A redrive takes as long as its letters and its sinks do. To interrupt the command ends it.
const REDRIVE_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) fn list(api: &ApiArgs, name: &str) -> anyhow::Result<()> {
    let client = api.one()?;
    let request = || client.get(&["pipelines", name, "dead-letters"]);
    if !api.json {
        let overview = request().send::<DeadLetters>()?.overview.context("the server's answer has no overview")?;
        mention_unreadable(overview.unreadable);
        return print::overview(&overview);
    }
    let mut after = Some(String::new());
    while let Some(place) = after {
        let DeadLetters { letters, next, .. } = request().query("letters", MAX_LETTERS).query("after", place).send()?;
        letters.iter().try_for_each(|letter| writeln!(io::stdout(), "{letter}"))?;
        after = next;
    }
    Ok(())
}

pub(super) fn redrive(api: &ApiArgs, name: &str, skip_superseded: bool, is_empty: bool) -> anyhow::Result<Redriven> {
    let client = api.one()?;
    let body = Redrive { skip_superseded, state: is_empty.then_some(RedriveState::Empty) };
    let request = client.post(&["pipelines", name, "dead-letters", "redrive"]).json(&body).lasting(REDRIVE_TIME);
    let redriven: Redriven = request.taking(StatusCode::UNPROCESSABLE_ENTITY).send()?;
    for warning in &redriven.warnings {
        tracing::warn!("{}", escape_invisible(warning));
    }
    mention_unreadable(redriven.unreadable);
    tracing::info!("done: {} delivered, {} given up", counted(redriven.delivered, "tuple"), redriven.failed);
    Ok(redriven)
}

/// With a file, each of these is logged as it is met.
fn mention_unreadable(count: u64) {
    if count > 0 {
        tracing::warn!("passed over {} of the topic that cannot be read as dead letters", counted(count, "record"));
    }
}
