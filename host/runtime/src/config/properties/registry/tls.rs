//! The certificates and the key that the registry's settings name.

use super::{Problem, RegistrySettings, Setting};
use crate::config::RegistryIdentity;
use crate::config::certificates::{CertificateFile, Password};

const KEY_PASSWORD: &str = "schema.registry.ssl.key.password";

impl RegistrySettings {
    pub(super) fn authorities(&self) -> Result<Option<Vec<u8>>, Problem> {
        let mut pem = String::new();
        for name in ["ssl.ca.location", "ssl.ca.pem"] {
            let Some((file, setting)) = self.file(name)? else { continue };
            let password = Password {
                name: "schema.registry.ssl.truststore.password",
                value: self.value("ssl.truststore.password")?,
            };
            pem += &file.certificates(password).map_err(|why| setting.problem(why))?;
        }
        Ok((!pem.is_empty()).then(|| pem.into_bytes()))
    }

    pub(super) fn identity(&self) -> Result<Option<RegistryIdentity>, Problem> {
        let either = |location, pem| match self.file(location)? {
            None => self.file(pem),
            found => Ok(found),
        };
        let store = self.file("ssl.keystore.location")?;
        let certificate = either("ssl.certificate.location", "ssl.certificate.pem")?;
        let key = either("ssl.key.location", "ssl.key.pem")?;
        let (identity, setting) = match (store, certificate, key) {
            (None, None, None) => return Ok(None),
            // librdkafka's clients may keep the key in the certificate's file.
            (Some((store, setting)), ..) | (None, Some((store, setting)), None) => {
                let password = Password {
                    name: setting.companion("key_password", "schema.registry.ssl.keystore.password"),
                    value: self.value("ssl.keystore.password")?,
                };
                if !store.may_hold_key() {
                    let key = setting.companion("key", "schema.registry.ssl.keystore.key");
                    return Err(setting.problem(format!("this holds no private key: give that in `{key}`")));
                }
                (store.key_store(password, self.key_password(setting)?), setting)
            }
            (None, Some((certificate, _)), Some((key, setting))) => {
                (certificate.with_key(&key, self.key_password(setting)?), setting)
            }
            (None, None, Some((_, setting))) => {
                let certificate = setting.companion("certificate", "schema.registry.ssl.keystore.certificate.chain");
                return Err(setting.problem(format!("a key needs its certificate: set `{certificate}`")));
            }
        };
        let identity = identity.map_err(|why| setting.problem(why))?;
        Ok(Some(RegistryIdentity { certificate: identity.chain.into_bytes(), key: identity.key.into_bytes() }))
    }

    fn key_password(&self, key: &Setting) -> Result<Password<'_>, Problem> {
        Ok(Password { name: key.companion("key_password", KEY_PASSWORD), value: self.value("ssl.key.password")? })
    }

    /// The file that the setting `name` names, or the PEM text that it holds.
    fn file(&self, name: &str) -> Result<Option<(CertificateFile, &Setting)>, Problem> {
        // `probe` is librdkafka's word for the system's authorities, which are always trusted.
        let Some(setting) = self.get(name)?.filter(|setting| setting.value != "probe") else { return Ok(None) };
        let file = if name.ends_with(".pem") {
            CertificateFile::inline(&setting.value)
        } else {
            CertificateFile::read(&setting.value).map_err(|why| setting.problem(why))?
        };
        Ok(Some((file, setting)))
    }
}
