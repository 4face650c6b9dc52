//! The commands that pull for their own user, and their cache.

use spouthost::sandbox::{PluginSpec, WasmTransformer};
use spouthost_tests::{Kafka, Pipeline, Signal, listening_on};

use super::registry::digest_of;
use super::*;

#[test]
fn both_layouts_are_pulled_by_tag_or_digest_wherever_a_plugin_is_named() {
    let (registry, puller) = (OciRegistry::open(), Puller::new());
    let plain = registry.push("acme/redact:1.0", wasm("redact"));
    registry.write("config.json", r#"{"architecture":"wasm","os":"wasip2"}"#);
    let typed = "--config config.json:application/vnd.wasm.config.v0+json plugin.wasm:application/wasm";
    let cncf = registry.push_with("acme/redact:latest", typed);
    puller.write("samples", r#"{"email":"ada@example.com"}"#);
    for reference in [
        registry.reference("acme/redact:1.0"),
        registry.reference("Acme/Redact").replace("oci:", "OCI:"),
        registry.reference(&format!("acme/redact@sha256:{}", digest_of(&cncf))),
        // The digest decides, so the tag need not exist.
        plain.replace(":1.0@", ":gone@"),
    ] {
        let test = run(&mut puller.command(&format!("plugin test {reference} --set fields=email --input samples")));
        assert!(test.succeeds().stdout().contains("***"), "{reference}");
    }
    let inspected = run(&mut puller.command(&format!("plugin inspect {cncf} --json"))).succeeds().stdout();
    let report: Value = serde_json::from_str(&inspected).unwrap();
    assert_eq!((&report["size"], &report["sha256"]), (&json!(wasm("redact").len()), &json!(sha256(wasm("redact")))));

    let topic = Kafka::shared().topic(1);
    topic.produce([r#"{"email":"ada@example.com"}"#]);
    let (servers, tag) = (topic.kafka().servers(), registry.reference("acme/redact:1.0"));
    let line = format!("run -b {servers} -t {topic} --from earliest --plugin {tag} --set fields=email");
    assert!(run(&mut puller.command(&line)).succeeds().logged(format!("pinned {plain}")).stdout().contains("***"));

    registry.push("acme/topics:1", wasm("scripted-provider"));
    let provider = format!("{{ plugin = ' {} ', settings.include = '{topic}' }}", registry.reference("acme/topics:1"));
    let stage = format!("[[transform]]\nplugin = '{tag}'\nsettings.fields = 'email'");
    let source = format!("[source]\nprovider = {provider}\nstart = 'earliest'\nend = 'latest'");
    puller.write("p.toml", format!("name = '{topic}'\nkafka.bootstrap.servers = '{servers}'\n{source}\n{stage}"));
    run(&mut puller.command("check p.toml")).succeeds().logged(&plain);
    for line in ["plugin test p.toml --input samples", "run p.toml"] {
        assert!(run(&mut puller.command(line)).succeeds().stdout().contains("***"), "{line}");
    }
}

#[test]
fn the_library_pulls_and_pins_even_inside_a_runtime() {
    let registry = OciRegistry::open();
    let pinned = registry.push("acme/copy:1", wasm("passthrough"));
    let mut spec = PluginSpec::new(registry.reference("acme/copy:1"));
    WasmTransformer::load(&spec).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async { spec.pin() }).unwrap();
    assert_eq!((&*spec.name, spec.path.to_str()), ("copy", Some(&*pinned)));
}

#[test]
fn a_cached_digest_needs_no_registry_while_a_tag_does_and_damage_is_mended() {
    let (registry, puller) = (OciRegistry::open(), Puller::new());
    let pinned = registry.push("acme/copy:1", wasm("passthrough"));
    puller.pull(&pinned).succeeds();
    for sha256 in [digest_of(&pinned), &sha256(wasm("passthrough"))] {
        let entry = puller.home.path().join(format!("cache/oci/{sha256}.blob"));
        let whole = fs::read(&entry).unwrap();
        fs::write(&entry, [&whole[..whole.len() - 1], b"?"].concat()).unwrap();
        puller.pull(&pinned).succeeds().logged("is damaged, so it is pulled again");
        assert!(fs::read(&entry).unwrap() == whole);
    }
    let no_folder = puller.write("a-file", "");
    run(puller.test(&pinned).env("SPOUT_CACHE", no_folder)).succeeds().logged("cannot keep pulled plugins");

    registry.freeze();
    let impatient = |reference: &str| run(puller.test(reference).env("SPOUT_OCI_TIMEOUT", "200ms"));
    impatient(&pinned).succeeds();
    impatient(&registry.reference("acme/copy:1")).exits_with(1).logged("did not answer in time");
}

#[test]
fn a_run_takes_a_moved_tag_at_a_sighup_or_a_swap_and_its_api_pulls_nothing() {
    let (registry, puller, input) = (OciRegistry::open(), Puller::new(), Kafka::shared().topic(1));
    let tag = registry.reference("acme/stage:live");
    registry.push("acme/stage:live", wasm("passthrough"));
    let pipeline = Pipeline::reading(&input).with(format!("[[transform]]\nplugin = '{tag}'"));
    let token = "the-token-of-the-run";
    let line = format!("run {} --listen 127.0.0.1:0", pipeline.path().display());
    let spout = Spout::spawn(puller.command(&line).env("SPOUT_TOKEN", token));
    // The scripted plugin drops a record with this marker, and the other passes it on.
    let passes_marker = |name: &str| {
        input.produce([format!("{name} !filter"), name.into()]);
        spout.wait_until("the last record", || spout.values().iter().any(|value| value == name));
        spout.values().contains(&format!("{name} !filter"))
    };
    assert!(passes_marker("first"));
    let moved = registry.push("acme/stage:live", wasm("scripted"));
    assert!(passes_marker("moved"));
    spout.signal(Signal::HUP).wait_for_log("swapped in plugin stage");
    assert!(!passes_marker("reloaded"));
    spout.logged(&moved);

    let back = registry.push("acme/stage:live", wasm("passthrough"));
    let url = listening_on(&spout);
    let path = format!("/v1/pipelines/{}/swap?plugin={tag}", pipeline.name());
    let (status, answer) = spouthost_tests::request(&url, "POST", &path, Some(token), "");
    assert!(status == 400 && answer.contains("pulls nothing"), "{answer}");
    let swap = format!("swap {} {tag} --server {url} --token {token}", pipeline.name());
    run(&mut puller.command(&swap)).succeeds().logged(&back);
    assert!(passes_marker("swapped"));

    fs::write(pipeline.path(), fs::read_to_string(pipeline.path()).unwrap().replace(":live", ":missing")).unwrap();
    assert!(spout.signal(Signal::HUP).wait_for_log("cannot reload").contains("no such tag"));
    assert!(passes_marker("refused"));
    spout.stop();
}
