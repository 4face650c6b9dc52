//! The example plugins and the test guests, built from their sources.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::root;

/// The `.wasm` file of the package in `plugins/NAME` or `tests/guests/NAME`. The first call builds them all.
///
/// Each guest's header comment says what it can be told to do.
pub fn plugin(name: &str) -> PathBuf {
    static BUILT: LazyLock<HashMap<String, PathBuf>> = LazyLock::new(build);
    BUILT.get(&name.replace('-', "_")).unwrap_or_else(|| panic!("there is no plugin called {name}")).clone()
}

fn build() -> HashMap<String, PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).args(["build", "--target", "wasm32-wasip2", "--profile", "plugin"]);
    cargo.args(["--locked", "--message-format", "json-render-diagnostics"]);
    for folder in ["plugins", "tests/guests"] {
        for entry in root().join(folder).read_dir().expect("the sources are there").flatten() {
            if entry.file_name() != "sdk" && entry.path().join("Cargo.toml").exists() {
                cargo.arg("--package").arg(entry.file_name());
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
