//! The http sink's URL templates, and its content types.

use std::collections::BTreeSet;

use spouthost_tests::*;

use crate::support::http::OK;
use crate::support::tenants::{ACME, two_tenants_with};

/// Routes each record by its value, which is a JSON string.
const ROUTING: &str = "[[transform]]\njq = { route = '.' }";

fn sink(endpoint: &Endpoint, rest_of_url: &str, keys: &str) -> String {
    format!("[[sink]]\ntype = 'http'\nurl = '{}{rest_of_url}'\n{keys}", endpoint.url())
}

fn uris(endpoint: &Endpoint) -> BTreeSet<String> {
    endpoint.requests().iter().map(|request| request.uri.to_string()).collect()
}

#[test]
fn a_records_text_stays_inside_its_path_segment_or_query_value() {
    for keys in ["", "batch = {}"] {
        let (endpoint, topic, dead) = (Endpoint::start(|_| OK), Kafka::shared().topic(1), Kafka::shared().topic(1));
        let good = [Record::new(r#""eu""#).key(b"a&b=\xff #"), Record::new(r#""../x?y\r\n{key}""#).key("")];
        let bad = [Record::new(r#""..""#).key("k"), Record::new(r#""""#).key("k"), Record::new(r#""eu""#)];
        topic.produce(good.into_iter().chain(bad).chain([Record::new(r#""eu""#).key("k".repeat(70_000))]));
        let sink = sink(&endpoint, "/in/{topic}/{route}/{stream}?id={key}&all=0", keys);
        let spout = Pipeline::reading(&topic).with(ROUTING).with(sink).dead_letters(&dead).bounded().run();
        spout.succeeds().logged("empty or only dots").logged("the URL needs a key").logged("longer than 32 KiB");

        let expected = ["eu/default?id=a%26b%3D%FF%20%23&all=0", "..%2Fx%3Fy%0D%0A%7Bkey%7D/default?id=&all=0"];
        assert_eq!(uris(&endpoint), expected.map(|rest| format!("/in/{topic}/{rest}")).into());
        assert_eq!(dead.read().len(), 4);
    }
}

#[test]
fn each_batch_has_one_url() {
    let (endpoint, topic) = (Endpoint::start(|_| OK), Kafka::shared().topic(1));
    topic.produce((0..300).map(|number| format!("\"r{}\"", number % 3)));
    let sink = sink(&endpoint, "/{route}", "body = 'value'\nbatch.wait = '1h'");
    Pipeline::reading(&topic).with(ROUTING).with(sink).bounded().run().succeeds();
    assert_eq!(endpoint.requests().len(), 3);
    for request in endpoint.requests() {
        assert_eq!(serde_json::from_slice::<Vec<&str>>(&request.body).unwrap(), [&request.uri.path()[1..]; 100]);
    }
}

#[test]
fn a_placeholder_that_is_unknown_or_could_choose_the_host_is_refused() {
    for (url, cause) in [
        ("http://127.0.0.1:1/secret/{kye}", "unknown placeholder"),
        ("http://{key}.localhost/secret", "only in the path or the query"),
        ("http://127.0.0.1:1/secret/{route}", "only a plugin can set `{route}`"),
    ] {
        let pipeline = Pipeline::new(&Kafka::shared())
            .with(format!("source.topics = ['t']\n[[sink]]\ntype = 'http'\nurl = '{url}'"));
        pipeline.run().exits_with(2).logged(cause).never_logged("secret");
    }
}

#[test]
fn no_key_leads_outside_a_tenants_prefixes() {
    let (endpoint, topic, dead) = (Endpoint::start(|_| OK), Kafka::shared().topic(1), Kafka::shared().topic(1));
    let server = two_tenants_with(&format!("http = ['{0}/acme', '{0}/1']", endpoint.url()));
    topic.produce(["1", "../globex", "..", "%2e%2e", "globex"].map(|key| Record::new(key).key(key)));
    let sinks = [sink(&endpoint, "/acme/{key}", ""), sink(&endpoint, "/{key}/orders", "batch = {}")].join("\n");
    let name = unique("orders");
    server
        .write(&format!("{name}.toml"), format!("source.topics = ['{topic}']\ndead_letter.topic = '{dead}'\n{sinks}"));
    server.spout(ACME, ["deploy", &format!("{name}.toml")]).succeeds();
    Kafka::shared().group(format!("acme.{name}")).wait_until_caught_up(&topic);
    let mut uris = uris(&endpoint);
    // The second sink gives this record up, perhaps before the first has sent it.
    uris.remove("/acme/globex");
    assert_eq!((uris, dead.read().len()), (["/1/orders", "/acme/1"].map(String::from).into(), 4));
}

#[test]
fn a_value_goes_as_json_when_the_file_says_that_it_is() {
    let (endpoint, topic) = (Endpoint::start(|_| OK), Kafka::shared().topic(1));
    topic.produce([r#"{"id": 1}"#]);
    let sink = endpoint.sink("method = 'PATCH'\nbody = 'value'\nheaders = { Content-Type = 'application/json' }");
    Pipeline::reading(&topic).with(sink).bounded().run().succeeds();
    let request = endpoint.accepted().remove(0);
    assert_eq!(Vec::from_iter(request.headers.get_all("content-type")), ["application/json"]);
    assert_eq!((request.method.as_str(), &request.body[..]), ("PATCH", &br#"{"id": 1}"#[..]));
}
