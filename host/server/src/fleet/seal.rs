//! Compresses, encrypts and signs what the fleet writes to Kafka.
//!
//! A sealed value is the format's version (1), four bytes that name the secret, a nonce of twelve, the AES-256-GCM of
//! the value's zstd, and its tag. The tag also covers the topic and the key, so a value is good in no other place.

use std::collections::BTreeSet;

use anyhow::Context;
use openssl::hash::MessageDigest;
use openssl::pkcs5::pbkdf2_hmac;
use openssl::symm::{Cipher, decrypt_aead, encrypt_aead};
use parking_lot::RwLock;
use spouthost::config::FleetSecret;
use spouthost::invalid;

const FORMAT: u8 = 1;
const NONCE_BYTES: usize = 12;
const TAG_BYTES: usize = 16;
/// The rounds slow down the guessing of a weak secret.
const ROUNDS: usize = 20_000;

/// Names a secret, and tells nothing of it.
pub(super) type SecretId = [u8; 4];

/// The keys of the fleet's secrets. The first one seals.
pub(super) struct Seal(RwLock<Vec<Key>>);

struct Key {
    id: SecretId,
    bytes: [u8; 32],
}

/// Why a value cannot be believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unopened {
    /// It claims a secret that this server lacks.
    OtherSecret,
    Forged,
}

impl Seal {
    pub(super) fn new(secrets: &[FleetSecret]) -> anyhow::Result<Self> {
        Ok(Self(RwLock::new(keys(secrets)?)))
    }

    /// Refuses secrets that leave out one that is `in_use`. Returns whether any is new.
    pub(super) fn set_secrets(&self, secrets: &[FleetSecret], in_use: &BTreeSet<SecretId>) -> anyhow::Result<bool> {
        let ids = |keys: &[Key]| BTreeSet::from_iter(keys.iter().map(|key| key.id));
        let new = keys(secrets)?;
        if !in_use.is_subset(&ids(&new)) {
            return Err(invalid!(
                "`fleet.secret` leaves out a secret that the fleet's records are sealed with: keep it in the list until \
                 every server has the new one first"
            ));
        }
        let has_new = !ids(&new).is_subset(&ids(&self.0.read()));
        *self.0.write() = new;
        Ok(has_new)
    }

    /// The secret that seals.
    pub(super) fn first_secret(&self) -> SecretId {
        self.0.read()[0].id
    }

    pub(super) fn seal(&self, topic: &str, key: &str, value: &[u8]) -> anyhow::Result<Vec<u8>> {
        let (mut nonce, mut tag) = ([0; NONCE_BYTES], [0; TAG_BYTES]);
        openssl::rand::rand_bytes(&mut nonce)?;
        let packed = zstd::bulk::compress(value, 1)?;
        let Key { id, bytes } = &self.0.read()[0];
        let place = place(topic, key.as_bytes());
        let encrypted = encrypt_aead(Cipher::aes_256_gcm(), bytes, Some(&nonce), &place, &packed, &mut tag)?;
        Ok([&[FORMAT], &id[..], &nonce, &encrypted, &tag].concat())
    }

    pub(super) fn open(&self, topic: &str, key: &[u8], sealed: &[u8]) -> Result<(Vec<u8>, SecretId), Unopened> {
        let parts = sealed.strip_prefix(&[FORMAT]).and_then(|rest| {
            let (id, rest) = rest.split_first_chunk()?;
            let (nonce, rest) = rest.split_first_chunk::<NONCE_BYTES>()?;
            Some((id, nonce, rest.split_last_chunk::<TAG_BYTES>()?))
        });
        let (id, nonce, (encrypted, tag)) = parts.ok_or(Unopened::Forged)?;
        let keys = self.0.read();
        let Key { bytes, .. } = keys.iter().find(|key| key.id == *id).ok_or(Unopened::OtherSecret)?;
        let packed = decrypt_aead(Cipher::aes_256_gcm(), bytes, Some(nonce), &place(topic, key), encrypted, tag);
        let value = packed.ok().and_then(|packed| zstd::decode_all(&packed[..]).ok());
        Ok((value.ok_or(Unopened::Forged)?, *id))
    }
}

fn keys(secrets: &[FleetSecret]) -> anyhow::Result<Vec<Key>> {
    let key = |FleetSecret(text): &FleetSecret| {
        let mut derived = [0; 36];
        pbkdf2_hmac(text.as_bytes(), b"spout fleet 1", ROUNDS, MessageDigest::sha256(), &mut derived)?;
        Ok(Key { bytes: derived[..32].try_into()?, id: derived[32..].try_into()? })
    };
    let keys = secrets.iter().map(key).collect::<anyhow::Result<Vec<_>>>()?;
    Some(keys).filter(|keys| !keys.is_empty()).context("a fleet needs a secret")
}

/// No topic's name has a space.
fn place(topic: &str, key: &[u8]) -> Vec<u8> {
    [topic.as_bytes(), b" ", key].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seal(secrets: &[&str]) -> Seal {
        Seal::new(&Vec::from_iter(secrets.iter().map(|text| FleetSecret(text.to_string())))).unwrap()
    }

    #[test]
    fn a_value_opens_only_whole_in_its_own_place_and_with_its_secret() {
        let (old, both) = (seal(&["old"]), seal(&["new", "old"]));
        let sealed = old.seal("t", "k", b"a password").unwrap();
        assert_eq!(both.open("t", b"k", &sealed), Ok((b"a password".to_vec(), old.first_secret())));
        assert_eq!(old.open("t", b"k", &both.seal("t", "k", b"").unwrap()), Err(Unopened::OtherSecret));
        assert_eq!([old.open("u", b"k", &sealed), old.open("t", b"j", &sealed)], [const { Err(Unopened::Forged) }; 2]);
        for at in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[at] ^= 1;
            assert!(old.open("t", b"k", &changed).is_err() && old.open("t", b"k", &sealed[..at]).is_err(), "{at}");
        }
    }
}
