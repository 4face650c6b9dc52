//! Plugins as large as Python's, pulled, uploaded or watched.

use spouthost_tests::{Answer, Kafka, Server, wait_until};

use super::serving::{deploy, spout, status, tenant, text};
use super::*;
use crate::support::tenants::ACME;

/// A small plugin, with a custom section of 48 MiB that is called `letter`.
fn large(letter: u8) -> Vec<u8> {
    [&wasm("passthrough")[..], &[0, 0x80, 0x80, 0x80, 24, 1, letter], &vec![0; (48 << 20) - 2]].concat()
}

#[test]
fn three_large_stages_are_deployed_swapped_and_watched() {
    let (registry, input) = (OciRegistry::open(), Kafka::shared().topic(1));
    let server = Server::start(&tenant("acme", &format!("oci = ['{}']", registry.host)));
    let pulled = registry.push("d:1", large(b'd'));
    for letter in ['a', 'b', 'c'] {
        server.write(&format!("ours/{letter}.wasm"), large(letter as u8));
    }
    deploy(&server, ACME, &text(&input, &["ours/a.wasm", "ours/b.wasm", &pulled])).succeeds();
    spout(&server, ACME, "swap orders ours/c.wasm --stage d").succeeds();

    server.write("ours/orders.toml", text(&input, &["a.wasm", "b.wasm", "c.wasm"]));
    server.reload(&tenant("acme", "pipelines = 'ours'"));
    wait_until("the watched file", || status(&server)["revision"] == 3);
    assert!(server.process().peak_memory() < 256 << 20);
}

#[test]
fn a_pulled_plugin_has_the_limit_of_an_uploaded_one() {
    let layer = json!({ "digest": format!("sha256:{}", sha256("")), "size": (64 << 20) + 1 });
    let registry = Endpoint::start(move |_| Answer::Json(json!({ "layers": [layer] })));
    let (host, input) = (host_of(&registry), Kafka::shared().topic(1));
    let server = Server::start(&tenant("acme", &format!("oci = ['{host}']")));
    deploy(&server, ACME, &text(&input, &[&format!("oci://{host}/a:1")])).exits_with(2).logged("may hold 64 MiB");
    assert_eq!(registry.requests().len(), 1);
}
