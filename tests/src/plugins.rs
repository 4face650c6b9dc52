//! The example plugins and the test guests, built from their sources.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::root;

/// The `.wasm` file of the package in `plugins/NAME` or `tests/guests/NAME`.
///
/// The first call builds them all but `jq`, which takes longer than the others together. Each guest's header comment
/// says what it can be told to do.
pub fn plugin(name: &str) -> PathBuf {
    static JQ: LazyLock<HashMap<String, PathBuf>> = LazyLock::new(|| build(|package| package == "jq"));
    static OTHERS: LazyLock<HashMap<String, PathBuf>> = LazyLock::new(|| build(|package| package != "jq"));
    let built = if name == "jq" { &JQ } else { &OTHERS };
    built.get(&name.replace('-', "_")).unwrap_or_else(|| panic!("there is no plugin called {name}")).clone()
}

fn build(is_wanted: impl Fn(&str) -> bool) -> HashMap<String, PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).args(["build", "--target", "wasm32-wasip2", "--profile", "plugin"]);
    cargo.args(["--locked", "--message-format", "json-render-diagnostics"]);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", path_flags().join("\x1f"));
    for folder in ["plugins", "tests/guests"] {
        for entry in root().join(folder).read_dir().expect("the sources are there").flatten() {
            let package = entry.file_name().to_string_lossy().into_owned();
            if package != "sdk" && is_wanted(&package) && entry.path().join("Cargo.toml").exists() {
                cargo.arg("--package").arg(package);
            }
        }
    }
    let output = cargo.output().expect("cargo runs");
    assert!(output.status.success(), "the plugins do not build:\n{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .filter_map(|message| {
            let message = message.ok()?;
            let file = message["filenames"][0].as_str().filter(|file| file.ends_with(".wasm"))?;
            Some((message["target"]["name"].as_str()?.to_owned(), file.into()))
        })
        .collect()
}

/// Keeps this machine's paths out of the files, so that one compiler makes the same bytes anywhere.
fn path_flags() -> Vec<String> {
    let version = rustc("-vV");
    let commit = version.lines().find_map(|line| line.strip_prefix("commit-hash: ")).unwrap_or_default();
    let library = format!("{}/lib/rustlib/src/rust=/rustc/{commit}", rustc("--print=sysroot").trim());
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cargo"));
    let registries = home.join("registry/src").read_dir().into_iter().flatten().flatten();
    let crates = registries.map(|registry| format!("{}=/crates", registry.path().display()));
    [library].into_iter().chain(crates).map(|pair| format!("--remap-path-prefix={pair}")).collect()
}

fn rustc(flag: &str) -> String {
    let output = Command::new("rustc").current_dir(root()).arg(flag).output().expect("rustc runs");
    String::from_utf8_lossy(&output.stdout).into()
}
