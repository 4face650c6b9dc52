//! `spout serve`, and the API that it shares with `spout run --listen`.
//!
//! A request passes `listener`, `auth` and `routes` to its handler. Whatever changes a deployment is then done by that
//! pipeline's `supervisor`, one change at a time, and kept by the `store`.

mod account;
mod auth;
mod console;
mod deployments;
mod folder;
mod health;
mod hosted;
mod http;
mod listener;
pub(crate) mod logs;
mod metrics;
mod release;
mod routes;
mod server;
mod single;
mod spool;
mod status;
mod steering;
mod store;
mod supervisor;
mod swaps;
mod tap;
mod unstick;
mod upload;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use anyhow::Context;
use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use spouthost::config::Host;
use tokio::signal::unix::{SignalKind, signal};

pub(crate) use self::deployments::{Change, Changed};
use self::folder::Folders;
pub(crate) use self::http::MAX_UPLOAD_BYTES;
use self::listener::Listener;
use self::server::Server;
pub(crate) use self::single::Single;
pub(crate) use self::status::{Status, Statuses};
pub(crate) use self::steering::{Seek, Sought};
use self::store::Store;
pub(crate) use self::store::check_name;
pub(crate) use self::tap::{MAX_SAMPLES, Samples};
pub(crate) use self::unstick::{Remedy, Unstick, Unstuck};
use crate::signals;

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

enum Event {
    Reload,
    Stop,
}

impl ServeCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let host = self.load()?;
        let tls = host.tls.as_ref().map(listener::acceptor).transpose()?;
        if self.check {
            crate::client::print(format!("the host file is valid, with {}", tenant_names(&host)));
            return Ok(());
        }
        allow_many_files();
        let (sender, events) = mpsc::channel();
        let signals = signals::listen()?;
        let server = Arc::new(Server::for_tenants(Store::open(&host.state)?));
        let listener = Listener::bind(host.listen, tls)?;
        reload_on_hangup(&listener, sender.clone())?;
        signals.stop_with(move || drop(sender.send(Event::Stop)));
        server.configure(&host)?;
        server.set_ready();
        listener.serve(server.clone());

        let mut folders = Folders::default();
        folders.follow_rules(&server);
        while let Ok(Event::Reload) = events.recv() {
            match self.reload(&host, &server, &listener) {
                Ok(()) => folders.follow_rules(&server),
                Err(error) => tracing::error!("the host file was not reloaded, and the old one holds: {error:#}"),
            }
        }
        drop(folders);
        server.shut_down()
    }

    fn load(&self) -> anyhow::Result<Host> {
        let host = Host::load(&self.file)?;
        host.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        for tenant in host.tenants.values() {
            spouthost::kafka::validate(&tenant.kafka).with_context(|| format!("tenant {}", tenant.name))?;
        }
        Ok(host)
    }

    fn reload(&self, first: &Host, server: &Arc<Server>, listener: &Listener) -> anyhow::Result<()> {
        let host = self.load()?;
        let tls = host.tls.as_ref().map(listener::acceptor).transpose()?;
        if (host.listen, &host.state, host.tls.is_some()) != (first.listen, &first.state, first.tls.is_some()) {
            tracing::warn!("`listen`, `state` and whether there is TLS change only at a restart");
        }
        server.configure(&host)?;
        tls.into_iter().for_each(|tls| listener.renew_certificate(tls));
        tracing::info!("reloaded the host file, with {}", tenant_names(&host));
        Ok(())
    }
}

/// Each pipeline holds dozens of sockets and pipes, and the usual soft limit is 1024.
fn allow_many_files() {
    let most = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }) {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}

fn reload_on_hangup(listener: &Listener, events: Sender<Event>) -> anyhow::Result<()> {
    let _entered = listener.runtime().enter();
    let mut hangups = signal(SignalKind::hangup())?;
    tokio::spawn(async move { while hangups.recv().await.is_some() && events.send(Event::Reload).is_ok() {} });
    Ok(())
}

fn tenant_names(host: &Host) -> String {
    let names: Vec<_> = host.tenants.keys().map(String::as_str).collect();
    format!("tenant{} {}", if names.len() == 1 { "" } else { "s" }, names.join(", "))
}
