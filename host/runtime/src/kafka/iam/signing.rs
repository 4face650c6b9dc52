//! AWS's Signature Version 4, in the form that signs a URL.

use std::time::Duration;

use jiff::Timestamp;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sha::sha256;
use openssl::sign::Signer;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;

use super::source::Keys;

/// How long a signature holds. AWS's own signers for MSK use the same.
pub(super) const LIFETIME: Duration = Duration::from_secs(900);

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A GET request with no body.
pub(super) struct Request<'a> {
    pub(super) url: &'a Url,
    pub(super) query: &'a [(&'a str, &'a str)],
    pub(super) service: &'a str,
    pub(super) region: &'a str,
}

impl Request<'_> {
    /// The URL with its query and signature.
    pub(super) fn sign(&self, keys: &Keys, now: Timestamp) -> Result<String, String> {
        let (date, time) = (now.strftime("%Y%m%d").to_string(), now.strftime("%Y%m%dT%H%M%SZ").to_string());
        let scope_parts = [&date, self.region, self.service, "aws4_request"];
        let scope = scope_parts.join("/");
        let (credential, lifetime) = (format!("{}/{scope}", keys.id), LIFETIME.as_secs().to_string());
        let signed = [
            ("X-Amz-Algorithm", ALGORITHM),
            ("X-Amz-Credential", &credential),
            ("X-Amz-Date", &time),
            ("X-Amz-Expires", &lifetime),
            ("X-Amz-SignedHeaders", "host"),
        ];
        let mut pairs = [self.query, &signed].concat();
        pairs.extend(keys.session_token.as_deref().map(|token| ("X-Amz-Security-Token", token)));
        pairs.sort_unstable();
        let pairs = pairs.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, ESCAPED)));
        let query = Vec::from_iter(pairs).join("&");

        let (origin, path) = (self.url.origin().ascii_serialization(), self.url.path());
        let host = origin.split_once("://").map_or("", |(_, host)| host);
        let request = format!("GET\n{path}\n{query}\nhost:{host}\n\nhost\n{}", hex(&sha256(b"")));
        let statement = format!("{ALGORITHM}\n{time}\n{scope}\n{}", hex(&sha256(request.as_bytes())));
        // Each part of the scope makes the key for the next, and the last key signs.
        let first_key = format!("AWS4{}", keys.secret).into_bytes();
        let signature = scope_parts.into_iter().chain([&*statement]).try_fold(first_key, |key, text| hmac(&key, text));
        let signature = signature.map_err(|error| format!("OpenSSL cannot sign: {error}"))?;
        Ok(format!("{origin}{path}?{query}&X-Amz-Signature={}", hex(&signature)))
    }
}

fn hmac(key: &[u8], text: &str) -> Result<Vec<u8>, ErrorStack> {
    let key = PKey::hmac(key)?;
    Signer::new(MessageDigest::sha256(), &key)?.sign_oneshot_to_vec(text.as_bytes())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
