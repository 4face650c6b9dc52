//! `[[transform]]`, and the plugin of `provider`.

use std::path::Path;

use toml::{Table, Value};

use super::Loader;
use crate::config::file::{self, Jq, TextOr};
use crate::config::values::{self, Period, Size, or};
use crate::config::{Limits, Lookup, PluginSpec, lookup};
use crate::transform::Setting;

/// A 32-bit guest can address no more than this.
const MAX_GUEST_BYTES: u64 = 4 << 30;

const MAX_STAGES: usize = 32;

impl Loader<'_> {
    pub(super) fn transforms(&self, transforms: &[file::Transform]) -> anyhow::Result<Vec<PluginSpec>> {
        if transforms.len() > MAX_STAGES {
            let message = format!("a pipeline has at most {MAX_STAGES} [[transform]] tables");
            return Err(self.document.error(&format!("transform[{MAX_STAGES}]"), message));
        }
        let key = |index: usize| format!("transform[{index}]");
        let stages = transforms.iter().enumerate().map(|(index, transform)| self.stage(&key(index), transform));
        let mut stages = stages.collect::<anyhow::Result<Vec<_>>>()?;
        number_stages(transforms, &mut stages, "jq", |written| written.jq.is_some());
        number_stages(transforms, &mut stages, "lookup", |written| written.lookup.is_some());
        for (index, stage) in stages.iter().enumerate() {
            if stages[..index].iter().any(|earlier| earlier.name == stage.name) {
                let message = format!("two stages are called `{}`: give one another `name`", stage.name);
                return Err(self.document.error(&key(index), message));
            }
        }
        Ok(stages)
    }

    pub(super) fn provider(&self, provider: &file::Transform) -> anyhow::Result<PluginSpec> {
        if provider.workers.is_some() {
            return Err(self.document.error("source.provider.workers", "a provider has no workers"));
        }
        if provider.jq.is_some() {
            return Err(self.document.error("source.provider.jq", "jq cannot choose topics: name a `plugin`"));
        }
        self.required("source.provider.plugin", provider.plugin.as_ref())?;
        self.stage("source.provider", provider)
    }

    fn stage(&self, key: &str, stage: &file::Transform) -> anyhow::Result<PluginSpec> {
        let mut spec = match (&stage.plugin, &stage.jq, &stage.lookup) {
            (Some(path), None, None) => self.plugin(&format!("{key}.plugin"), path)?,
            (None, Some(jq), None) => self.jq(&format!("{key}.jq"), jq)?,
            (None, None, Some(lookup)) => self.lookup(&format!("{key}.lookup"), lookup)?,
            (_, _, Some(_)) => {
                let message = "a stage has only one of `plugin`, `jq` and `lookup`: start another [[transform]]";
                return Err(self.document.error(&format!("{key}.lookup"), message));
            }
            (Some(_), Some(_), None) => {
                let message = "a stage has `plugin` or `jq`, not both: start another [[transform]] for this one";
                return Err(self.document.error(&format!("{key}.jq"), message));
            }
            (None, None, None) => {
                let message = "`plugin` is missing; name one, or give a program in `jq`, or a `lookup`";
                return Err(self.document.error(&format!("{key}.plugin"), message));
            }
        };
        spec.name = self.name(&format!("{key}.name"), stage.name.as_ref().unwrap_or(&spec.name))?;
        for (name, value) in &stage.settings {
            let setting = check_setting_name(name, stage).and_then(|()| setting(value));
            let setting = setting.map_err(|why| self.document.error(&format!("{key}.settings.{name}"), why))?;
            spec.settings.push((name.clone(), setting));
        }
        for (name, path) in &stage.files {
            let key = format!("{key}.files.{name}");
            check_setting_name(name, stage).map_err(|why| self.document.error(&key, why))?;
            if stage.settings.contains_key(name) {
                let message = "a setting has the same name, and the plugin gets both in one list";
                return Err(self.document.error(&key, message));
            }
            spec.files.push((name.clone(), self.path(&key, path)?));
        }
        spec.limits = self.limits(key, &stage.limits)?;
        Ok(spec)
    }

    fn plugin(&self, key: &str, path: &Path) -> anyhow::Result<PluginSpec> {
        let spec = PluginSpec::named(path).map_err(|why| self.document.error(key, why))?;
        if spec.is_file() { self.path(key, path).map(PluginSpec::new) } else { Ok(spec) }
    }

    /// A program is kept as it is written, so that the places in its errors are right.
    fn jq(&self, key: &str, jq: &TextOr<Jq>) -> anyhow::Result<PluginSpec> {
        let (programs, is_raw) = match jq {
            TextOr::Text(program) => (vec![("value", Some(program))], false),
            TextOr::Table(Jq { value, key, route, headers, raw }) => {
                let programs = [("value", value), ("key", key), ("route", route), ("headers", headers)];
                (programs.map(|(part, program)| (part, program.as_ref())).into(), or(*raw, false))
            }
        };
        let mut spec = PluginSpec::new("builtin:jq");
        for (part, program) in programs {
            let Some(program) = program else { continue };
            if program.trim().is_empty() {
                return Err(self.document.error(&format!("{key}.{part}"), "the program is empty; `.` keeps its input"));
            }
            spec.settings.push((format!("jq.{part}"), Setting::Text(program.clone())));
        }
        if is_raw {
            spec.settings.push(("jq.raw".into(), Setting::Text("true".into())));
        }
        if spec.settings.is_empty() {
            return Err(self.document.error(key, "give a program for `value`, `key`, `route` or `headers`"));
        }
        Ok(spec)
    }

    fn lookup(&self, key: &str, table: &Table) -> anyhow::Result<PluginSpec> {
        let place = |name: &str| if name.is_empty() { key.to_owned() } else { format!("{key}.{name}") };
        // Each key is read alone first, so that an error has its line.
        for (name, value) in table {
            let alone = Table::from_iter([(name.clone(), value.clone())]).try_into::<file::Lookup>();
            alone.map_err(|error| self.document.error(&place(name), error.message()))?;
        }
        let keys: file::Lookup = table.clone().try_into()?;
        Lookup::from_keys(&keys, None).map_err(|(name, why)| self.document.error(&place(name), why))?;
        let mut spec = PluginSpec::new("builtin:lookup");
        for (name, value) in table.iter().filter(|(name, _)| *name != "ca") {
            let setting = setting(value).map_err(|why| self.document.error(&place(name), why))?;
            spec.settings.push((format!("{}{name}", lookup::PREFIX), setting));
        }
        if !self.document.secrets_in(key).is_empty() {
            spec.settings.push((lookup::HAS_SECRETS.into(), Setting::Boolean(true)));
        }
        if let Some(ca) = &keys.ca {
            spec.files.push((format!("{}ca", lookup::PREFIX), self.path(&place("ca"), ca)?));
        }
        Ok(spec)
    }

    pub(super) fn limits(&self, key: &str, given: &file::Limits) -> anyhow::Result<Limits> {
        let default = Limits::default();
        let size = |name: &str, given, default| match or(given, Size(default)).0 {
            bytes if bytes as u64 <= MAX_GUEST_BYTES => Ok(bytes),
            _ => Err(self.document.error(&format!("{key}.limits.{name}"), "a plugin can use at most 4GiB")),
        };
        Ok(Limits {
            memory: size("memory", given.memory, default.memory)?,
            output: size("output", given.output, default.output)?,
            time: or(given.time, Period(default.time)).0,
            configure: or(given.configure, Period(default.configure)).0,
        })
    }
}

/// Calls the stages of one kind that have no `name` `jq`, `jq-2` and so on, passing over the other stages' names.
fn number_stages(
    transforms: &[file::Transform],
    stages: &mut [PluginSpec],
    kind: &str,
    is_of_kind: fn(&file::Transform) -> bool,
) {
    let (unnamed, named): (Vec<_>, Vec<_>) =
        stages.iter_mut().zip(transforms).partition(|(_, written)| is_of_kind(written) && written.name.is_none());
    let names = (1..=MAX_STAGES).map(|number| if number == 1 { kind.into() } else { format!("{kind}-{number}") });
    let free = names.filter(|name| named.iter().all(|(stage, _)| stage.name != *name));
    for ((stage, _), name) in unnamed.into_iter().zip(free) {
        stage.name = name;
    }
}

fn check_setting_name(name: &str, stage: &file::Transform) -> Result<(), String> {
    if name.starts_with("spout.") {
        Err("names that start with `spout.` are the host's".into())
    } else if name.starts_with("jq.") && stage.jq.is_some() {
        Err("names that start with `jq.` hold the stage's programs, which go in its `jq` table".into())
    } else if name.starts_with(lookup::PREFIX) && stage.lookup.is_some() {
        Err("names that start with `lookup.` hold the stage's keys, which go in its `lookup` table".into())
    } else {
        Ok(())
    }
}

fn setting(value: &Value) -> Result<Setting, String> {
    Ok(match value {
        Value::String(text) => Setting::Text(text.clone()),
        Value::Integer(number) => Setting::Integer(*number),
        Value::Float(number) => Setting::Float(*number),
        Value::Boolean(flag) => Setting::Boolean(*flag),
        Value::Datetime(time) => Setting::Text(time.to_string()),
        Value::Array(_) | Value::Table(_) => Setting::Json(values::json(value)?.to_string()),
    })
}
