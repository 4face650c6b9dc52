//! Certificates and private keys, in whichever form they were saved, as PEM. No error holds a secret.
//!
//! A file is known by its content. Java names PKCS#12 stores `.jks` too, and reads them under the type `JKS`.

use std::io::Read;
use std::sync::OnceLock;

use openssl::error::ErrorStack;
use openssl::pkcs12::{ParsedPkcs12_2, Pkcs12};
use openssl::pkey::{PKey, Private};
use openssl::provider::Provider;
use openssl::x509::X509;

use crate::model::escape_invisible;

/// A bundle of all public authorities has a quarter of a megabyte.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// How JKS and JCEKS files start.
const JAVA_STORES: [[u8; 4]; 2] = [[0xfe, 0xed, 0xfe, 0xed], [0xce, 0xce, 0xce, 0xce]];

/// A password that may be missing, and the name of the property or key that gives it.
#[derive(Clone, Copy)]
pub(crate) struct Password<'a> {
    pub(crate) name: &'a str,
    pub(crate) value: Option<&'a str>,
}

/// A private key and its certificates, as PEM.
pub(crate) struct Identity {
    /// It is in PKCS#8, and not encrypted.
    pub(crate) key: String,
    pub(crate) chain: String,
}

/// A file of certificates or keys. Its errors start with its path.
pub(crate) struct CertificateFile {
    label: String,
    bytes: Vec<u8>,
}

impl Password<'_> {
    /// For a file whose password no setting can give.
    pub(crate) const NONE: Self = Self { name: "", value: None };
}

impl CertificateFile {
    pub(crate) fn read(path: &str) -> Result<Self, String> {
        let mut file = Self { label: escape_invisible(path), bytes: Vec::new() };
        let read =
            std::fs::File::open(path).and_then(|open| open.take(MAX_FILE_BYTES + 1).read_to_end(&mut file.bytes));
        match read {
            Err(error) => Err(format!("cannot read {}: {error}", file.label)),
            Ok(bytes) if bytes as u64 > MAX_FILE_BYTES => Err(file.error("is larger than 16 MiB")),
            Ok(_) => Ok(file),
        }
    }

    /// PEM text that a property holds.
    pub(super) fn inline(pem: &str) -> Self {
        Self { label: "the text".into(), bytes: pem.into() }
    }

    pub(crate) fn is_pem(&self) -> bool {
        self.has("-----BEGIN ")
    }

    pub(super) fn may_hold_key(&self) -> bool {
        !self.is_pem() || self.has("PRIVATE KEY-----")
    }

    /// The certificates of a PEM or DER file, or of a PKCS#12 store.
    pub(crate) fn certificates(&self, password: Password<'_>) -> Result<String, String> {
        self.to_pem(&self.read_certificates(password)?)
    }

    /// The key and certificates of a PKCS#12 store, or of one PEM file that has both.
    pub(crate) fn key_store(&self, of_store: Password<'_>, of_key: Password<'_>) -> Result<Identity, String> {
        let incomplete = || {
            self.error(
                "does not hold a private key with its certificate; a trust store goes in `ssl.truststore.location`",
            )
        };
        let (key, chain) = if self.is_pem() {
            if !self.may_hold_key() || !self.has("CERTIFICATE-----") {
                return Err(incomplete());
            }
            (self.key(of_key)?, self.read_certificates(of_store)?)
        } else {
            let store = self.open_store(of_store)?;
            let (key, certificate) = store.pkey.zip(store.cert).ok_or_else(incomplete)?;
            (key, [certificate].into_iter().chain(store.ca.into_iter().flatten()).collect())
        };
        self.identity(&key, &chain)
    }

    /// This file's certificates, with the key of the first from the file `key`.
    pub(super) fn with_key(&self, key: &Self, password: Password<'_>) -> Result<Identity, String> {
        let chain = self.read_certificates(password)?;
        let private = key.key(password)?;
        if !chain.first().is_some_and(|own| own.public_key().is_ok_and(|public| public.public_eq(&private))) {
            return Err(key.error(&format!("is not the key of the first certificate in {}", self.label)));
        }
        self.identity(&private, &chain)
    }

    pub(crate) fn key(&self, password: Password<'_>) -> Result<PKey<Private>, String> {
        read_key(&self.bytes, password).map_err(|why| self.error(&why))
    }

    fn read_certificates(&self, password: Password<'_>) -> Result<Vec<X509>, String> {
        let certificates = if self.is_pem() {
            X509::stack_from_pem(&self.bytes).map_err(|error| self.damaged(&error))?
        } else if let Ok(certificate) = X509::from_der(&self.bytes) {
            vec![certificate]
        } else {
            let store = self.open_store(password)?;
            store.cert.into_iter().chain(store.ca.into_iter().flatten()).collect()
        };
        if certificates.is_empty() {
            return Err(self.error("holds no certificate"));
        }
        Ok(certificates)
    }

    /// Opens the file as a PKCS#12 store.
    fn open_store(&self, Password { name, value }: Password<'_>) -> Result<ParsedPkcs12_2, String> {
        if JAVA_STORES.iter().any(|start| self.bytes.starts_with(start)) {
            return Err(self.error(
                "is in Java's own JKS or JCEKS format, which cannot be read; convert it with \
                 `keytool -importkeystore -srckeystore FILE -destkeystore new.p12 -deststoretype PKCS12`",
            ));
        }
        let store = Pkcs12::from_der(&self.bytes)
            .map_err(|error| self.error(&format!("is neither PEM text nor a PKCS#12 store ({})", reason(&error))))?;
        with_old_ciphers(|| store.parse2(value.unwrap_or_default())).map_err(|error| {
            let is_locked = error.errors().iter().any(|error| error.reason() == Some("mac verify failure"));
            match (is_locked, value) {
                (true, None) => self.error(&format!("has a password: {}", remedy(name))),
                (true, Some(_)) => self.error(&format!("has another password: check `{name}`")),
                (false, _) => self.error(&format!(
                    "cannot be decrypted ({}); export it again, with one password for the store and its key",
                    reason(&error)
                )),
            }
        })
    }

    fn identity(&self, key: &PKey<Private>, chain: &[X509]) -> Result<Identity, String> {
        let key = key.private_key_to_pem_pkcs8().map_err(|error| self.damaged(&error))?;
        Ok(Identity { key: String::from_utf8_lossy(&key).into_owned(), chain: self.to_pem(chain)? })
    }

    fn to_pem(&self, certificates: &[X509]) -> Result<String, String> {
        let pieces: Result<Vec<_>, _> = certificates.iter().map(|certificate| certificate.to_pem()).collect();
        Ok(String::from_utf8_lossy(&pieces.map_err(|error| self.damaged(&error))?.concat()).into_owned())
    }

    fn has(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.bytes).contains(text)
    }

    fn damaged(&self, error: &ErrorStack) -> String {
        self.error(&format!("is damaged ({})", reason(error)))
    }

    fn error(&self, why: &str) -> String {
        format!("{} {why}", self.label)
    }
}

fn remedy(setting: &str) -> String {
    if setting.is_empty() {
        "save it with no password, as none can be given here".into()
    } else {
        format!("set `{setting}`")
    }
}

/// Reads a private key. The error is a sentence without its subject.
pub(crate) fn read_key(pem: &[u8], Password { name, value }: Password<'_>) -> Result<PKey<Private>, String> {
    with_old_ciphers(|| PKey::private_key_from_pem_passphrase(pem, value.unwrap_or_default().as_bytes())).map_err(
        |error| match (String::from_utf8_lossy(pem).contains("ENCRYPTED"), value) {
            (true, None) => format!("holds an encrypted key: {}", remedy(name)),
            (true, Some(_)) => format!("holds a key that `{name}` does not open ({})", reason(&error)),
            (false, _) => format!(
                "holds no private key in PEM format ({}); a PKCS#12 file goes in `ssl.keystore.location`, \
                 and `openssl pkey -in FILE` converts a DER file",
                reason(&error)
            ),
        },
    )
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
