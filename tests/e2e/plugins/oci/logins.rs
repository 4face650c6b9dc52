//! Docker's credentials, and who gets to see them.

use std::os::unix::fs::PermissionsExt;

use spouthost_tests::{Answer, Request, key_file};

use super::*;

fn install_helper(puller: &Puller, name: &str, host: &str, user: &str, secret: &str) {
    let answer = json!({ "Username": user, "Secret": secret });
    let script = format!("#!/bin/sh\n[ \"$1 $(cat)\" = 'get {host}' ] && echo '{answer}'\n");
    // A file that this process has had open for writing may be busy when it is run, so a child writes it.
    let (source, helper) =
        (puller.write("source", script), puller.home.path().join(format!("docker-credential-{name}")));
    run(Command::new("cp").arg(source).arg(&helper)).succeeds();
    fs::set_permissions(helper, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_password_comes_from_the_file_or_a_helper_and_goes_only_over_trusted_tls() {
    let registry = OciRegistry::private_with_tls();
    let (host, tag) = (&*registry.host, registry.reference("acme/copy:1"));
    registry.push("acme/copy:1", wasm("passthrough"));
    let puller = Puller::with_config(logged_in(host, PASSWORD));
    puller.pull(&tag).exits_with(1).logged("certificate").logged("SPOUT_OCI_CA");
    let trusting = || {
        let mut command = puller.test(&tag);
        command.env("SPOUT_OCI_CA", key_file("ca.crt"));
        command
    };
    install_helper(&puller, "good", host, USER, PASSWORD);
    install_helper(&puller, "bad", host, USER, "a-wrong-password");
    install_helper(&puller, "other", "example.com", USER, PASSWORD);
    for (config, refusal) in [
        (logged_in(host, PASSWORD), ""),
        (logged_in(&format!("https://{host}/v2/"), PASSWORD), ""),
        (json!({ "auths": { host: { "username": USER, "password": PASSWORD } } }), ""),
        (json!({ "auths": { host: {} }, "credsStore": "good" }), ""),
        (json!({ "credHelpers": { host: "good" }, "credsStore": "bad" }), ""),
        (json!({ "credHelpers": { "example.com": "good" }, "credsStore": "bad" }), "refused the login"),
        (logged_in(host, "a-wrong-password"), "refused the login"),
        (logged_in("127.0.0.1", PASSWORD), "docker login 127.0.0.1:"),
        (json!({ "credsStore": "other" }), "docker-credential-other gave none"),
        (json!({ "credsStore": "absent" }), "docker-credential-absent is not on the PATH"),
        (json!({ "auths": { host: { "auth": "a-wrong-password" } } }), "Base64"),
        (json!({ "auths": "a-wrong-password" }), "damaged at line"),
    ] {
        puller.write(".docker/config.json", format!("\u{feff}{config:#}").replace('\n', "\r\n"));
        let pull = run(&mut trusting());
        pull.exits_with(if refusal.is_empty() { 0 } else { 2 }).logged(refusal);
        pull.never_logged(PASSWORD).never_logged("a-wrong-password").never_logged(basic(PASSWORD));
    }
    let elsewhere = puller.write("elsewhere/config.json", logged_in(host, PASSWORD).to_string());
    run(trusting().env("DOCKER_CONFIG", elsewhere.parent().unwrap())).succeeds();
    // The user's word is taken, though this registry then cannot answer.
    run(trusting().env("SPOUT_OCI_PLAIN_HTTP", format!("example.com, {host}"))).exits_with(1).logged("400");
}

/// A registry that wants a token from one other host, and keeps its layers at a third.
pub(super) struct Hub {
    pub(super) registry: Endpoint,
    pub(super) tokens: Endpoint,
    pub(super) layers: Endpoint,
    pub(super) origin: OciRegistry,
}

impl Hub {
    /// Anyone may read `public/copy`, and only the user `private/copy`.
    pub(super) fn start() -> Self {
        let origin = OciRegistry::open();
        origin.push("copy:1", wasm("passthrough"));
        let layer = format!("http://{}/v2/copy/blobs/sha256:{}", origin.host, sha256(wasm("passthrough")));
        let layers = Endpoint::start(move |_| Answer::WithHeader(302, "location", layer.clone()));
        let tokens = Endpoint::start(issue);
        let (realm, signed) = (format!("{}/token", tokens.url()), format!("{}/layer?signature=1", layers.url()));
        let registry = Endpoint::start(move |request| {
            let [_, _, owner, _, kind, _] = request.uri.path().split('/').collect::<Vec<_>>()[..] else {
                return Answer::Status(404);
            };
            let challenge = format!(r#"Bearer realm="{realm}",service="hub",scope="repository:{owner}/copy:pull""#);
            match (request.header("authorization"), owner) {
                ("Bearer of-the-user", _) | ("Bearer of-anyone", "public") => match kind {
                    "manifests" => Answer::Json(manifest_of(&wasm("passthrough"))),
                    _ => Answer::WithHeader(307, "location", signed.clone()),
                },
                _ => Answer::WithHeader(401, "www-authenticate", challenge),
            }
        });
        Self { registry, tokens, layers, origin }
    }

    pub(super) fn reference(&self, owner: &str) -> String {
        format!("oci://{}/{owner}/copy:1", host_of(&self.registry))
    }
}

fn issue(request: &Request) -> Answer {
    let terms = format!("{}{}", request.uri.query().unwrap_or_default(), String::from_utf8_lossy(&request.body));
    let has = |term: &str| terms.split('&').any(|given| given == term);
    if !has("service=hub") || !terms.contains("%2Fcopy%3Apull") {
        return Answer::Status(500);
    }
    match (request.method.as_str(), request.header("authorization")) {
        ("POST", "") if has("grant_type=refresh_token") && has("refresh_token=an%26identity") => {
            Answer::Json(json!({ "access_token": "of-the-user" }))
        }
        ("GET", "") => Answer::Json(json!({ "token": "of-anyone" })),
        ("GET", login) if login == format!("Basic {}", basic(PASSWORD)) => {
            Answer::Json(json!({ "token": "of-the-user" }))
        }
        _ => Answer::Status(401),
    }
}

#[test]
fn a_token_is_had_with_any_login_or_none_and_the_host_of_the_layers_sees_neither() {
    let hub = Hub::start();
    let host = &*host_of(&hub.registry);
    let mut pulls = 0;
    for (config, owner, refusal) in [
        (json!({}), "public", ""),
        (json!({ "credsStore": "absent" }), "public", ""),
        (logged_in(host, PASSWORD), "private", ""),
        (json!({ "auths": { host: { "auth": basic(""), "identitytoken": "an&identity" } } }), "private", ""),
        (json!({ "auths": { host: { "registrytoken": "of-the-user" } } }), "private", ""),
        (json!({ "credsStore": "identity" }), "private", ""),
        (json!({}), "private", "wants a login"),
        (logged_in(host, "a-wrong-password"), "private", "refused the login"),
    ] {
        let puller = Puller::with_config(config);
        install_helper(&puller, "identity", host, "<token>", "an&identity");
        let pull = puller.pull(&hub.reference(owner));
        pull.exits_with(if refusal.is_empty() { 0 } else { 2 }).logged(refusal).never_logged("of-the-user");
        pulls += usize::from(refusal.is_empty());
    }
    let shown = Vec::from_iter(hub.layers.requests().iter().map(|request| request.header("authorization").to_owned()));
    assert_eq!(shown, vec![""; pulls]);
}

#[test]
fn another_hosts_challenge_is_not_answered_and_tls_is_not_left() {
    let tokens = Endpoint::start(issue);
    let challenge = format!(r#"Bearer realm="{}""#, tokens.url());
    let asking = Endpoint::start(move |_| Answer::WithHeader(401, "www-authenticate", challenge.clone()));
    let (url, realm) = (asking.url(), format!(r#"Bearer realm="{}""#, tokens.url()));
    let redirect = move |_: &Request| Answer::WithHeader(307, "location", url.clone());
    for (registry, code, why) in [
        (Endpoint::start_tls(redirect.clone()), 2, "not by HTTPS"),
        (Endpoint::start_tls(move |_| Answer::WithHeader(401, "www-authenticate", realm.clone())), 2, "not by HTTPS"),
        (Endpoint::start(redirect), 1, "answered 401"),
    ] {
        let host = host_of(&registry);
        let puller = Puller::with_config(logged_in(&host, PASSWORD));
        run(puller.test(&format!("oci://{host}/a:1")).env("SPOUT_OCI_CA", key_file("ca.crt")))
            .exits_with(code)
            .logged(why);
    }
    assert_eq!((tokens.requests().len(), asking.requests().len()), (0, 1));
}
