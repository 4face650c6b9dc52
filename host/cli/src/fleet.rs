//! `spout fleet`

use clap::Args;
use spouthost::escape_invisible;
use spouthost_server::api::bodies::{FleetServer, FleetStatus, ServerState};

use crate::client::ApiArgs;
use crate::table::Column::Left;
use crate::table::Table;

/// List the servers of a fleet
#[derive(Args)]
#[command(after_help = "Example:\n  spout fleet")]
pub(crate) struct FleetCommand {
    #[command(flatten)]
    api: ApiArgs,
}

impl FleetCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        self.api.each(|client| {
            let fleet: FleetStatus = client.get(&["fleet"]).send()?;
            if let Some(trouble) = &fleet.trouble {
                eprintln!("warning: this may be out of date: {}", escape_invisible(trouble));
            }
            self.api.show(client, &fleet, &report(&fleet.servers));
            Ok(())
        })
    }
}

fn report(servers: &[FleetServer]) -> String {
    if servers.is_empty() {
        return "this server is in no fleet; `[fleet]` in its host file makes one".into();
    }
    let mut table = Table::new([Left("SERVER"), Left("STATE"), Left("VERSION"), Left("")]);
    for FleetServer { name, version, state, is_this } in servers {
        let state = match state {
            ServerState::Live => "live",
            ServerState::Stopping => "stopping",
            ServerState::Silent => "silent",
        };
        table.push([name.as_str(), state, version, if *is_this { "answers" } else { "" }].map(String::from));
    }
    table.render()
}
