//! Damaged input is read or refused. It never panics, and its error stays one short line.

use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::masking::WRITTEN_OUT;
use super::{EVERY_KEY, parse};
use crate::config::{Position, Properties, TopicTemplate, mask_credentials, text, unmask_credentials};

const POSITIONS: &[&str] = &[
    "2026-01-31T09:00:00.5+01:00",
    "-1h30m",
    "1769850000000",
    r#"{"orders":{"0":23,"1":-1},"b":"latest"}"#,
    "{ timestamps = { a.b = { 0 = 1769850000000 } } }",
];
const PROPERTIES: &[&str] = &[
    "bootstrap.servers = a:9092, SSL://[::1]:9093\n# note\nfetch.max.wait.ms: 50\nclient.id caf\\u00e9\\ud83d\\ude00",
    "sasl.jaas.config=a.PlainLoginModule required \\\n  username=\"a\" \\\n  password='b\\\\'c';",
    "auto.offset.reset=by_duration:PT2H\npartition.assignment.strategy=a.RangeAssignor\nssl.ca.pem=-----A----- b -----C-----",
    "schema.registry.url=https://a:b%2F@c:1/d,http://e\nkey.converter.basic.auth.user.info=a:b\nhttp.read.timeout.ms=5",
    "schema.registry.url=http://a\nbearer.auth.token=b\nschema.registry.ssl.ca.pem=-----BEGIN A----- b -----END A-----",
];
const SPLINTERS: &[&str] = &[
    "",
    "\\",
    "\\u",
    "\n",
    "\r",
    "\0",
    "\u{b}",
    "\u{c}",
    "\u{85}",
    "\"",
    "'",
    "=",
    ":",
    ";",
    ",",
    ".",
    "-",
    " ",
    "#",
    "[",
    "]",
    "{",
    "}",
    "${",
    "é",
    "İ",
    "\u{feff}",
    "😀",
    "0",
    "99999999999999999999",
    "9223372036854775807",
    "\x1b[2J",
];

/// A sample in which a few stretches are replaced.
fn damaged(samples: &'static [&'static str]) -> impl Strategy<Value = String> {
    let cut = (any::<Index>(), 0..4usize, select(SPLINTERS));
    (select(samples), prop::collection::vec(cut, 1..5)).prop_map(|(sample, cuts)| {
        let mut characters: Vec<char> = sample.chars().collect();
        for (index, length, splinter) in cuts {
            let start = index.index(characters.len() + 1);
            characters.splice(start..(start + length).min(characters.len()), splinter.chars());
        }
        characters.into_iter().collect()
    })
}

#[track_caller]
fn is_tidy(error: impl ToString) {
    let message = error.to_string();
    assert!(message.len() < 2000 && !message.contains(char::is_control), "{message:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn positions(text in damaged(POSITIONS)) {
        match text.parse() {
            Ok(Position::Timestamp(millis)) => assert!(millis >= 0),
            Ok(_) => {}
            Err(error) => is_tidy(error),
        }
    }

    #[test]
    fn properties(text in damaged(PROPERTIES)) {
        match Properties::parse(&text, Path::new("")) {
            Ok(properties) => {
                assert!(properties.iter().all(|(_, value)| !value.contains('\0')));
                properties.schema_registry().map_err(is_tidy).ok();
            }
            Err(error) => is_tidy(error),
        }
    }

    #[test]
    fn templates(text in damaged(&["a.{topic}-{route}{stream}"]), name in damaged(&["a.b-cd"])) {
        text.parse::<TopicTemplate>().map(|template| template.could_produce(&name)).map_err(is_tidy).ok();
    }

    #[test]
    fn pipeline_files(text in damaged(&[EVERY_KEY])) {
        parse(&text).map_err(is_tidy).ok();
    }

    #[test]
    fn masks(text in damaged(&[WRITTEN_OUT])) {
        let masked = mask_credentials(&text);
        unmask_credentials(&masked, WRITTEN_OUT).map_err(is_tidy).ok();
        if let (Ok(_), Ok(restored)) = (text.parse::<toml::Table>(), unmask_credentials(&masked, &text)) {
            assert_eq!(restored, text);
        }
    }

    #[test]
    fn secrets(url in damaged(&["https://a:${secret:a}@b/${secret:b}?c=$${secret:c}", "postgres://a:${secret:a}@b/c"])) {
        let text = format!("[[sink]]\ntype = 'http'\nurl = {}", toml::Value::from(url));
        parse(&text).map_err(is_tidy).ok();
        mask_credentials(&text);
    }

    #[test]
    fn encodings(bytes in prop::collection::vec(any::<u8>(), 0..40)) {
        text::decode(&bytes).and_then(|text| Properties::parse(&text, Path::new(""))).map_err(is_tidy).ok();
    }
}
