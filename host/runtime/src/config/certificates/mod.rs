//! Certificates and private keys, in whichever form they were saved, as PEM. No error holds a secret.
//!
//! A file is known by its content. Java names PKCS#12 stores `.jks` too, and reads them under the type `JKS`.

mod jks;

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

const JCEKS_MAGIC: [u8; 4] = [0xce; 4];

const NO_KEY: &str =
    "does not hold a private key with its certificate; a trust store goes in `ssl.truststore.location`";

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
        !self.is_jks() && self.has("-----BEGIN ")
    }

    pub(super) fn may_hold_key(&self) -> bool {
        !self.is_pem() || self.has("PRIVATE KEY-----")
    }

    /// The certificates of a PEM or DER file, or of a JKS or PKCS#12 store.
    pub(crate) fn certificates(&self, password: Password<'_>) -> Result<String, String> {
        self.to_pem(&self.read_certificates(password)?)
    }

    /// The key and certificates of a JKS or PKCS#12 store, or of one PEM file that has both.
    pub(crate) fn key_store(&self, of_store: Password<'_>, of_key: Password<'_>) -> Result<Identity, String> {
        let (key, chain) = if self.is_pem() {
            if !self.may_hold_key() || !self.has("CERTIFICATE-----") {
                return Err(self.error(NO_KEY));
            }
            (self.key(of_key)?, self.read_certificates(of_store)?)
        } else if self.is_jks() {
            self.jks_key(of_store, of_key)?
        } else {
            let store = self.open_pkcs12(of_store)?;
            let (key, certificate) = store.pkey.zip(store.cert).ok_or_else(|| self.error(NO_KEY))?;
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
        } else if self.is_jks() {
            // As in Java, a key's own certificate is trusted too, and not the rest of its chain.
            let store = self.open_jks(password)?;
            self.parse_certificates(store.trusted.iter().chain(store.keys.iter().filter_map(|key| key.chain.first())))?
        } else {
            let store = self.open_pkcs12(password)?;
            store.cert.into_iter().chain(store.ca.into_iter().flatten()).collect()
        };
        if certificates.is_empty() {
            return Err(self.error("holds no certificate"));
        }
        Ok(certificates)
    }

    fn is_jks(&self) -> bool {
        self.bytes.starts_with(&jks::MAGIC)
    }

    /// As in Java, a JKS store opens with no password, and one that is given must be right.
    fn open_jks(&self, Password { name, value }: Password<'_>) -> Result<jks::Store<'_>, String> {
        let store = jks::Store::parse(&self.bytes);
        let store = store.ok_or_else(|| self.error("is a damaged JKS store: copy it again, as a binary file"))?;
        if value.is_some_and(|password| !store.has_password(password)) {
            return Err(self.error(&format!("has another password, or is damaged: check `{name}`")));
        }
        Ok(store)
    }

    fn jks_key(&self, of_store: Password<'_>, of_key: Password<'_>) -> Result<(PKey<Private>, Vec<X509>), String> {
        let store = self.open_jks(of_store)?;
        let entry = match &store.keys[..] {
            [entry] if !entry.chain.is_empty() => entry,
            [] | [_] => return Err(self.error(NO_KEY)),
            [first, second, ..] => {
                return Err(self.error(&format!(
                    "holds several keys, such as {:?} and {:?}; copy the one to use with \
                     `keytool -importkeystore -srckeystore FILE -srcalias NAME -destkeystore one.p12`",
                    first.alias, second.alias
                )));
            }
        };
        let key = entry.decrypt(of_key.value.or(of_store.value).unwrap_or_default()).ok_or_else(|| {
            self.error(&match (of_key.value, of_store.value) {
                (Some(_), _) => format!("holds a key that `{}` does not open", of_key.name),
                (None, Some(_)) => format!("holds a key with a password of its own: {}", remedy(of_key.name)),
                (None, None) => format!("has a password: {}", remedy(of_store.name)),
            })
        })?;
        let key = PKey::private_key_from_pkcs8(&key).map_err(|error| self.damaged(&error))?;
        Ok((key, self.parse_certificates(&entry.chain)?))
    }

    fn parse_certificates<'a>(&self, all: impl IntoIterator<Item = &'a &'a [u8]>) -> Result<Vec<X509>, String> {
        all.into_iter().map(|der| X509::from_der(der).map_err(|error| self.damaged(&error))).collect()
    }

    fn open_pkcs12(&self, Password { name, value }: Password<'_>) -> Result<ParsedPkcs12_2, String> {
        if self.bytes.starts_with(&JCEKS_MAGIC) {
            return Err(self.error(
                "is in Java's JCEKS format, which cannot be read; convert it with \
                 `keytool -importkeystore -srckeystore FILE -destkeystore new.p12 -deststoretype PKCS12`",
            ));
        }
        let store = Pkcs12::from_der(&self.bytes).map_err(|error| {
            self.error(&format!("is neither PEM text nor a JKS or PKCS#12 store ({})", reason(&error)))
        })?;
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
                "holds no private key in PEM format ({}); a JKS or PKCS#12 file goes in `ssl.keystore.location`, \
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
