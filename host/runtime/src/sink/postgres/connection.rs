//! Connections to the database, with TLS.

use std::future::poll_fn;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;
use postgres_openssl::MakeTlsConnector;
use tokio::task::AbortHandle;
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres::{Client, Config, Error};

use crate::config::certificates::{CertificateFile, Password};
use crate::config::{CertificateCheck, Database};

const MAX_CONNECT_TIME: Duration = Duration::from_secs(10);

pub(super) struct Connector {
    config: Config,
    tls: MakeTlsConnector,
}

/// To drop it is to close it, which rolls back a transaction that is open.
pub(super) struct Connection {
    pub(super) client: Client,
    task: AbortHandle,
}

impl Connector {
    /// `timeout` is for a whole batch.
    pub(super) fn new(database: &Database, timeout: Duration) -> anyhow::Result<Self> {
        let mut config = database.client.clone();
        // Of several hosts, this picks the primary, also after a failover.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("spout");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout((timeout / 4).min(MAX_CONNECT_TIME));
        }
        Ok(Self { config, tls: tls(database)? })
    }

    pub(super) async fn connect(&self) -> Result<Connection, Error> {
        let (client, mut connection) = self.config.connect(self.tls.clone()).await?;
        // To await the connection would log the server's notices, which may quote rows.
        let task =
            tokio::spawn(async move { while let Some(Ok(_)) = poll_fn(|it| connection.poll_message(it)).await {} });
        Ok(Connection { client, task: task.abort_handle() })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn tls(database: &Database) -> anyhow::Result<MakeTlsConnector> {
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    builder.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    postgres_openssl::set_postgresql_alpn(&mut builder)?;
    match (&database.ca, database.check) {
        (_, CertificateCheck::None) => builder.set_verify(SslVerifyMode::NONE),
        (Some(file), _) => {
            let mut store = X509StoreBuilder::new()?;
            authorities(file)?.into_iter().try_for_each(|authority| store.add_cert(authority))?;
            builder.set_cert_store(store.build());
        }
        (None, _) => {
            let system = openssl_probe::probe();
            let loaded =
                builder.load_verify_locations(system.cert_file.as_deref(), system.cert_dir.first().map(AsRef::as_ref));
            loaded.context("the system has no authorities: give the sink a `ca`")?;
        }
    }
    if let Some((certificate, key)) = &database.identity {
        builder
            .set_certificate_chain_file(certificate)
            .with_context(|| format!("cannot use `sslcert`, {certificate:?}"))?;
        let key = CertificateFile::read(&key.to_string_lossy()).and_then(|file| file.key(Password::NONE));
        builder.set_private_key(&*key.map_err(|why| anyhow!("cannot use `sslkey`: {why}"))?)?;
    }
    let (mut tls, checks_host) =
        (MakeTlsConnector::new(builder.build()), database.check == CertificateCheck::AuthorityAndHost);
    tls.set_callback(move |connection, _| {
        connection.set_verify_hostname(checks_host);
        Ok(())
    });
    Ok(tls)
}

fn authorities(file: &Path) -> anyhow::Result<Vec<X509>> {
    let pem = CertificateFile::read(&file.to_string_lossy()).and_then(|file| file.certificates(Password::NONE));
    Ok(X509::stack_from_pem(pem.map_err(|why| anyhow!("cannot use `ca`: {why}"))?.as_bytes())?)
}
