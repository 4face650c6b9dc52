//! UUIDs as text.

pub(crate) fn hyphenated(uuid: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// Reads 32 hexadecimal digits in either case, with the usual hyphens or with none.
pub(crate) fn parse(text: &str) -> Option<[u8; 16]> {
    if text.len() != 32 && text.len() != 36 {
        return None;
    }
    let mut value = 0;
    for (index, byte) in text.bytes().enumerate() {
        if text.len() == 36 && matches!(index, 8 | 13 | 18 | 23) {
            (byte == b'-').then_some(())?;
        } else {
            value = (value << 4) | u128::from(char::from(byte).to_digit(16)?);
        }
    }
    Some(value.to_be_bytes())
}
