//! Images that are no plugin or were changed, and registries that do not work.

use std::io::{Read, Write};
use std::net::TcpListener;

use spouthost_tests::Answer;

use super::registry::digest_of;
use super::*;

#[test]
fn what_is_no_plugin_is_refused_with_the_reason() {
    let (registry, puller) = (OciRegistry::open(), Puller::new());
    let pinned = registry.push("acme/a:plugin", wasm("passthrough"));
    registry.write("notes.txt", "notes");
    registry.push_with("acme/a:two", "plugin.wasm notes.txt");
    registry.push_with("acme/a:text", "notes.txt");
    registry.push("acme/a:module", b"\0asm\x01\0\0\0");
    let size = registry.stored(digest_of(&pinned)).metadata().unwrap().len();
    let digest = format!("sha256:{}", digest_of(&pinned));
    let image = json!({ "mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": digest, "size": size });
    let index =
        json!({ "schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": [image] });
    registry.write("index.json", index.to_string());
    registry.oras(&format!("manifest push {}/acme/a:index index.json", registry.host));
    for (name, why) in [
        ("acme/a:two", "it has 2 layers"),
        ("acme/a:text", "its layer is not WebAssembly"),
        ("acme/a:module", "core WebAssembly module"),
        ("acme/a:index", &format!("name that by its digest, such as @{digest}")),
        ("acme/a:missing", "no such tag in acme/a"),
        ("acme/b:plugin", "no such repository"),
        (&format!("acme/a@sha256:{}", "0".repeat(64)), "no such digest"),
        ("acme/a@sha256:12", "64 hexadecimal digits"),
        ("acme/../a", "no repository's name"),
    ] {
        puller.pull(&registry.reference(name)).exits_with(2).logged(why);
    }
}

#[test]
fn a_layer_or_manifest_that_was_changed_in_the_registry_is_refused_and_not_kept() {
    let (registry, puller, whole) = (OciRegistry::open(), Puller::new(), wasm("passthrough"));
    let (pinned, tag) = (registry.push("acme/a:1", &whole), registry.reference("acme/a:1"));
    let (layer, but_one) = (registry.stored(&sha256(&whole)), &whole[..whole.len() - 1]);
    for (end, why) in [("?", "layer does not match its digest"), ("??", "layer is longer"), ("", "layer is shorter")] {
        fs::write(&layer, [but_one, end.as_bytes()].concat()).unwrap();
        puller.pull(&pinned).exits_with(1).logged(why);
    }
    fs::write(layer, &whole).unwrap();
    let other = registry.push("acme/a:2", wasm("scripted"));
    fs::copy(registry.stored(digest_of(&other)), registry.stored(digest_of(&pinned))).unwrap();
    for reference in [pinned, tag] {
        puller.pull(&reference).exits_with(1).logged("manifest does not match its digest");
    }
    assert!(!puller.home.path().join("cache/oci").exists());
}

#[test]
fn a_registry_that_is_down_or_misbehaves_is_named() {
    let (puller, down) = (Puller::new(), Endpoint::closed(|_| Answer::Status(200)));
    puller
        .pull(&format!("oci://{}/a:1", host_of(&down)))
        .exits_with(1)
        .logged(format!("connect to {}", host_of(&down)));
    let registry = Endpoint::start(|request| match request.uri.path().rsplit('/').next().unwrap() {
        "busy" => Answer::Status(429),
        "circle" => Answer::WithHeader(307, "location", "circle".into()),
        "page" => Answer::WithBody(200, "<html>".into()),
        "long" => Answer::WithBody(200, " ".repeat(2 << 20)),
        "huge" => Answer::Json(json!({ "layers": [{ "digest": format!("sha256:{}", sha256("")), "size": u64::MAX }] })),
        "climbing" => Answer::Json(json!({ "layers": [{ "digest": "sha256:../../a", "size": 1 }] })),
        "hollow" => Answer::Json(manifest_of(b"missing")),
        "kerberos" => Answer::WithHeader(401, "www-authenticate", "Negotiate".into()),
        _ => Answer::Status(404),
    });
    for (tag, code, why) in [
        ("busy", 1, "answered 429"),
        ("circle", 1, "redirects more than 5 times"),
        ("page", 2, "does not name an image's manifest"),
        ("long", 2, "manifest is over 1 MiB"),
        ("huge", 2, "a plugin may hold 256 MiB"),
        ("climbing", 2, "not a SHA-256"),
        ("hollow", 2, "but not its layer"),
        ("kerberos", 2, "neither Basic nor Bearer"),
    ] {
        puller.pull(&format!("oci://{}/a:{tag}", host_of(&registry))).exits_with(code).logged(why);
    }
}

#[test]
fn an_answer_that_stalls_halfway_is_given_up() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    let puller = Puller::new();
    let mut command = puller.test(&format!("oci://{host}/a:1"));
    let pull = Spout::spawn(command.env("SPOUT_OCI_PLAIN_HTTP", &host).env("SPOUT_OCI_TIMEOUT", "1s"));
    listener.set_nonblocking(true).unwrap();
    let (mut stream, _) = spouthost_tests::wait_for("a connection", || listener.accept().ok());
    // A client that has given up already is judged below all the same.
    stream.read_exact(&mut [0]).and_then(|()| stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{")).ok();
    pull.exits_with(1).logged(format!("{host} did not answer in time"));
}
