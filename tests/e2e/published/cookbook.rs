//! Each recipe of the cookbook gives what the page says that it does.

use std::fs;

use regex::Regex;
use serde_json::{Value, json};

use super::manual::{blocks, page_path};
use crate::support::author::{AuthorDir, printed};

/// What the `recipe`, a part of a pipeline file, makes of each input, in the page's notation.
fn cook(recipe: &str, inputs: &[&str]) -> Vec<String> {
    let folder = AuthorDir::new();
    // The last stage has the values printed as their exact text.
    let stages = format!("{recipe}\n[[transform]]\nplugin = 'builtin:passthrough'");
    folder.write("recipe.toml", format!("kafka.bootstrap.servers = 'localhost:9092'\nsource.topics = ['t']\n{stages}"));
    let record = |input: &&str| {
        let value = Some(input).filter(|input| **input != "tombstone");
        let (timestamp, headers) = (1_700_000_000_000_u64, [["trace", "abc"]]);
        json!({"topic": "shop.sales", "key": "k1", "value": value, "timestamp": timestamp, "headers": headers})
            .to_string()
    };
    let tuples = printed(&folder.test("recipe.toml", "", inputs.iter().map(record).collect::<Vec<_>>().join("\n")));
    let outputs = |offset| {
        let shown: Vec<_> = tuples.iter().filter(|tuple| tuple["offset"] == offset).map(show).collect();
        if shown.is_empty() { vec!["nothing".into()] } else { shown }
    };
    (0..inputs.len()).flat_map(outputs).collect()
}

fn show(tuple: &Value) -> String {
    assert!(tuple.get("error").is_none(), "{tuple}");
    let text = |value: &Value, absent: &str| value.as_str().unwrap_or(absent).to_owned();
    let header = |header: &Value| format!("{}={}", text(&header[0], ""), text(&header[1], ""));
    let headers: Vec<_> = tuple["headers"].as_array().into_iter().flatten().map(header).collect();
    let parts = [
        ("key", text(&tuple["fields"]["key"], "none"), "k1"),
        ("route", text(&tuple["route"], "none"), "none"),
        ("headers", if headers.is_empty() { "none".into() } else { headers.join(" ") }, "trace=abc"),
    ];
    let changed = parts.into_iter().filter(|(_, now, before)| now != before);
    changed.fold(text(&tuple["fields"]["value"], "tombstone"), |shown, (part, now, _)| format!("{shown}; {part} {now}"))
}

#[test]
fn every_recipe_gives_what_its_comments_show() {
    let recipes = blocks("cookbook", "toml");
    assert!(!recipes.is_empty());
    for recipe in recipes {
        let comments = |start| recipe.lines().filter_map(|line| line.strip_prefix(start)).collect::<Vec<_>>();
        assert!(!comments("# out: ").is_empty(), "{recipe}");
        assert_eq!(cook(&recipe, &comments("# in:  ")), comments("# out: "), "{recipe}");
    }
}

#[test]
fn every_transform_of_kafka_connect_gives_what_its_row_shows() {
    let page = fs::read_to_string(page_path("cookbook")).unwrap();
    let input = &Regex::new("is given the value `(.*?)`").unwrap().captures(&page).unwrap()[1];
    let table = page.lines().skip_while(|line| !line.starts_with("| Transform |")).skip(2);
    let rows: Vec<_> = table.take_while(|line| line.starts_with('|')).collect();
    assert!(!rows.is_empty());
    for row in rows {
        let cells: Vec<_> = row.trim_end_matches(" |").split(" | ").map(|cell| cell.trim_matches('`')).collect();
        assert_eq!(cook(&format!("[[transform]]\n{}", cells[1].replace("\\|", "|")), &[input]), [cells[2]], "{row}");
    }
}
