//! What is refused at load, and what a plugin is configured with.

use spouthost::sandbox::WasmProvider;

use super::*;

const HOW_TO_BUILD: &str = "--target wasm32-wasip2";

fn from_bytes(wasm: &[u8]) -> anyhow::Result<WasmTransformer> {
    WasmTransformer::new(&Plugin::compile(wasm)?, &PluginSpec::new("embedded"))
}

#[test]
fn what_is_no_component_is_refused_with_how_to_build_one() {
    let whole = std::fs::read(plugin("passthrough")).unwrap();
    let cases: [(&[u8], &str); 5] = [
        (b"", "not a WebAssembly component"),
        (b"fn main() {}", "not a WebAssembly component"),
        (b"\0asm\x01\0\0\0", "a core WebAssembly module"),
        (b"\0asm\x0d\0\x01\0", "this exports nothing"),
        (&whole[..whole.len() / 2], "damaged"),
    ];
    for (wasm, cause) in cases {
        assert_says(&refusal(from_bytes(wasm)), &[cause, HOW_TO_BUILD]);
    }
    assert_says(&refusal(WasmTransformer::load(&PluginSpec::new("missing.wasm"))), &["cannot read", "missing.wasm"]);
}

#[test]
fn another_world_or_version_is_refused() {
    let passthrough = spec("passthrough", &[]);
    let message = refusal(WasmTransformer::load(&spec("by-region", &[])));
    assert_says(&message, &["by_region.wasm", "this exports `spout:plugin/pattern-provider@1.0.0`", HOW_TO_BUILD]);
    assert_says(&refusal(WasmProvider::load(&passthrough)), &["a topic provider exports", HOW_TO_BUILD]);
    assert_says(&refusal(from_bytes(&renamed(&passthrough, "@1.0.0", "@2.0.0"))), &["@2.0.0", HOW_TO_BUILD]);
    assert_says(&refusal(from_bytes(&renamed(&passthrough, "stream-name", "stream-nick"))), &["do not match"]);
}

#[test]
fn a_later_minor_version_loads() {
    let mut plugin = from_bytes(&renamed(&spec("passthrough", &[]), "@1.0.0", "@1.3.0")).unwrap();
    assert_eq!((plugin.is_packed(), run(&mut plugin, &["a"])), (true, vec![one("a")]));
}

#[test]
fn an_import_outside_wasi_is_refused_by_name() {
    let wasm = renamed(&spec("scripted", &[]), "wasi:cli/stdout", "acme:cli/stdout");
    assert_says(&refusal(Plugin::compile(&wasm)), &["imports `acme:cli/stdout@"]);
}

#[test]
fn a_part_of_wasi_that_the_host_lacks_traps_only_when_called() {
    let mut plugin = from_bytes(&renamed(&spec("scripted", &[]), "wasi:cli/stdout", "wasi:new/stdout")).unwrap();
    only_it_is_blamed(&mut plugin, "!log:1", "called `wasi:new/stdout@");
}

#[test]
fn settings_and_files_reach_configure() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [1, 2]).unwrap();
    let mut spec =
        PluginSpec { files: vec![("f".into(), file.path().into())], ..spec("scripted", &[("value", "settings")]) };
    let others =
        [Setting::Null, Setting::Boolean(true), Setting::Integer(-1), Setting::Float(0.5), Setting::Json("[]".into())];
    spec.settings.extend(["a", "b", "c", "d", "e"].map(String::from).into_iter().zip(others));
    let plugin = load(&spec);
    drop(file);
    let expected = concat!(
        r#"[("value", Text("settings")), ("a", Null), ("b", Boolean(true)), ("c", Integer(-1)), ("d", Float(0.5)), "#,
        r#"("e", Json("[]")), ("f", Bytes([1, 2]))]"#
    );
    for _ in 0..3 {
        assert_eq!(run(&mut *plugin.fresh().unwrap(), &["a"]), [one(expected)]);
    }
    assert_says(&refusal(WasmTransformer::load(&spec)), &["file \"f\"", "cannot read"]);
}

#[test]
fn a_plugin_that_cannot_be_configured_is_refused() {
    let cases = [
        (("copies", "many"), "the setting `copies` must be a whole number"),
        (("configure", "!panic"), "as it was configured, it panicked at"),
        (("streams", "a,a"), "stream `a` is declared twice"),
        (("spout.x", ""), "the host's"),
    ];
    for (setting, cause) in cases {
        assert_says(&refusal(WasmTransformer::load(&spec("scripted", &[setting]))), &["scripted.wasm", cause]);
    }
}

#[test]
fn streams_must_be_the_same_in_every_instance() {
    let plugin = load(&spec("raw", &[("unstable", "")]));
    assert_says(&refusal(plugin.fresh().and_then(|first| first.fresh())), &["other streams"]);
}

#[test]
fn a_refusal_names_the_plugin_and_its_hash() {
    let spec = PluginSpec { name: "first".into(), ..spec("scripted", &[]) };
    let stage = load(&spec).transform_batch(&records(&["!hold"]), 0..1, 1).unwrap().refusal.unwrap().stage;
    let plugin = Plugin::read(&spec.path).unwrap();
    assert_eq!((&*stage.name, stage.sha256.as_deref()), ("first", Some(plugin.sha256())));
    assert_eq!(
        Plugin::compile(b"\0asm\x0d\0\x01\0").unwrap().sha256(),
        "24eaf3439a60c96764c4f2c92a0a81b52bd4fe5d5b91f090184a0f6486b1bf29"
    );
}
