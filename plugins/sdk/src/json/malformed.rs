//! Says why bytes are not JSON, without quoting them.

use std::fmt;

use super::{BYTE_ORDER_MARK, scan};

/// The bytes are not one JSON document. Its message names the likely cause, where the bytes show one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed {
    at: usize,
    cause: Option<&'static str>,
}

impl Malformed {
    /// `at` is the position of the first byte that breaks the grammar.
    #[cold]
    pub(super) fn new(bytes: &[u8], at: usize) -> Self {
        Self { at, cause: other_format(bytes).or_else(|| mistake(bytes, at)) }
    }

    /// Marks the error as one in a document that was the content of a string.
    pub(super) fn in_string(self) -> Self {
        Self { cause: Some("that byte is counted within a string, which holds damaged JSON"), ..self }
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "malformed JSON at byte {}", self.at)?;
        self.cause.map_or(Ok(()), |cause| write!(f, ": {cause}"))
    }
}

impl std::error::Error for Malformed {}

/// Recognises other formats by their first bytes.
fn other_format(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes) {
        [] => "it is empty, which is not the same as a tombstone",
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] | [b'{' | b'[', 0, 0, 0, ..] => {
            "it is UTF-32; have the producer write UTF-8"
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'\t'..=b'~', 0, 1..=255, 0, ..] | [0, b'\t'..=b'~', 0, 1..=255, ..] => {
            "it is UTF-16; have the producer write UTF-8"
        }
        [0, _, _, _, _, b'{' | b'[', ..] => "the JSON is behind a schema registry's prefix",
        [0, _, _, _, _, _, ..] => "it starts as a schema registry's Avro or Protobuf does",
        [3, 0 | 5, ..] => "it starts with the prefix of AWS Glue's schema registry; decode it in an earlier stage",
        [b'O', b'b', b'j', 1, ..] | [0xc3, 1, ..] => "it is Avro; decode it in an earlier stage",
        [0xac, 0xed, ..] => "it is a serialized Java object; have the producer write JSON",
        [0x1f, 0x8b, ..] => "it is compressed with gzip; decompress it in an earlier stage",
        [0x78, 0x01 | 0x9c | 0xda, ..] => "it is compressed with zlib; decompress it in an earlier stage",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "it is compressed with zstd; decompress it in an earlier stage",
        [0x04, 0x22, 0x4d, 0x18, ..] => "it is compressed with LZ4; decompress it in an earlier stage",
        [0x82, b'S', b'N', b'A', ..] | [0xff, 6, 0, 0, b's', ..] => {
            "it is compressed with Snappy; decompress it in an earlier stage"
        }
        [b'<', ..] => "it looks like XML; convert it in an earlier stage",
        _ => return None,
    })
}

/// Recognises the usual mistakes in producers' JSON.
fn mistake(bytes: &[u8], at: usize) -> Option<&'static str> {
    let (before, rest) = bytes.split_at_checked(at)?;
    let before = before.strip_prefix(BYTE_ORDER_MARK).unwrap_or(before);
    let is_text = str::from_utf8(bytes).is_ok_and(|text| !text.contains(|c: char| c < '\t'));
    let starts_as_json = matches!(before.trim_ascii(), [b'{' | b'[' | b'"', ..]);
    let follows_document = scan::skip_value(before, 0).is_ok();
    Some(match rest {
        _ if rest.starts_with(b"NaN") || rest.starts_with(b"Infinity") => {
            "JSON has no NaN or Infinity; have the producer write null or a string"
        }
        [0x80..=0xff, ..] if !is_text && starts_as_json => {
            "it is not UTF-8, and may be Windows-1252 or Latin-1; have the producer write UTF-8"
        }
        [b'{' | b'[', ..] if follows_document => "a second document follows; write one to a record, or an array",
        _ if !is_text && !starts_as_json => "it is binary, such as Avro or Protobuf; decode it in an earlier stage",
        [..b' ', ..] => "a line break or other control character is not escaped",
        [b'\'', ..] => "JSON's strings have double quotes",
        [b'\\', ..] => "a backslash is not doubled, as in a Windows path",
        _ => return None,
    })
}
