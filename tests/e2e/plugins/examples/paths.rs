//! Field paths, which every example reads alike.

use super::*;

const ORDER: &str =
    r#"{"id":0,"user":{"id":1},"user.id":2,"items":[{"id":3},{"id":4}],"a,b":{"user.id":5},"$":{"n":6}}"#;

#[test]
fn filter_and_route_find_the_same_values() {
    for (field, found) in [
        ("user.id", 1),
        (r#""user.id""#, 2),
        ("items.1.id", 4),
        ("items.*.id", 4),
        (r#"*."user.id""#, 5),
        ("$.items[0].id", 3),
        ("$.n", 6),
    ] {
        let run = |name, list| outcomes(name, &format!("--set field={field} --set {list}"), json!("k"), json!([ORDER]));
        assert_eq!(run("filter", format!("values={found}"))[0][3], ORDER, "{field}");
        assert_eq!(run("route", format!("streams=other,{found}"))[0][1], found.to_string(), "{field}");
    }
}

#[test]
fn redact_masks_a_path_from_the_top_and_a_whole_name_at_any_depth() {
    for (fields, masked) in [
        ("id", &[0, 1, 3, 4][..]),
        ("user.id", &[1, 2, 5]),
        (r#""user.id""#, &[2, 5]),
        ("items.1.id", &[4]),
        ("items.*.id", &[3, 4]),
        ("items[*].id", &[3, 4]),
        ("items.id", &[3, 4]),
        (r#""a,b".*,items.0.id"#, &[3, 5]),
        (r#"["n","items.0.id"]"#, &[3, 6]),
    ] {
        let expected =
            masked.iter().fold(ORDER.to_owned(), |order, digit| order.replace(&digit.to_string(), "\"***\""));
        let found = outcomes("redact", &format!("--set fields={fields}"), json!("k"), json!([ORDER]));
        assert_eq!(found[0][3], expected, "{fields}");
    }
}

#[test]
fn only_a_path_leads_redact_into_a_string() {
    let event = json!({"after": r#"{"pin": 1}"#, "note": r#"{"pin": 2}"#});
    let masked = json!({"after": r#"{"pin": "***"}"#, "note": r#"{"pin": 2}"#});
    assert_eq!(outcomes("redact", "--set fields=pin,after.pin", json!("k"), json!([event]))[0][3], masked.to_string());
}

#[test]
fn split_takes_every_array_that_a_star_finds() {
    let values = json!([{"o": [{"i": [{"a.b": "x"}]}, {"i": [2]}]}, {"o": []}, {"o": [{"i": [1]}, {}]}]);
    assert_eq!(
        outcomes("split", r#"--set field=o.*.i --set key="a.b""#, json!("k"), values),
        json!([[0, "default", "x", r#"{"a.b":"x"}"#], [0, "default", "k", "2"], [2, "o.*.i is not an array"]])
    );
}

#[test]
fn a_dot_at_either_end_is_part_of_a_name_or_is_left_out() {
    let value = json!([r#"{"a":{"Tel.":1},"user":{"id":2},"id":3}"#]);
    let masked = outcomes("redact", "--set fields=Tel.,.user.id", json!("k"), value);
    assert_eq!(masked[0][3], r#"{"a":{"Tel.":"***"},"user":{"id":"***"},"id":3}"#);
}

#[test]
fn a_setting_that_cannot_match_is_refused() {
    for (name, flags, cause) in [
        ("redact", "--set fields=a,user..email", "`user..email` has an empty name"),
        ("redact", "--set fields=[email,phone]", "half a pair of brackets"),
        ("redact", "--set fields=*_email", "only part of a name"),
        ("filter", "--set values=1 --set field=", "the setting `field` must be a field path"),
        ("filter", "--set values= --set field=a", "the setting `values` is empty"),
        ("route", "--set streams=a --set field=\"a.b", "quotes"),
        ("route", "--set streams= --set field=a", "at least one stream"),
        ("split", "--set key=a..id", "the setting `key` must be a field path"),
    ] {
        AuthorDir::new().test(plugin(name), flags, "").exits_with(2).logged(cause);
    }
}
