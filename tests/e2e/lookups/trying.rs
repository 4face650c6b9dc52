//! Lookups under `spout plugin test` and `spout check`, which call nothing.

use serde_json::json;

use crate::support::author::{AuthorDir, printed};

const START: &str = "kafka.bootstrap.servers = 'localhost:9092'\nsource.topics = ['orders']\n";

#[test]
fn answers_come_from_a_file_however_it_was_saved() {
    let dir = AuthorDir::new();
    let stages = "transform = [{ lookup = { topic = 'customers', by = 'id', into = 'who.is' } }, { lookup = { url = 'http://localhost:1/{by}', into = 'rate' } }]";
    dir.write("orders.toml", format!("{START}{stages}"));
    dir.write(
        "customers.json",
        "\u{feff}{\r\n  \"17\": {\"name\": \"A \\\" da\", \"n\": 12345678901234567890}\r\n}\r\n",
    );
    dir.write("rates.json", "{\"eur\": 1}\n{\"usd\": 2}\n");
    let sample = json!({ "key": "usd", "value": { "id": 17 } }).to_string();
    let test = |flags| dir.test("orders.toml", flags, &sample);
    let lines = printed(&test("--answers lookup=customers.json --answers lookup-2=rates.json"));
    assert_eq!(
        lines[0]["fields"]["value"],
        r#"{"id":17,"who":{"is":{"name":"A \" da","n":12345678901234567890}},"rate":2}"#
    );
    test("--answers lookup=customers.json").exits_with(2).logged("`--answers lookup-2=FILE`");
    test("--answers rates.json").exits_with(2).logged("for one of: lookup, lookup-2");
    dir.write("rates.json", "[1]");
    test("--answers lookup=customers.json --answers lookup-2=rates.json").exits_with(2).logged("must be a JSON object");
}

#[test]
fn a_mistake_in_the_keys_is_named() {
    let dir = AuthorDir::new();
    for (keys, words) in [
        ("topic = 'c'", "`into` is missing"),
        ("into = 'c'", "either a `topic` or a `url`"),
        ("topic = 'c', into = 'c', cache = '1m'", "only a lookup with a `url` has `cache`"),
        ("topic = 'c', into = 'c', decode = ['value']", "needs a schema registry"),
        ("topic = 'c', into = 'c', missing = 'skip'", "`drop`"),
        ("topic = 'c', into = 'c.*'", "cannot have a `*`"),
        ("topic = 'c', into = 'c', bye = 'id'", "`by`"),
        ("url = 'http://{by}.example.com/', into = 'c'", "only in the path or the query"),
        ("url = 'http://localhost/all', into = 'c'", "the URL needs {by}"),
        ("url = 'http://localhost/{id}', into = 'c'", "unknown placeholder: `id` is not allowed here; use one of `by`"),
    ] {
        dir.write("orders.toml", format!("{START}[[transform]]\nlookup = {{ {keys} }}"));
        dir.run("check orders.toml").exits_with(2).logged(words);
    }
}
