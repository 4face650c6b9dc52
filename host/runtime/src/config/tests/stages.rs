//! jq stages and built-in plugins.

use std::path::Path;

use super::{Folder, refusal, with_broker, with_topic};
use crate::config::{BUILTINS, Bundle, Diff, PluginSpec, Rollout};
use crate::transform::Setting;

fn stages(list: &str) -> Vec<PluginSpec> {
    with_topic(&format!("transform = [{list}]\n[state]")).unwrap().transforms
}

fn text(name: &str, value: &str) -> (String, Setting) {
    (name.into(), Setting::Text(value.into()))
}

#[test]
fn a_program_arrives_as_it_is_written_but_for_variables() {
    let program = r#" . as {$a} | [$key, $__loc__, "\(.a) $\(.b) $$ {x}", test("a$")] # $"#;
    assert_eq!(stages(&format!("{{ jq = '{program}' }}")), [PluginSpec::jq(program)]);
    assert_eq!(stages(r#"{ jq = '.a > ${SPOUT_UNSET:-5} | "$${b}"' }"#), [PluginSpec::jq(r#".a > 5 | "${b}""#)]);
}

#[test]
fn the_long_form_becomes_settings_beside_the_stages_own() {
    let jq = "{ value = '.a', key = '.b', route = '.c', headers = '{}', raw = true }";
    let stage =
        stages(&format!("{{ jq = {jq}, name = 'mask', settings.salt = 'x', limits.memory = '8MiB' }}")).remove(0);
    let names = ["jq.value", "jq.key", "jq.route", "jq.headers", "jq.raw", "salt"];
    let settings = names.into_iter().zip([".a", ".b", ".c", "{}", "true", "x"]).map(|(name, value)| text(name, value));
    assert_eq!(stage.settings, Vec::from_iter(settings));
    assert_eq!((stage.builtin(), &*stage.name, stage.limits.memory), (Some("jq"), "mask", 8 << 20));
    assert_eq!(stages("{ jq = { key = '.id', raw = false } }")[0].settings, [text("jq.key", ".id")]);
}

#[test]
fn jq_stages_are_numbered_round_the_names_of_others() {
    let list = "{ jq = '.' }, { plugin = 'builtin:split' }, { jq = '.' }, { jq = '.', name = 'jq-2' }, { jq = '.' }";
    let names: Vec<_> = stages(list).into_iter().map(|stage| stage.name).collect();
    assert_eq!(names, ["jq", "split", "jq-3", "jq-2", "jq-4"]);
}

#[test]
fn a_built_in_is_never_a_file() {
    for name in BUILTINS {
        let stage = stages(&format!("{{ plugin = ' Builtin:{} ' }}", name.to_uppercase())).remove(0);
        assert_eq!((stage.builtin(), &*stage.name), (Some(name), name));
    }
    let file = stages("{ plugin = './builtin:redact' }").remove(0);
    assert_eq!((file.builtin(), &*file.path), (None, Path::new("/etc/spout/builtin:redact")));

    let folder = Folder::new().with("builtin:redact", "a file").with("words.txt", "a");
    let text = "transform = [{ plugin = 'builtin:redact', files.words = 'words.txt' }, { jq = '.' }]";
    let bundle = Bundle::read(&folder.write("a.toml", text)).unwrap();
    assert_eq!(Vec::from_iter(bundle.files.keys()), ["words.txt"]);
    let error = Bundle::read(&folder.write("a.toml", "[[transform]]\nplugin = 'builtin:redakt'")).err().unwrap();
    assert!(error.to_string().contains("line 2: `transform.plugin`: no plugin called `redakt`"), "{error}");
}

#[test]
fn another_program_is_a_swap() {
    let [old, new] = [".a", ".b"].map(|program| with_topic(&format!("transform = [{{ jq = '{program}' }}]")).unwrap());
    assert_eq!(Diff::between(&old, &new).rollout(), Rollout::Swap(&new.transforms[0]));
}

#[test]
fn a_bad_stage_is_refused_with_its_line() {
    for (keys, cause) in [
        ("plugin = 'a.wasm'\njq = '.'", "line 5: `transform.jq`: a stage has `plugin` or `jq`, not both"),
        ("name = 'a'", "line 3: `transform.plugin`: `plugin` is missing; name one, or give a program in `jq`"),
        (
            "plugin = 'builtin:redakt'",
            "only debezium, dedupe, filter, jq, lookup, passthrough, redact, route, split; did you mean `builtin:redact`?",
        ),
        ("plugin = 'builtin:'", "is built in, only debezium"),
        ("jq = ' '", "line 4: `transform.jq.value`: the program is empty"),
        ("jq = {}", "give a program for `value`"),
        ("jq = ['.a', '.b']", "line 4: `transform.jq`: expected text in quotes, or a table"),
        (
            "[transform.jq]\nvalue = '.'\nheader = '{}'",
            "line 6: `transform.jq.header`: unknown key; did you mean `headers`?",
        ),
        ("jq.raw = 'yes'", "use one of `true`, `false`"),
        (r#"jq = "\(.a)""#, "a string with backslashes goes in single quotes"),
        ("jq = '.'\nsettings.'jq.key' = '.a'", "go in its `jq` table"),
        ("jq = '.'\nname = 'a'\n[[transform]]\njq = '.'\nname = 'a'", "two stages are called `a`"),
    ] {
        let error = refusal(with_topic(&format!("[[transform]]\n{keys}")));
        assert!(error.contains(cause), "{keys}: {error}");
    }
    assert!(refusal(with_topic("jq = '.'")).contains("this key belongs under [[transform]]"));
    assert!(refusal(with_broker("source.provider = { jq = '.' }")).contains("jq cannot choose topics"));
}
