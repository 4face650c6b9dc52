use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::*;

fn mask(json: &[u8]) -> Result<Vec<u8>, Malformed> {
    let secret = |name: &[u8]| (name == b"pin" || name == "\n😀".as_bytes()).then_some("0");
    replace_fields(json, &mut Vec::new(), secret).map(Vec::from)
}

fn mask_tree(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(mask_tree),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, value)| match name.as_str() {
            "pin" | "\n😀" => *value = json!(0),
            _ => mask_tree(value),
        }),
        _ => {}
    }
}

fn children(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    }
}

fn tree(view: Json<'_>) -> Value {
    match (view.fields(), view.items(), view.as_str()) {
        (Some(fields), ..) => fields.map(|(name, _)| (name.to_string(), tree(view.get(&name).unwrap()))).collect(),
        (_, Some(items), _) => items.map(tree).collect(),
        (.., Some(text)) => text.into(),
        _ => view.text().parse().unwrap(),
    }
}

fn documents() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        "null|true|false|-?(0|[1-9][0-9]{0,9})(\\.[0-9]{1,3})?([eE][+-]?[0-9])?",
        r#""([a-z é😀]{1,20}|\\["\\/bfnrt]|\\u00[0-9a-fA-F]{2}){0,4}""#,
    ];
    leaf.prop_recursive(5, 40, 5, |inner| {
        let name = r#"pin|pins|p\\u0069n|\\n\\ud83d\\ude00|\\n😀|[a-z]{0,20}"#;
        let field = (name, "[ \t\r\n]{0,2}", inner.clone())
            .prop_map(|(name, space, value)| format!("{space}\"{name}\"{space}:{space}{value}{space}"));
        prop_oneof![
            prop::collection::vec(inner, 0..5).prop_map(|items| format!("[ {}]", items.join(" ,"))),
            prop::collection::vec(field, 0..5).prop_map(|fields| format!("{{{}}}", fields.join(","))),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn replacing_agrees_with_editing_a_tree(document in documents()) {
        let mut expected = serde_json::from_str(&document).unwrap();
        mask_tree(&mut expected);
        let masked = mask(document.as_bytes()).unwrap();
        prop_assert_eq!(serde_json::from_slice::<Value>(&masked).unwrap(), expected);
    }

    #[test]
    fn replacing_paths_agrees_with_editing_a_tree(document in documents()) {
        let mut expected: Value = serde_json::from_str(&document).unwrap();
        for child in children(&mut expected) {
            let objects = if child.is_array() { children(child) } else { vec![child] };
            objects.into_iter().filter_map(|object| object.get_mut("pin")).for_each(|pin| *pin = json!(0));
        }
        expected.get_mut(1).into_iter().for_each(|item| *item = json!(0));
        let paths = ["*.pin", "1"].map(|path| path.parse().unwrap());
        let masked = replace_paths(document.as_bytes(), &paths, "0").unwrap();
        prop_assert_eq!(serde_json::from_slice::<Value>(&masked).unwrap(), expected);
    }

    #[test]
    fn any_name_can_be_quoted_and_no_text_makes_a_path_panic(name in r#"[a0 .,*$"'\\\[\]\né]{0,8}"#) {
        let document = json!({ &name: { &name: 1 } }).to_string();
        let document = Json::parse(document.as_bytes()).unwrap();
        let path: Path = format!("{0}.{0}", quote(&name)).parse().unwrap();
        prop_assert_eq!(path.find(document).map(Json::text).collect::<Vec<_>>(), ["1"]);
        if let Ok(path) = name.parse::<Path>() {
            replace_paths(document.text().as_bytes(), &[path], "0").unwrap();
        }
    }

    #[test]
    fn a_view_agrees_with_a_tree(document in documents()) {
        prop_assert_eq!(tree(Json::parse(document.as_bytes()).unwrap()), serde_json::from_str::<Value>(&document).unwrap());
    }

    #[test]
    fn damage_is_judged_as_serde_json_judges_it(
        document in documents(),
        place: prop::sample::Index,
        removed in 0..3usize,
        added in prop::collection::vec(prop::sample::select(&b"{}[]\",:\\u0-+.e \x00\x0c\x1f\xc3\xff"[..]), 0..3),
    ) {
        let mut bytes = document.into_bytes();
        let start = place.index(bytes.len() + 1);
        bytes.splice(start..bytes.len().min(start + removed), added);
        let text = str::from_utf8(&bytes).map(|text| text.trim_end_matches(['\0', ' ', '\t', '\r', '\n']));
        let sound = text.is_ok_and(|text| serde_json::from_str::<&RawValue>(text).is_ok());
        prop_assert_eq!(validate(&bytes).is_ok(), sound);
        prop_assert_eq!(mask(&bytes).is_ok(), sound);
    }
}

#[test]
fn nesting_has_no_limit_and_must_match() {
    let deep = |middle: &str, last: &str| format!("[{}{middle}{}{last}", r#"{"a":["#.repeat(500), "]}".repeat(500));
    assert_eq!(mask(deep(r#"{"pin":[1]}"#, "]").as_bytes()).unwrap(), deep(r#"{"pin":0}"#, "]").as_bytes());
    assert!(validate(deep("1", "}").as_bytes()).is_err());
    assert!(validate(deep("1", "").as_bytes()).is_err());
}

#[test]
fn an_unchanged_document_is_not_copied() {
    let json: &[u8] = br#"{"a": 1}"#;
    assert!(std::ptr::eq(replace_fields(json, &mut Vec::new(), |_| None).unwrap(), json));
}

#[test]
fn at_takes_a_path_or_names_just_as_they_are() {
    let document = Json::parse(br#"{"a": [{"b.c": 1}], "": {"*x": 2}, "d ": 3, "d": 4}"#).unwrap();
    let found = [r#"a.*."b.c""#, ".*x", "d ", " d", "a.1"].map(|path| document.at(path).map(Json::text));
    assert_eq!(found, [Some("1"), Some("2"), Some("3"), Some("4"), None]);
}

#[test]
fn only_arrays_of_strings_are_lists() {
    assert_eq!(strings(br#" [ "a" , "b\"," ] "#).unwrap(), ["a", "b\","]);
    assert_eq!(strings(b"[]"), Some(Vec::new()));
    assert_eq!(strings(br#"["a", 1]"#), None);
    assert_eq!(strings(br#"{"a": "b"}"#), None);
}
