//! Hashes and encodings of strings.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use hmac::{Hmac, Mac};
use jaq_core::native::Fun;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::{Data, function};
use crate::value::{Error, Result, Text, Value};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

const RESERVED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) fn all() -> Vec<Fun<Data>> {
    vec![
        function!("sha256", |value| Ok(hexadecimal(&Sha256::digest(hashed(value)?.as_bytes())))),
        function!("hmac_sha256", |value, key| {
            let key = key.as_text().map_err(|_| key.is_not("the key of hmac_sha256"))?;
            let hmac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).map_err(Error::str)?;
            Ok(hexadecimal(&hmac.chain_update(hashed(value)?.as_bytes()).finalize().into_bytes()))
        }),
        function!("implode", |codes| codes
            .as_items()?
            .iter()
            .map(character)
            .collect::<Result<String>>()
            .map(Value::string)),
        function!("@base64", |value| Ok(Value::string(BASE64.encode(value.into_text()?.as_bytes())))),
        function!("@base64d", |value| {
            let bytes = BASE64.decode(value.into_text()?.as_bytes());
            Ok(Value::string(String::from_utf8_lossy(&bytes.map_err(|_| Error::str("the string is not base64"))?)))
        }),
        function!("@uri", |value| Ok(Value::string(
            utf8_percent_encode(&value.into_text()?, RESERVED_IN_URI).to_string()
        ))),
        function!("@urid", |value| {
            let text = value.into_text()?;
            let decoded = percent_decode_str(&text).decode_utf8();
            decoded.map(Value::string).map_err(|_| Error::str("the string is not percent-encoded UTF-8"))
        }),
        function!("_replace", |text, old, new| {
            Ok(Value::string(text.as_text()?.replace(&**old.as_text()?, new.as_text()?)))
        }),
    ]
}

/// Null is refused, or every record that lacks a field would get the same hash for it.
fn hashed(value: Value) -> Result<Text> {
    match value {
        Value::String(_) | Value::Number(_) => value.into_text(),
        _ => Err(Error::str(format_args!("cannot hash {value}, only a string or a number"))),
    }
}

fn hexadecimal(bytes: &[u8]) -> Value {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    Value::string(digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect::<String>())
}

fn character(code: &Value) -> Result<char> {
    let code = u32::try_from(code.as_float()? as i64).ok();
    Ok(code.and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER))
}
