//! The flags that make a chain of stages with no pipeline file. Their order counts.

use std::path::Path;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use spouthost::sandbox::PluginSpec;
use spouthost::transform::Setting;
use spouthost::{Invalid, invalid};

/// The flags, in the order in which they were given.
pub(crate) struct StageArgs(Vec<(Flag, String)>);

#[derive(Clone, Copy)]
enum Flag {
    Plugin,
    Jq,
    Set,
    File,
}

impl StageArgs {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The stages, which follow the plugin `first` if there is one.
    ///
    /// A setting is for the stage before it, and one that comes before any stage is for the first.
    pub(crate) fn specs(&self, first: Option<&Path>) -> anyhow::Result<Vec<PluginSpec>> {
        let mut specs: Vec<_> = first.map(plugin).into_iter().collect::<Result<_, _>>()?;
        let mut settings = Vec::new();
        for (flag, text) in &self.0 {
            match flag {
                Flag::Plugin => add_stage(&mut specs, plugin(text.trim().as_ref())?),
                Flag::Jq => add_stage(&mut specs, PluginSpec::jq(text)),
                Flag::Set | Flag::File => settings.push((specs.len().saturating_sub(1), flag, text)),
            }
        }
        for (place, flag, pair) in settings {
            let spec = specs.get_mut(place).ok_or_else(|| invalid!("--{} needs --plugin or --jq", flag.name()))?;
            if matches!(flag, Flag::File) { add_file(spec, pair)? } else { add_setting(spec, pair)? }
        }
        Ok(specs)
    }
}

/// The plugin in a file, `builtin:NAME` or `oci://HOST/NAME:TAG`, with no settings.
pub(crate) fn plugin(path: &Path) -> anyhow::Result<PluginSpec> {
    Ok(PluginSpec::named(path).map_err(Invalid)?)
}

/// Of two settings with the same name, the later counts.
pub(crate) fn add_setting(spec: &mut PluginSpec, pair: &str) -> anyhow::Result<()> {
    let (name, text) = pair.split_once('=').ok_or_else(|| invalid!("--set takes NAME=VALUE"))?;
    spec.settings.retain(|(earlier, _)| earlier != name.trim());
    spec.settings.push((name.trim().into(), Setting::Text(text.into())));
    Ok(())
}

/// Of two files with the same name, the later counts.
pub(crate) fn add_file(spec: &mut PluginSpec, pair: &str) -> anyhow::Result<()> {
    let (name, path) = pair.split_once('=').ok_or_else(|| invalid!("--file takes NAME=PATH"))?;
    spec.files.retain(|(earlier, _)| earlier != name.trim());
    spec.files.push((name.trim().into(), path.into()));
    Ok(())
}

/// Stages that would share a name are numbered: `jq`, `jq-2` and so on.
fn add_stage(specs: &mut Vec<PluginSpec>, mut spec: PluginSpec) {
    let name = spec.name.clone();
    let mut number = 1;
    while specs.iter().any(|earlier| earlier.name == spec.name) {
        number += 1;
        spec.name = format!("{name}-{number}");
    }
    specs.push(spec);
}

impl Flag {
    const ALL: [Self; 4] = [Self::Plugin, Self::Jq, Self::Set, Self::File];

    fn name(self) -> &'static str {
        match self {
            Self::Plugin => "plugin",
            Self::Jq => "jq",
            Self::Set => "set",
            Self::File => "file",
        }
    }

    fn arg(self) -> Arg {
        let (value, help) = match self {
            Self::Plugin => (
                "X.wasm",
                "A stage: a plugin's file, builtin:NAME or oci://HOST/NAME:TAG. Stages run in the order given",
            ),
            Self::Jq => ("PROGRAM", "A stage that runs this jq program on each value"),
            Self::Set => ("NAME=VALUE", "A setting, as text, for the stage before it"),
            Self::File => ("NAME=PATH", "A file that the stage before it gets as a setting"),
        };
        let arg = Arg::new(self.name()).long(self.name()).value_name(value).help(help).action(ArgAction::Append);
        arg.allow_hyphen_values(matches!(self, Self::Jq)).help_heading("Stages, without a pipeline file")
    }
}

// The derived implementations would lose the order among different flags.
impl Args for StageArgs {
    fn augment_args(command: Command) -> Command {
        command.args(Flag::ALL.map(Flag::arg))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for StageArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for flag in Flag::ALL {
            let places = matches.indices_of(flag.name()).into_iter().flatten();
            let texts = matches.get_many::<String>(flag.name()).into_iter().flatten();
            given.extend(places.zip(texts).map(|(place, text)| (place, (flag, text.clone()))));
        }
        given.sort_by_key(|(place, _)| *place);
        Ok(Self(given.into_iter().map(|(_, flag)| flag).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
