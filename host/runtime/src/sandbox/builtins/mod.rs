//! The plugins that are in the binary. They run in the sandbox, like any other.
//!
//! Their files are checked in, so that building Spout needs no WebAssembly target. `tests/run builtins` builds them
//! from `plugins/`, and `sources.toml` says from which sources.

use std::sync::LazyLock;

use sha2::{Digest, Sha256};

use super::{Plugin, PluginSpec};
use crate::config::BUILTINS;
use crate::invalid;
use crate::transform::Setting;

static JQ: &[u8] = include_bytes!("jq.wasm");

static LOOKUP: &[u8] = include_bytes!("lookup.wasm");

static LOOKUP_SHA256: LazyLock<String> = LazyLock::new(|| format!("{:x}", Sha256::digest(LOOKUP)));
static JQ_SHA256: LazyLock<String> = LazyLock::new(|| format!("{:x}", Sha256::digest(JQ)));

/// The `.wasm` file of the plugin `builtin:NAME`.
#[doc(hidden)]
pub fn builtin_wasm(name: &str) -> anyhow::Result<&'static [u8]> {
    Ok(match name {
        "debezium" => include_bytes!("debezium.wasm"),
        "dedupe" => include_bytes!("dedupe.wasm"),
        "filter" => include_bytes!("filter.wasm"),
        "jq" => JQ,
        "lookup" => LOOKUP,
        "passthrough" => include_bytes!("passthrough.wasm"),
        "redact" => include_bytes!("redact.wasm"),
        "route" => include_bytes!("route.wasm"),
        "split" => include_bytes!("split.wasm"),
        _ => return Err(invalid!("no plugin called {name:?} is built in. There are {}", BUILTINS.join(", "))),
    })
}

impl Plugin {
    /// What names this plugin's version when it runs as `spec`: the SHA-256 of its file, in hexadecimal.
    ///
    /// All jq stages share one file, so their SHA-256 also covers their programs, and a lookup's covers its topic and
    /// fields. It covers no other setting, as those may be secrets.
    #[doc(hidden)]
    pub fn version(&self, spec: &PluginSpec) -> String {
        let mut programs: Vec<_> = spec.settings.iter().filter_map(public_text).collect();
        if programs.is_empty() || self.sha256() != *JQ_SHA256 && !self.is_lookup() {
            return self.sha256().to_owned();
        }
        programs.sort_unstable();
        let mut hash = Sha256::new_with_prefix(self.sha256());
        for (name, program) in programs {
            hash.update(format!("\n{name} {} {program}", program.len()));
        }
        format!("{:x}", hash.finalize())
    }

    pub(super) fn is_lookup(&self) -> bool {
        self.sha256() == *LOOKUP_SHA256
    }
}

fn public_text((name, setting): &(String, Setting)) -> Option<(&str, &str)> {
    let is_of_lookup = matches!(name.strip_prefix("lookup."), Some("topic" | "by" | "into" | "missing"));
    match setting {
        Setting::Text(text) if name.starts_with("jq.") || is_of_lookup => Some((name, text)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_that_a_pipeline_may_give_has_a_file_of_its_own() {
        let files: std::collections::HashSet<_> = BUILTINS.iter().map(|name| builtin_wasm(name).unwrap()).collect();
        assert_eq!(files.len(), BUILTINS.len());
        assert!(builtin_wasm("demo").unwrap_err().to_string().contains("debezium, dedupe"));
    }
}
