//! `spout serve`: many tenants' pipelines, with their state folder, their watched folders and the API.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use spouthost::config::{self, Host};
use spouthost::{Invalid, invalid};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::api::{Certificate, Listener};
use crate::fleet::{Fleet, IncomingCall};
use crate::folder::Folders;
use crate::server::Server;
use crate::storage::Storage;
use crate::store::Store;
use crate::{descriptors, follower};

/// A host file that has been read and checked, with its certificate.
pub struct HostFile {
    host: Host,
    certificate: Option<Certificate>,
}

/// A server for many tenants.
pub struct Hosting {
    server: Arc<Server>,
    listener: Listener,
    folders: Folders,
    fixed: FixedSettings,
    /// `[fleet]` as it was at the start.
    fleet: Option<config::Fleet>,
    /// What the other servers ask, until this one begins to answer.
    calls: Option<UnboundedReceiver<IncomingCall>>,
    /// Why the last try to join the fleet failed. The health checks are served from the first such failure.
    joining: Option<String>,
}

/// The parts of a host file that only a restart can change.
#[derive(PartialEq)]
struct FixedSettings {
    listen: SocketAddr,
    state: PathBuf,
    has_tls: bool,
}

impl HostFile {
    /// Reads the file, and [checks](Self::check) it.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        Self::check(Host::load(path)?)
    }

    /// Checks that clients can be made and the certificate read, and logs the file's warnings.
    pub fn check(host: Host) -> anyhow::Result<Self> {
        for warning in &host.warnings {
            tracing::warn!("{warning}");
        }
        for tenant in host.tenants.values() {
            spouthost::kafka::validate(&tenant.kafka).with_context(|| format!("tenant {}", tenant.name))?;
        }
        host.fleet.iter().try_for_each(|fleet| spouthost::kafka::validate(&fleet.kafka)).context("[fleet]")?;
        let certificate = host.tls.as_ref().map(Certificate::load).transpose()?;
        Ok(Self { host, certificate })
    }

    /// Names its tenants, as in `tenants acme, globex`.
    pub fn describe_tenants(&self) -> String {
        let names: Vec<_> = self.host.tenants.keys().map(String::as_str).collect();
        format!("tenant{} {}", if names.len() == 1 { "" } else { "s" }, names.join(", "))
    }

    fn fixed_settings(&self) -> FixedSettings {
        FixedSettings { listen: self.host.listen, state: self.host.state.clone(), has_tls: self.host.tls.is_some() }
    }
}

impl Hosting {
    /// Claims the state folder and the port. Nothing runs until [`start`](Self::start).
    pub fn open(file: &HostFile) -> anyhow::Result<Self> {
        descriptors::raise_limit();
        let store = Arc::new(Store::open(&file.host.state)?);
        let listener = Listener::bind(file.host.listen, file.certificate.clone())?;
        let fleet = file.host.fleet.as_ref().map(|fleet| {
            let name = fleet.name.clone().unwrap_or_else(|| default_name(listener.port()));
            Fleet::new(fleet, name, store.clone())
        });
        let (fleet, calls) = fleet.transpose()?.unzip();
        if fleet.is_none() {
            store.mark_alone();
        }
        Ok(Self {
            server: Arc::new(Server::for_tenants(Storage { store, fleet })),
            listener,
            folders: Folders::default(),
            fixed: file.fixed_settings(),
            fleet: file.host.fleet.clone(),
            calls,
            joining: None,
        })
    }

    /// Starts the stored pipelines, the API and the watching of folders, all in the background.
    ///
    /// Returns false if the fleet's topics cannot be read yet, and this is to be called again.
    pub fn start(&mut self, file: &HostFile) -> anyhow::Result<bool> {
        let fleet = self.server.fleet().cloned();
        match fleet.as_ref().map_or(Ok(()), Fleet::join) {
            Err(error) if Invalid::is_cause_of(&error) => return Err(error),
            Err(error) => {
                self.wait_for_fleet(format!("{error:#}"));
                return Ok(false);
            }
            Ok(()) => {}
        }
        self.server.configure(&file.host)?;
        if let Some((fleet, calls)) = fleet.zip(self.calls.take()) {
            tracing::info!("joined the fleet as {}", fleet.name());
            follower::start(self.server.clone(), fleet)?;
            self.listener.answer_calls(self.server.clone(), calls);
        }
        self.server.set_ready();
        if self.joining.is_none() {
            self.listener.serve(self.server.clone());
        }
        self.folders.follow_rules(&self.server);
        Ok(true)
    }

    fn wait_for_fleet(&mut self, why: String) {
        if self.joining.as_ref() != Some(&why) {
            tracing::warn!("waiting to join the fleet, and running nothing until then: {why}");
        }
        if self.joining.replace(why).is_none() {
            self.listener.serve(self.server.clone());
        }
    }

    /// Takes on the tenants, the tokens and the certificate of a changed host file.
    pub fn reload(&mut self, file: &HostFile) -> anyhow::Result<()> {
        if file.fixed_settings() != self.fixed {
            tracing::warn!("`listen`, `state` and whether there is TLS change only at a restart");
        }
        self.reload_fleet(file.host.fleet.as_ref())?;
        self.server.configure(&file.host)?;
        if let Some(certificate) = &file.certificate {
            self.listener.renew_certificate(certificate.clone());
        }
        tracing::info!("reloaded the host file, with {}", file.describe_tenants());
        self.folders.follow_rules(&self.server);
        Ok(())
    }

    /// A file for another fleet is refused, as its tenants would not be kept from this one's topics.
    fn reload_fleet(&self, new: Option<&config::Fleet>) -> anyhow::Result<()> {
        if new.map(|fleet| &fleet.topic) != self.fleet.as_ref().map(|fleet| &fleet.topic) {
            return Err(invalid!("a server joins or leaves a fleet only as it starts: restart it"));
        }
        let Some(((old, new), fleet)) = self.fleet.as_ref().zip(new).zip(self.server.fleet()) else { return Ok(()) };
        if (&old.name, &old.kafka) != (&new.name, &new.kafka) {
            tracing::warn!("the server's name and the fleet's Kafka properties change only at a restart");
        }
        fleet.set_secrets(&new.secrets)
    }

    /// Drains and commits every pipeline. The API shows them until that is done.
    pub fn shut_down(self) -> anyhow::Result<()> {
        drop(self.folders);
        self.server.shut_down()
    }
}

fn default_name(port: u16) -> String {
    let machine = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_else(|_| "spout".into());
    format!("{}:{port}", machine.trim())
}
