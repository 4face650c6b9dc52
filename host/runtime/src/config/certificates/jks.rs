//! Java's own format of key stores and trust stores, JKS.
//!
//! A store is a list of entries and then a SHA-1 that covers them and the password. Only private keys are encrypted.

use openssl::sha::Sha1;

pub(super) const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];

const KEY_ENTRY: u32 = 1;
const CERTIFICATE_ENTRY: u32 = 2;

/// Java hashes these words between the password and the store.
const DIGEST_WORDS: &[u8] = b"Mighty Aphrodite";

type Digest = [u8; 20];

/// A store's entries. Its certificates are in DER.
pub(super) struct Store<'a> {
    pub(super) keys: Vec<KeyEntry<'a>>,
    pub(super) trusted: Vec<&'a [u8]>,
    body: &'a [u8],
    digest: &'a Digest,
}

pub(super) struct KeyEntry<'a> {
    pub(super) alias: String,
    /// The key's own certificate comes first.
    pub(super) chain: Vec<&'a [u8]>,
    encrypted: &'a [u8],
}

struct Reader<'a>(&'a [u8]);

impl<'a> Store<'a> {
    /// Gives nothing for a damaged store.
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(bytes.strip_prefix(&MAGIC)?);
        let names_types = match reader.u32()? {
            1 => false,
            2 => true,
            _ => return None,
        };
        let (mut keys, mut trusted) = (Vec::new(), Vec::new());
        for _ in 0..reader.u32()? {
            let (kind, alias, _made_at) = (reader.u32()?, reader.text()?, reader.take(8)?);
            match kind {
                KEY_ENTRY => {
                    let encrypted = reader.bytes()?;
                    let chain = (0..reader.u32()?).map(|_| reader.certificate(names_types)).collect::<Option<_>>()?;
                    keys.push(KeyEntry { alias, chain, encrypted });
                }
                CERTIFICATE_ENTRY => trusted.push(reader.certificate(names_types)?),
                _ => return None,
            }
        }
        let body = &bytes[..bytes.len() - reader.0.len()];
        Some(Self { keys, trusted, body, digest: reader.0.first_chunk()? })
    }

    pub(super) fn has_password(&self, password: &str) -> bool {
        sha1(&[&utf16(password), DIGEST_WORDS, self.body]) == *self.digest
    }
}

impl KeyEntry<'_> {
    /// The key in PKCS#8, unless the password is wrong.
    ///
    /// The cipher is an exclusive or with a chain of hashes, which starts from the password and a salt.
    pub(super) fn decrypt(&self, password: &str) -> Option<Vec<u8>> {
        let mut fields = Reader(Reader(self.encrypted).der_value()?);
        let (_algorithm, data) = (fields.der_value()?, fields.der_value()?);
        let (salt, rest): (&Digest, _) = data.split_first_chunk()?;
        let (encrypted, check): (_, &Digest) = rest.split_last_chunk()?;
        let password = utf16(password);
        let hashes = std::iter::successors(Some(*salt), |previous| Some(sha1(&[&password, previous]))).skip(1);
        let key: Vec<u8> = encrypted.iter().zip(hashes.flatten()).map(|(byte, mask)| byte ^ mask).collect();
        (sha1(&[&password, &key]) == *check).then_some(key)
    }
}

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// A big-endian number of `count` bytes, which may be four at most.
    fn number(&mut self, count: usize) -> Option<u32> {
        let bytes = self.take(count).filter(|bytes| bytes.len() <= 4)?;
        Some(bytes.iter().fold(0, |number, &byte| number << 8 | u32::from(byte)))
    }

    fn u32(&mut self) -> Option<u32> {
        self.number(4)
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()?;
        self.take(length as usize)
    }

    fn text(&mut self) -> Option<String> {
        let length = self.number(2)?;
        Some(String::from_utf8_lossy(self.take(length as usize)?).into_owned())
    }

    fn certificate(&mut self, names_type: bool) -> Option<&'a [u8]> {
        if names_type {
            self.text()?;
        }
        self.bytes()
    }

    /// The content of the next value in DER, whatever its tag.
    fn der_value(&mut self) -> Option<&'a [u8]> {
        let (_tag, first) = (self.take(1)?, self.number(1)?);
        let length = if first < 0x80 { first } else { self.number(first as usize - 0x80)? };
        self.take(length as usize)
    }
}

fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

fn sha1(parts: &[&[u8]]) -> Digest {
    let mut hash = Sha1::new();
    parts.iter().for_each(|part| hash.update(part));
    hash.finish()
}
