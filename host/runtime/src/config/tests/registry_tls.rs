//! A registry's certificates and keys, in each form that they are saved in.

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::symm::Cipher;
use openssl::x509::X509;

use super::{Folder, refusal};
use crate::config::{Pipeline, RegistryIdentity};

fn new_key() -> PKey<Private> {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
    EcKey::generate(&curve).and_then(PKey::from_ec_key).unwrap()
}

/// One certificate and its key, saved in every form, and the two as PEM.
fn saved() -> anyhow::Result<(Folder, RegistryIdentity)> {
    let key = new_key();
    let mut builder = X509::builder()?;
    builder.set_pubkey(&key)?;
    builder.set_not_before(&*Asn1Time::days_from_now(0)?)?;
    builder.set_not_after(&*Asn1Time::days_from_now(1)?)?;
    builder.sign(&key, MessageDigest::sha256())?;
    let certificate = builder.build();
    let identity = RegistryIdentity { certificate: certificate.to_pem()?, key: key.private_key_to_pem_pkcs8()? };
    let windows = format!("\u{feff}{}", String::from_utf8_lossy(&identity.certificate).replace('\n', "\r\n"));
    let folder = Folder::new()
        .with("a.crt", windows)
        .with("a.der", certificate.to_der()?)
        .with("a.key", key.ec_key()?.private_key_to_pem()?)
        .with("other.key", new_key().private_key_to_pem_pkcs8()?)
        .with("locked.key", key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_256_cbc(), b"sesame")?)
        .with("both.pem", [&identity.key[..], &identity.certificate].concat())
        .with("a.p12", Pkcs12::builder().pkey(&key).cert(&certificate).build2("sesame")?.to_der()?)
        .with("a.jks", [0xfe, 0xed, 0xfe, 0xed]);
    Ok((folder, identity))
}

/// `keys` are of `[schema_registry]`, or else of `schema.registry.ssl` if they start with `[ssl]`.
fn load(folder: &Folder, keys: &str) -> anyhow::Result<Pipeline> {
    let keys = keys.replace("[ssl]", "[kafka.schema.registry.ssl]");
    folder.with_topic(&format!("[schema_registry]\nurl = 'https://a'\n{keys}"))
}

#[test]
fn every_form_gives_the_same_pem() {
    let (folder, identity) = saved().unwrap();
    let one_line = |pem: &[u8]| String::from_utf8_lossy(pem).replace('\n', " ");
    let (certificate, key) = (one_line(&identity.certificate), one_line(&identity.key));
    for keys in [
        "ca = 'a.crt'\ncertificate = 'a.crt'\nkey = 'a.key'",
        "ca = 'a.der'\ncertificate = 'a.der'\nkey = 'locked.key'\nkey_password = 'sesame'",
        "ca = 'both.pem'\ncertificate = 'both.pem'",
        "ca = 'a.crt'\ncertificate = 'a.p12'\nkey_password = 'sesame'\n[ssl]\nkey.location = 'other.key'",
        "[ssl]\ntruststore = { location = 'a.p12', password = 'sesame', type = 'PKCS12' }\n\
         keystore = { location = 'a.p12', password = 'sesame', type = 'JKS' }\nkey.password = 'sesame'",
        &format!(
            "[ssl]\ntruststore.certificates = '{certificate}'\nkeystore = {{ key = '{key}', certificate.chain = '{certificate}' }}"
        ),
    ] {
        let registry = load(&folder, keys).unwrap().schema_registry.unwrap();
        assert_eq!(
            (registry.ca.as_ref(), registry.identity.as_ref()),
            (Some(&identity.certificate), Some(&identity)),
            "{keys}"
        );
    }
}

#[test]
fn a_wrong_file_or_password_is_named() {
    let (folder, _) = saved().unwrap();
    for (keys, cause) in [
        ("ca = 'a.key'", "a.key holds no certificate"),
        ("certificate = 'a.crt'", "holds no private key: give that in `key`"),
        ("key = 'a.key'", "a key needs its certificate: set `certificate`"),
        ("certificate = 'a.crt'\nkey = 'other.key'", "other.key is not the key of the first certificate"),
        ("certificate = 'a.crt'\nkey = 'locked.key'", "holds an encrypted key: set `key_password`"),
        ("certificate = 'a.p12'\nkey_password = 'not-sesame'", "has another password: check `key_password`"),
        ("[ssl]\nkeystore.location = 'a.p12'", "has a password: set `schema.registry.ssl.keystore.password`"),
        ("[ssl]\ntruststore.location = 'a.jks'", "is a damaged JKS store"),
    ] {
        let error = refusal(load(&folder, keys));
        assert!(error.contains(cause) && !error.contains("sesame"), "{keys}: {error}");
    }
}
