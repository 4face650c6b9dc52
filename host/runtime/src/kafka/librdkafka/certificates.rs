//! The certificates and private keys that a client's properties name.
//!
//! librdkafka is given PEM, as its own errors cannot tell a wrong password from a wrong file.

use rdkafka::ClientConfig;

use crate::config::Properties;
use crate::config::certificates::{CertificateFile, Password, read_key};
use crate::model::escape_invisible;

/// librdkafka has no such property, so [`load`] takes it out.
pub(super) const TRUST_STORE_PASSWORD: &str = "ssl.truststore.password";

/// Reads the files that `config` names, and leaves in it what librdkafka can use. No error holds a secret.
pub(in crate::kafka) fn load(config: &mut ClientConfig) -> Result<(), String> {
    for name in Properties::path_names() {
        if let Some(path) = config.get(name).filter(|path| *path != "probe") {
            std::fs::metadata(path)
                .map_err(|error| format!("`{name}`: cannot read {}: {error}", escape_invisible(path)))?;
        }
    }
    if config.get("security.protocol").is_some_and(|protocol| protocol.ends_with("ssl")) {
        load_authorities(config)?;
        load_key_store(config)?;
        check_key(config, "ssl.key.location", "ssl.key.pem", "ssl.key.password")?;
    }
    check_key(
        config,
        "sasl.oauthbearer.assertion.private.key.file",
        "sasl.oauthbearer.assertion.private.key.pem",
        "sasl.oauthbearer.assertion.private.key.passphrase",
    )?;
    config.remove(TRUST_STORE_PASSWORD).remove("ssl.keystore.location").remove("ssl.keystore.password");
    Ok(())
}

fn load_authorities(config: &mut ClientConfig) -> Result<(), String> {
    const LOCATION: &str = "ssl.ca.location";
    let Some(file) = named_by(config, LOCATION)?.filter(|file| !file.is_pem()) else { return Ok(()) };
    let pem = file.certificates(password(config, TRUST_STORE_PASSWORD)).map_err(about(LOCATION))?;
    let pem = pem + config.get("ssl.ca.pem").unwrap_or_default();
    config.remove(LOCATION).set("ssl.ca.pem", pem);
    Ok(())
}

fn load_key_store(config: &mut ClientConfig) -> Result<(), String> {
    const LOCATION: &str = "ssl.keystore.location";
    let Some(file) = named_by(config, LOCATION)? else { return Ok(()) };
    let identity = file.key_store(password(config, "ssl.keystore.password"), password(config, "ssl.key.password"));
    let identity = identity.map_err(about(LOCATION))?;
    config.remove("ssl.key.location").set("ssl.key.pem", identity.key);
    config.remove("ssl.certificate.location").set("ssl.certificate.pem", identity.chain);
    Ok(())
}

/// Tries a private key, given by the names of the properties for its file, its text and its password.
fn check_key(config: &ClientConfig, location: &str, pem: &str, passphrase: &str) -> Result<(), String> {
    if let Some(file) = named_by(config, location)? {
        file.key(password(config, passphrase)).map_err(about(location))?;
    }
    if let Some(text) = config.get(pem) {
        read_key(text.as_bytes(), password(config, passphrase)).map_err(|why| format!("`{pem}` {why}"))?;
    }
    Ok(())
}

/// The file that `property` names. A folder, and `probe`, are left to librdkafka.
fn named_by(config: &ClientConfig, property: &str) -> Result<Option<CertificateFile>, String> {
    let Some(path) = config.get(property) else { return Ok(None) };
    if property == "ssl.ca.location" && (path == "probe" || std::path::Path::new(path).is_dir()) {
        return Ok(None);
    }
    CertificateFile::read(path).map(Some).map_err(about(property))
}

fn password<'a>(config: &'a ClientConfig, name: &'a str) -> Password<'a> {
    Password { name, value: config.get(name) }
}

/// Puts the name of `property` before an error.
fn about(property: &str) -> impl Fn(String) -> String {
    move |why| format!("`{property}`: {why}")
}
