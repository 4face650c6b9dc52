//! The flags that configure a plugin which no pipeline file names.

use std::path::Path;

use clap::Args;
use spouthost::invalid;
use spouthost::sandbox::PluginSpec;
use spouthost::transform::Setting;

#[derive(Args)]
pub(super) struct SettingArgs {
    /// One of the plugin's settings, as text; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE")]
    settings: Vec<String>,

    /// A file that the plugin gets as a setting; may be repeated
    #[arg(long = "file", value_name = "NAME=PATH")]
    files: Vec<String>,
}

impl SettingArgs {
    pub(super) fn is_empty(&self) -> bool {
        self.settings.is_empty() && self.files.is_empty()
    }

    /// The plugin at `path` with these settings. Of two with the same name, the later counts.
    pub(super) fn spec(&self, path: &Path) -> anyhow::Result<PluginSpec> {
        let mut spec = PluginSpec::new(path);
        spec.settings = pairs(&self.settings, "--set takes NAME=VALUE", |text| Setting::Text(text.into()))?;
        spec.files = pairs(&self.files, "--file takes NAME=PATH", |path| path.into())?;
        Ok(spec)
    }
}

fn pairs<T>(given: &[String], usage: &str, read: impl Fn(&str) -> T) -> anyhow::Result<Vec<(String, T)>> {
    let mut pairs: Vec<(String, T)> = Vec::new();
    for pair in given {
        let (name, value) = pair.split_once('=').ok_or_else(|| invalid!("{usage}"))?;
        pairs.retain(|(earlier, _)| earlier != name.trim());
        pairs.push((name.trim().into(), read(value)));
    }
    Ok(pairs)
}
