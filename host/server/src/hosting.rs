//! `spout serve`: many tenants' pipelines, with their state folder, their watched folders and the API.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use spouthost::config::Host;

use crate::api::{Certificate, Listener};
use crate::descriptors;
use crate::folder::Folders;
use crate::server::Server;
use crate::store::Store;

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
}

/// The parts of a host file that only a restart can change.
#[derive(PartialEq)]
struct FixedSettings {
    listen: SocketAddr,
    state: PathBuf,
    has_tls: bool,
}

impl HostFile {
    /// Logs the file's warnings.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let host = Host::load(path)?;
        for warning in &host.warnings {
            tracing::warn!("{warning}");
        }
        for tenant in host.tenants.values() {
            spouthost::kafka::validate(&tenant.kafka).with_context(|| format!("tenant {}", tenant.name))?;
        }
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
        let server = Arc::new(Server::for_tenants(Store::open(&file.host.state)?));
        let listener = Listener::bind(file.host.listen, file.certificate.clone())?;
        Ok(Self { server, listener, folders: Folders::default(), fixed: file.fixed_settings() })
    }

    /// Starts the stored pipelines, the API and the watching of folders, all in the background.
    pub fn start(&mut self, file: &HostFile) -> anyhow::Result<()> {
        self.server.configure(&file.host)?;
        self.server.set_ready();
        self.listener.serve(self.server.clone());
        self.folders.follow_rules(&self.server);
        Ok(())
    }

    /// Takes on the tenants, the tokens and the certificate of a changed host file.
    pub fn reload(&mut self, file: &HostFile) -> anyhow::Result<()> {
        if file.fixed_settings() != self.fixed {
            tracing::warn!("`listen`, `state` and whether there is TLS change only at a restart");
        }
        self.server.configure(&file.host)?;
        if let Some(certificate) = &file.certificate {
            self.listener.renew_certificate(certificate.clone());
        }
        tracing::info!("reloaded the host file, with {}", file.describe_tenants());
        self.folders.follow_rules(&self.server);
        Ok(())
    }

    /// Drains and commits every pipeline. The API shows them until that is done.
    pub fn shut_down(self) -> anyhow::Result<()> {
        drop(self.folders);
        self.server.shut_down()
    }
}
