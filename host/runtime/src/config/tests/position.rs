use super::with_topic;
use crate::TopicPartition;
use crate::config::{PartitionTable, Position};

const NINE_O_CLOCK: i64 = 1_769_850_000_000;

fn position(text: &str) -> Position {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn offsets(text: &str) -> PartitionTable {
    let Position::Offsets(table) = position(text) else { panic!("{text} is not offsets") };
    table
}

fn partitions(names: &[(&str, i32)]) -> Vec<TopicPartition> {
    names.iter().map(|(topic, number)| TopicPartition::new(*topic, *number)).collect()
}

#[test]
fn a_time_may_be_typed_in_many_ways() {
    for text in [
        "2026-01-31T09:00:00Z",
        "2026-01-31t09:00:00.000z",
        "2026-01-31T10:00:00+01:00",
        "2026-01-31 04:00:00 -0500",
        " 2026-01-31 09:00 ",
        "2026-01-31 09:00:00 UTC",
        "1769850000000",
        "{ timestamp = 1769850000000 }",
    ] {
        assert_eq!(position(text), Position::Timestamp(NINE_O_CLOCK), "{text}");
    }
    assert_eq!(position("2026-01-31"), Position::Timestamp(NINE_O_CLOCK - 9 * 3_600_000));
    assert_eq!((position("EARLIEST"), position("Latest\r\n")), (Position::Earliest, Position::Latest));
}

#[test]
fn toml_dates_need_no_quotes() {
    let start = |text: &str| with_topic(&format!("source.start = {text}")).unwrap().source.start.unwrap();
    for text in ["2026-01-31T10:00:00+01:00", "2026-01-31 09:00:00", "2026-01-31 09:00", "1769850000000"] {
        assert_eq!(start(text), Position::Timestamp(NINE_O_CLOCK), "{text}");
    }
    assert_eq!(start("2026-01-31"), position("2026-01-31"));
}

#[test]
fn an_age_counts_back_from_now() {
    for (text, minutes) in [("-2h", 120), ("-1h30m", 90), ("-1d", 1440), ("5 minutes ago", 5)] {
        let before = jiff::Timestamp::now().as_millisecond();
        let Position::Timestamp(millis) = position(text) else { panic!("{text} is not a time") };
        assert!((before..=jiff::Timestamp::now().as_millisecond()).contains(&(millis + minutes * 60_000)), "{text}");
    }
}

#[test]
fn json_and_toml_tables_agree() {
    let table = offsets(r#"{"a.b":{"0":23,"1":-1},"c":"Earliest"}"#);
    assert_eq!(table, offsets("{ offsets = { a.b = { 0 = 23, 1 = -1 }, c = 'earliest' } }"));
    let covered = table.cover(&partitions(&[("a.b", 0), ("a.b", 1), ("c", 0), ("c", 1)])).unwrap();
    assert_eq!(covered.into_values().collect::<Vec<_>>(), [23, -1, -2, -2]);
    assert_eq!(position("{ timestamps = { a = { 0 = 5 } } }"), Position::Timestamps(offsets(r#"{"a":{"0":5}}"#)));
}

#[test]
fn a_table_neither_omits_nor_invents() {
    let table = offsets(r#"{"a":{"0":1,"1":2}}"#);
    let omitted = table.cover(&partitions(&[("a", 0), ("a", 1), ("a", 2)])).unwrap_err().0;
    assert!(omitted.contains("omits topic a partition 2"), "{omitted}");
    let invented = table.cover(&partitions(&[("a", 0)])).unwrap_err().0;
    assert!(invented.contains("names topic a partition 1"), "{invented}");
}

#[test]
fn what_is_ambiguous_is_refused() {
    for (text, cause) in [
        ("1769850000", "too small for milliseconds"),
        ("1769850000000000000", "counts milliseconds"),
        ("01/02/2026", "not a position"),
        ("2026-02-30", "not a position"),
        ("2026-01-31 09:00 CET", "not a position"),
        ("2026-01-31T09:00[Europe/Paris]", "not a position"),
        ("1969-12-31", "1970"),
        ("-2 months", "duration"),
        ("{}", "no partition"),
        (r#"{"a":{"0":-3}}"#, "topic a partition 0 needs a whole number"),
        (r#"{"a":{"0":1.5}}"#, "needs a whole number"),
        (r#"{"a":{"0":1,"00":2}}"#, "given twice"),
        (r#"{"a":{"x":1}}"#, "not a partition number"),
        (r#"{"a\u0000":{"0":1}}"#, "not a legal topic"),
        ("{ ofsets = { a = { 0 = 1 } } }", "did you mean `offsets`"),
    ] {
        let error = text.parse::<Position>().expect_err(text).0;
        assert!(error.contains(cause), "{text}: {error}");
    }
}
