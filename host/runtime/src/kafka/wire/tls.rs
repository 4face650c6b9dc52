//! What the direct path's connections trust and present.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use openssl::ssl::{SslConnector, SslConnectorBuilder, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;
use parking_lot::Mutex;
use rdkafka::ClientConfig;
use spouthost_wire::Tls;

use super::properties::Reader;
use crate::config::certificates::{CertificateFile, Password, read_key};
use crate::kafka::librdkafka::certificates;
use crate::kafka::librdkafka::client::{Role, client_config};
use crate::kafka::transport::Lack;

/// A connection that comes later than this reads the files again, as certificates get renewed.
const FRESH: Duration = Duration::from_secs(10);

/// The properties that [`connector`] acts on.
const USED: [&str; 12] = [
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.certificate.location",
    "ssl.certificate.pem",
    "ssl.cipher.suites",
    "ssl.curves.list",
    "ssl.key.location",
    "ssl.key.password",
    "ssl.key.pem",
    "ssl.keystore.location",
    "ssl.keystore.password",
    "ssl.sigalgs.list",
];

pub(super) fn read(properties: &mut Reader<'_>, is_on: bool) -> Result<Option<Tls>, Lack> {
    let verifies = properties.flag("enable.ssl.certificate.verification").unwrap_or(true);
    if !is_on {
        properties.skip_prefix("ssl.");
        return Ok(None);
    }
    for name in USED {
        properties.text(name);
    }
    let host_check = properties.text("ssl.endpoint.identification.algorithm");
    let config = client_config(properties.all, Role::Producer);
    let first = connector(&config, verifies).map_err(|error| Lack(format!("it cannot set up TLS ({error:#})")))?;
    let current = Mutex::new((first, Instant::now()));
    let connector = move || {
        let mut current = current.lock();
        // Files that are being replaced may not fit together yet.
        if current.1.elapsed() > FRESH {
            *current = (connector(&config, verifies).unwrap_or_else(|_| current.0.clone()), Instant::now());
        }
        current.0.clone()
    };
    let checks_host = !host_check.is_some_and(|check| check.eq_ignore_ascii_case("none"));
    Ok(Some(Tls { connector: Arc::new(connector), checks_host }))
}

fn connector(config: &ClientConfig, verifies: bool) -> anyhow::Result<SslConnector> {
    let mut config = config.clone();
    certificates::load(&mut config).map_err(anyhow::Error::msg)?;
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    builder.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    builder.set_verify(if verifies { SslVerifyMode::PEER } else { SslVerifyMode::NONE });
    config.get("ssl.cipher.suites").map(|suites| builder.set_cipher_list(suites)).transpose()?;
    config.get("ssl.curves.list").map(|curves| builder.set_groups_list(curves)).transpose()?;
    config.get("ssl.sigalgs.list").map(|names| builder.set_sigalgs_list(names)).transpose()?;
    trust(&mut builder, &config)?;
    present(&mut builder, &config)?;
    Ok(builder.build())
}

fn trust(builder: &mut SslConnectorBuilder, config: &ClientConfig) -> anyhow::Result<()> {
    // The builder starts out with authorities of its own, which a user who names others does not want.
    let mut store = X509StoreBuilder::new()?;
    for authority in X509::stack_from_pem(config.get("ssl.ca.pem").unwrap_or_default().as_bytes())? {
        store.add_cert(authority)?;
    }
    builder.set_cert_store(store.build());
    match config.get("ssl.ca.location").map(Path::new) {
        None => {}
        Some(path) if path == Path::new("probe") => {
            let system = openssl_probe::probe();
            let folder = system.cert_dir.first().map(AsRef::as_ref);
            builder
                .load_verify_locations(system.cert_file.as_deref(), folder)
                .context("the system has no authorities")?;
        }
        Some(folder) if folder.is_dir() => builder.load_verify_locations(None, Some(folder))?,
        Some(file) => builder.set_ca_file(file)?,
    }
    Ok(())
}

fn present(builder: &mut SslConnectorBuilder, config: &ClientConfig) -> anyhow::Result<()> {
    let password = Password { name: "ssl.key.password", value: config.get("ssl.key.password") };
    let key = match (config.get("ssl.key.pem"), config.get("ssl.key.location")) {
        (Some(pem), _) => read_key(pem.as_bytes(), password),
        (None, Some(path)) => CertificateFile::read(path).and_then(|file| file.key(password)),
        (None, None) => return Ok(()),
    };
    match (config.get("ssl.certificate.pem"), config.get("ssl.certificate.location")) {
        (Some(pem), _) => {
            let mut chain = X509::stack_from_pem(pem.as_bytes())?.into_iter();
            builder.set_certificate(&*chain.next().context("`ssl.certificate.pem` has no certificate")?)?;
            chain.try_for_each(|issuer| builder.add_extra_chain_cert(issuer))?;
        }
        (None, path) => builder.set_certificate_chain_file(path.context("the private key has no certificate")?)?,
    }
    builder.set_private_key(&*key.map_err(anyhow::Error::msg)?)?;
    ensure!(builder.check_private_key().is_ok(), "the private key and its certificate do not belong together");
    Ok(())
}
