//! Reads a file or standard input as text, however it was saved.

use std::fs::File;
use std::io::{IsTerminal, Read, stdin};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde_json::value::RawValue;
use spouthost::invalid;

use super::kcat;

const MAX_MIB: u64 = 256;

/// One line, or one JSON document that was printed over several.
pub(super) struct Entry<'a> {
    /// Where it starts, from 1.
    pub(super) line: usize,
    pub(super) text: &'a str,
}

/// Reads `path`, which is `-` for standard input. Every line of the result ends in `\n`.
pub(super) fn read(path: &Path) -> anyhow::Result<String> {
    let source: std::io::Result<Box<dyn Read>> = if path == "-" {
        if stdin().is_terminal() {
            eprintln!("Type one sample a line, then Ctrl-D");
        }
        Ok(Box::new(stdin()))
    } else {
        File::open(path).map(|file| Box::new(file) as _)
    };
    let mut bytes = Vec::new();
    let outcome = source.and_then(|source| source.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes));
    let text = outcome.map_err(|error| error.to_string()).and_then(|_| decode(&bytes));
    text.map_err(|why| invalid!("cannot read {}: {why}", label(path)))
}

/// How messages name `path`.
pub(super) fn label(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.to_string_lossy().escape_debug().to_string() }
}

/// The lines that are not blank, or the documents if `text` is all JSON objects and arrays, as `jq` prints them.
pub(super) fn entries(text: &str) -> Vec<Entry<'_>> {
    documents(text).unwrap_or_else(|| lines(text))
}

pub(super) fn lines(text: &str) -> Vec<Entry<'_>> {
    let numbered = (1..).zip(text.lines()).map(|(line, text)| Entry { line, text });
    numbered.filter(|entry| !entry.text.trim().is_empty()).collect()
}

fn documents(text: &str) -> Option<Vec<Entry<'_>>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut entries = Vec::new();
    let mut line = 1;
    let mut counted = 0;
    while let Some(document) = stream.next() {
        let document = document.ok()?.get();
        let start = stream.byte_offset() - document.len();
        // Two documents on one line are one line of text, which may be the very mistake under test.
        let is_alone = entries.is_empty() || text[..start].trim_end_matches([' ', '\t']).ends_with('\n');
        if !is_alone || !document.starts_with(['{', '[']) {
            return None;
        }
        line += text[counted..start].matches('\n').count();
        counted = start;
        entries.push(Entry { line, text: document });
    }
    Some(entries)
}

/// Bytes that are not text are refused: a guess at their encoding would test another record than the one meant.
fn decode(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() as u64 > MAX_MIB << 20 {
        return Err(format!("it is larger than {MAX_MIB} MiB"));
    }
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    let bytes = if encoding == UTF_8 { kcat::encode_binary(&bytes[mark..]) } else { bytes[mark..].into() };
    let (text, is_damaged) = encoding.decode_without_bom_handling(&bytes);
    let text = text.trim_end_matches('\u{1a}').replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
    if is_damaged {
        let line = 1 + text.lines().take_while(|line| !line.contains('\u{fffd}')).count();
        let fix = r#"save it as UTF-8, and write other bytes as {"key":null,"value":{"base64":"..."}}"#;
        return Err(format!("line {line} is not {}: {fix}", encoding.name()));
    }
    // Files that were joined have a mark at the start of each.
    Ok(text.split('\n').flat_map(|line| [line.trim_start_matches('\u{feff}'), "\n"]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(bytes: &[u8]) -> Vec<(usize, String)> {
        entries(&decode(bytes).unwrap()).iter().map(|entry| (entry.line, entry.text.into())).collect()
    }

    #[test]
    fn any_way_of_saving_gives_the_same_lines() {
        let utf16: Vec<_> = "\u{feff}café\r\n\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved = ["café\n\nb", "\u{feff}café\r\n  \r\n\u{feff}b\r\n\r\n", "café\r\rb\r"].map(str::as_bytes);
        for bytes in saved.into_iter().chain([&utf16[..], &utf16[2..]]) {
            assert_eq!(found(bytes), [(1, "café".into()), (3, "b".into())]);
        }
        assert!(decode(b"a\ncaf\xe9").unwrap_err().starts_with("line 2 is not UTF-8"));
    }

    #[test]
    fn json_may_span_lines_but_not_share_one() {
        assert_eq!(found(b"{\n \"a\": 1\n}\n\n [2] "), [(1, "{\n \"a\": 1\n}".into()), (5, "[2]".into())]);
        assert_eq!(found(b"{} {}\n1 2"), [(1, "{} {}".into()), (2, "1 2".into())]);
        assert_eq!(found(b"{}{}"), [(1, "{}{}".into())]);
    }
}
