//! Certificates and private keys, in whichever form they were saved.
//!
//! A file is known by its content. Java names PKCS#12 stores `.jks` too, and reads them under the type `JKS`.
//! librdkafka is given PEM, as its own errors cannot tell a wrong password from a wrong file.

use std::io::Read;
use std::sync::OnceLock;

use openssl::error::ErrorStack;
use openssl::pkcs12::{ParsedPkcs12_2, Pkcs12};
use openssl::pkey::{PKey, Private};
use openssl::provider::Provider;
use openssl::x509::X509;
use rdkafka::ClientConfig;

use crate::config::Properties;
use crate::model::escape_invisible;

/// librdkafka has no such property, so [`load`] takes it out.
pub(super) const TRUST_STORE_PASSWORD: &str = "ssl.truststore.password";

/// A bundle of all public authorities has a quarter of a megabyte.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// How JKS and JCEKS files start.
const JAVA_STORES: [[u8; 4]; 2] = [[0xfe, 0xed, 0xfe, 0xed], [0xce, 0xce, 0xce, 0xce]];

/// Reads the files that `config` names, and leaves in it what librdkafka can use. No error holds a secret.
pub(super) fn load(config: &mut ClientConfig) -> Result<(), String> {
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
    let Some(file) = CertificateFile::named_by(config, "ssl.ca.location")?.filter(|file| !file.is_pem()) else {
        return Ok(());
    };
    let authorities = match X509::from_der(&file.bytes) {
        Ok(certificate) => vec![certificate],
        Err(_) => {
            let store = file.open_store(config, TRUST_STORE_PASSWORD)?;
            store.cert.into_iter().chain(store.ca.into_iter().flatten()).collect()
        }
    };
    if authorities.is_empty() {
        return Err(file.error("holds no certificate"));
    }
    let pem = file.to_pem(&authorities)? + config.get("ssl.ca.pem").unwrap_or_default();
    config.remove("ssl.ca.location").set("ssl.ca.pem", pem);
    Ok(())
}

fn load_key_store(config: &mut ClientConfig) -> Result<(), String> {
    let Some(file) = CertificateFile::named_by(config, "ssl.keystore.location")? else { return Ok(()) };
    let incomplete = || {
        file.error("does not hold a private key with its certificate; a trust store goes in `ssl.truststore.location`")
    };
    let (key, chain) = if file.is_pem() {
        let text = String::from_utf8_lossy(&file.bytes);
        if !text.contains("PRIVATE KEY-----") || !text.contains("CERTIFICATE-----") {
            return Err(incomplete());
        }
        let key = read_key(&file.bytes, config, "ssl.key.password").map_err(|why| file.error(&why))?;
        (key, X509::stack_from_pem(&file.bytes).map_err(|error| file.damaged(&error))?)
    } else {
        let store = file.open_store(config, "ssl.keystore.password")?;
        let (key, certificate) = store.pkey.zip(store.cert).ok_or_else(incomplete)?;
        (key, [certificate].into_iter().chain(store.ca.into_iter().flatten()).collect())
    };
    let key = key.private_key_to_pem_pkcs8().map_err(|error| file.damaged(&error))?;
    config.remove("ssl.key.location").set("ssl.key.pem", String::from_utf8_lossy(&key));
    config.remove("ssl.certificate.location").set("ssl.certificate.pem", file.to_pem(&chain)?);
    Ok(())
}

/// Tries a private key, given by the names of the properties for its file, its text and its password.
fn check_key(config: &ClientConfig, location: &'static str, pem: &str, password: &str) -> Result<(), String> {
    if let Some(file) = CertificateFile::named_by(config, location)? {
        read_key(&file.bytes, config, password).map_err(|why| file.error(&why))?;
    }
    if let Some(text) = config.get(pem) {
        read_key(text.as_bytes(), config, password).map_err(|why| format!("`{pem}` {why}"))?;
    }
    Ok(())
}

/// Reads a private key. `password` is the name of a property, and the error is a sentence without its subject.
fn read_key(pem: &[u8], config: &ClientConfig, password: &str) -> Result<PKey<Private>, String> {
    let given = config.get(password);
    with_old_ciphers(|| PKey::private_key_from_pem_passphrase(pem, given.unwrap_or_default().as_bytes())).map_err(
        |error| match (String::from_utf8_lossy(pem).contains("ENCRYPTED"), given) {
            (true, None) => format!("holds an encrypted key: set `{password}`"),
            (true, Some(_)) => format!("holds a key that `{password}` does not open ({})", reason(&error)),
            (false, _) => format!(
                "holds no private key in PEM format ({}); a PKCS#12 file goes in `ssl.keystore.location`, \
                 and `openssl pkey -in FILE` converts a DER file",
                reason(&error)
            ),
        },
    )
}

/// The file that a property names.
struct CertificateFile {
    property: &'static str,
    path: String,
    bytes: Vec<u8>,
}

impl CertificateFile {
    /// A folder, and `probe`, are left to librdkafka.
    fn named_by(config: &ClientConfig, property: &'static str) -> Result<Option<Self>, String> {
        let Some(path) = config.get(property) else { return Ok(None) };
        if property == "ssl.ca.location" && (path == "probe" || std::path::Path::new(path).is_dir()) {
            return Ok(None);
        }
        let mut file = Self { property, path: escape_invisible(path), bytes: Vec::new() };
        let read =
            std::fs::File::open(path).and_then(|open| open.take(MAX_FILE_BYTES + 1).read_to_end(&mut file.bytes));
        match read {
            Err(error) => Err(format!("`{property}`: cannot read {}: {error}", file.path)),
            Ok(bytes) if bytes as u64 > MAX_FILE_BYTES => Err(file.error("is larger than 16 MiB")),
            Ok(_) => Ok(Some(file)),
        }
    }

    fn is_pem(&self) -> bool {
        String::from_utf8_lossy(&self.bytes).contains("-----BEGIN ")
    }

    /// Opens the file as a PKCS#12 store. `password` is the name of a property.
    fn open_store(&self, config: &ClientConfig, password: &str) -> Result<ParsedPkcs12_2, String> {
        if JAVA_STORES.iter().any(|start| self.bytes.starts_with(start)) {
            return Err(self.error(
                "is in Java's own JKS or JCEKS format, which cannot be read; convert it with \
                 `keytool -importkeystore -srckeystore FILE -destkeystore new.p12 -deststoretype PKCS12`",
            ));
        }
        let store = Pkcs12::from_der(&self.bytes)
            .map_err(|error| self.error(&format!("is neither PEM text nor a PKCS#12 store ({})", reason(&error))))?;
        let given = config.get(password);
        with_old_ciphers(|| store.parse2(given.unwrap_or_default())).map_err(|error| {
            let is_locked = error.errors().iter().any(|error| error.reason() == Some("mac verify failure"));
            match (is_locked, given) {
                (true, None) => self.error(&format!("has a password: set `{password}`")),
                (true, Some(_)) => self.error(&format!("has another password: check `{password}`")),
                (false, _) => self.error(&format!(
                    "cannot be decrypted ({}); export it again, with one password for the store and its key",
                    reason(&error)
                )),
            }
        })
    }

    fn to_pem(&self, certificates: &[X509]) -> Result<String, String> {
        let pieces: Result<Vec<_>, _> = certificates.iter().map(|certificate| certificate.to_pem()).collect();
        Ok(String::from_utf8_lossy(&pieces.map_err(|error| self.damaged(&error))?.concat()).into_owned())
    }

    fn damaged(&self, error: &ErrorStack) -> String {
        self.error(&format!("is damaged ({})", reason(error)))
    }

    fn error(&self, why: &str) -> String {
        format!("`{}`: {} {why}", self.property, self.path)
    }
}

/// Java 8 and OpenSSL 1 encrypt with RC2 or DES, which OpenSSL has only once it is asked for its legacy provider.
fn with_old_ciphers<T>(decrypt: impl Fn() -> Result<T, ErrorStack>) -> Result<T, ErrorStack> {
    static LEGACY: OnceLock<Option<Provider>> = OnceLock::new();
    decrypt().or_else(|_| {
        let keep_default_provider = true;
        LEGACY.get_or_init(|| Provider::try_load(None, "legacy", keep_default_provider).ok());
        decrypt()
    })
}

/// OpenSSL's first error is the cause of its others.
fn reason(error: &ErrorStack) -> &'static str {
    error.errors().iter().find_map(openssl::error::Error::reason).unwrap_or("OpenSSL gives no reason")
}
