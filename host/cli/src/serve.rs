//! `spout serve`

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use clap::Args;
use spouthost::config::{Host, Transport};
use spouthost::kafka::transport_at_start;
use spouthost::sandbox::tune_allocator;
use spouthost_server::{HostFile, Hosting};

use crate::output::print;
use crate::signals::{self, Hangups};

/// How long a server waits before it tries again to join its fleet.
const JOIN_INTERVAL: Duration = Duration::from_secs(1);

/// Run many tenants' pipelines, which they deploy over an API
#[derive(Args)]
#[command(after_help = "Examples:\n  spout serve host.toml\n  spout serve host.toml --check")]
pub(crate) struct ServeCommand {
    /// The host file. SIGHUP reads it again
    file: PathBuf,

    /// Only validate the file
    #[arg(long)]
    check: bool,
}

enum ServeSignal {
    Reload,
    Stop,
}

impl ServeCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let host = Host::load(&self.file)?;
        tune_allocator(transport_of_tenants(&host));
        let file = HostFile::check(host)?;
        if self.check {
            return print(format!("the host file is valid, with {}", file.describe_tenants()));
        }
        let signals = signals::listen()?;
        let mut hosting = Hosting::open(&file)?;

        let (stops, events) = mpsc::channel();
        let reloads = stops.clone();
        Hangups::catch()?.on_each(move || _ = reloads.send(ServeSignal::Reload))?;
        signals.stop_with(move || _ = stops.send(ServeSignal::Stop))?;

        while !hosting.start(&file)? {
            match events.recv_timeout(JOIN_INTERVAL) {
                Ok(ServeSignal::Stop) => return hosting.shut_down(),
                Ok(ServeSignal::Reload) => tracing::warn!("the host file is not read again until the fleet is joined"),
                Err(_) => {}
            }
        }
        while let Ok(ServeSignal::Reload) = events.recv() {
            if let Err(error) = HostFile::load(&self.file).and_then(|file| hosting.reload(&file)) {
                tracing::error!("the host file was not reloaded, and the old one holds: {error:#}");
            }
        }
        hosting.shut_down()
    }
}

/// librdkafka, if it fetches for every tenant. A server that starts with none is taken to be direct.
fn transport_of_tenants(host: &Host) -> Transport {
    let mut transports = host.tenants.values().map(|tenant| transport_at_start(tenant.transport, &tenant.kafka));
    let is_librdkafka = !host.tenants.is_empty() && transports.all(|transport| transport == Transport::Librdkafka);
    if is_librdkafka { Transport::Librdkafka } else { Transport::Direct }
}
