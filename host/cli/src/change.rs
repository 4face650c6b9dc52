//! What the commands that change a pipeline print.

use anyhow::ensure;
use spouthost::escape_invisible;
use spouthost_server::api::bodies::{Behind, ChangeKind, Changed};

use crate::client::{ApiArgs, Client, Request};

impl ApiArgs {
    /// Makes the same change on every server, and says what each did.
    pub(crate) fn change(&self, request: impl Fn(&Client) -> Request<'_>) -> anyhow::Result<()> {
        self.each(|client| self.show_change(client, &request(client).send()?, false))
    }

    /// Says what a change did, or in a dry run would do. It fails if a server of the fleet has not followed.
    pub(crate) fn show_change(&self, client: &Client, changed: &Changed, is_dry_run: bool) -> anyhow::Result<()> {
        for warning in &changed.warnings {
            eprintln!("warning: {}", escape_invisible(warning));
        }
        let difference = changed.difference.iter().filter(|_| is_dry_run).flat_map(|text| text.lines());
        let pinned = changed.pinned.iter().map(|reference| format!("  pinned {reference}"));
        let lines = [describe(changed, is_dry_run)].into_iter().chain(pinned).chain(difference.map(String::from));
        let lines = Vec::from_iter(lines.map(|line| escape_invisible(&line)));
        self.show(client, changed, &lines.join("\n"));
        let behind =
            changed.behind.iter().map(|Behind { server, why }| escape_invisible(&format!("  {server}: {why}")));
        let behind = Vec::from_iter(behind).join("\n");
        ensure!(behind.is_empty(), "the change stands, but these servers have not taken it on:\n{behind}");
        Ok(())
    }
}

fn describe(changed: &Changed, is_dry_run: bool) -> String {
    let what = match (changed.change, &changed.stage, &changed.sha256) {
        (ChangeKind::Swapped, Some(stage), Some(sha256)) => &format!("swapped {stage} to {sha256:.12}"),
        (ChangeKind::Swapped, ..) => "swapped",
        (ChangeKind::Started, ..) => "started",
        (ChangeKind::Restarted, ..) => "restarted",
        (ChangeKind::Unchanged, ..) => "unchanged",
        (ChangeKind::Removed, ..) => "removed",
        (ChangeKind::Paused, ..) => "paused",
        (ChangeKind::Resumed, ..) => "resumed",
    };
    let would = if is_dry_run { "would be " } else { "" };
    let revision = changed.revision.map(|number| format!(" as revision {number}")).unwrap_or_default();
    match &changed.servers[..] {
        [] => format!("pipeline {}: {would}{what}", changed.name),
        servers => format!("pipeline {}: {what}{revision}, on {}", changed.name, servers.join(", ")),
    }
}
