//! Everything that an instance is made from.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Context;
use bytesize::ByteSize;

use super::bindings::types::FieldValueParam;
use super::console::PluginLog;
use super::meter::Meter;
use super::plugin::read_file;
use super::store::LimitedStore;
use super::{Limits, Plugin, PluginSpec};
use crate::config::Lookup;
use crate::invalid;
use crate::model::http;
use crate::transform::Setting;
use crate::transform::context::LookupStage;

/// A plugin with its settings and limits. Files are read once, so that every instance is configured alike.
pub(super) struct InstanceConfig {
    pub(super) plugin: Plugin,
    settings: Arc<[(String, Setting)]>,
    /// What it looks in, if it is the lookup stage, and how many requests it may make at once.
    pub(super) lookup: Option<(Arc<LookupStage>, usize)>,
    pub(super) limits: Limits,
    pub(super) log: Arc<PluginLog>,
    pub(super) meter: Arc<Meter>,
}

impl InstanceConfig {
    pub(super) fn new(plugin: &Plugin, spec: &PluginSpec, meter: &Arc<Meter>) -> anyhow::Result<Self> {
        let mut settings = spec.settings.clone();
        let mut total = 0;
        for (name, path) in &spec.files {
            let bytes = read_file(path, spec.limits.memory).with_context(|| format!("file {name:?}"))?;
            total += bytes.len();
            if total > spec.limits.memory {
                let limit = ByteSize(spec.limits.memory as u64);
                return Err(invalid!("its files together are over the limit of {limit} (`limits.memory`)"));
            }
            settings.push((name.clone(), Setting::Bytes(bytes)));
        }
        let withheld = Lookup::withhold_secrets(&mut settings);
        let mut names = HashSet::new();
        for (name, _) in settings.iter().chain(&withheld) {
            if name.starts_with("spout.") {
                return Err(invalid!(
                    "the setting {name:?} needs another name: those that start with `spout.` are the host's"
                ));
            }
            if !names.insert(name) {
                return Err(invalid!("{name:?} is given twice among its settings and files"));
            }
        }
        let log = Arc::new(PluginLog::new(&spec.name));
        let settings: Arc<[_]> = settings.into();
        let lookup = plugin.is_lookup().then(|| {
            let settings =
                if withheld.is_empty() { settings.clone() } else { [&settings[..], &withheld].concat().into() };
            let concurrency = check_lookup(&settings, meter)?;
            anyhow::Ok((Arc::new(LookupStage { name: spec.name.clone(), settings }), concurrency))
        });
        Ok(Self {
            plugin: plugin.clone(),
            lookup: lookup.transpose()?,
            settings,
            limits: spec.limits,
            log,
            meter: Arc::clone(meter),
        })
    }

    /// The same configuration, with another log and meter.
    pub(super) fn apart(&self, name: &str, meter: &Arc<Meter>) -> Self {
        let log = Arc::new(PluginLog::new(name));
        Self {
            plugin: self.plugin.clone(),
            settings: Arc::clone(&self.settings),
            lookup: self.lookup.clone(),
            limits: self.limits,
            log,
            meter: Arc::clone(meter),
        }
    }

    pub(super) fn settings(&self) -> Vec<(&str, FieldValueParam<'_>)> {
        let settings = self.settings.iter().map(|(name, setting)| {
            let value = match setting {
                Setting::Null => FieldValueParam::Null,
                Setting::Boolean(boolean) => FieldValueParam::Boolean(*boolean),
                Setting::Integer(integer) => FieldValueParam::Integer(*integer),
                Setting::Float(float) => FieldValueParam::Float(*float),
                Setting::Text(text) => FieldValueParam::Text(text),
                Setting::Bytes(bytes) => FieldValueParam::Bytes(bytes),
                Setting::Json(json) => FieldValueParam::Json(json),
            };
            (name.as_str(), value)
        });
        settings.collect()
    }

    pub(super) fn new_store(&self) -> LimitedStore {
        LimitedStore::new(self.plugin.engine, self.limits, &self.log, &self.meter)
    }
}

/// Returns how many requests the lookup may make at once. A swap's settings are checked only here.
fn check_lookup(settings: &[(String, Setting)], meter: &Meter) -> anyhow::Result<usize> {
    let lookup = Lookup::of(settings).map_err(|(_, why)| invalid!("{why}"))?;
    let lookup = lookup.ok_or_else(|| invalid!("it takes its keys from a `lookup` table under [[transform]]"))?;
    meter.tenant().map(|tenant| tenant.admit_lookup(&lookup)).transpose()?;
    let Lookup::Http(service) = lookup else { return Ok(1) };
    if service.ca.as_ref().is_some_and(|pem| http::authorities(pem).is_none()) {
        return Err(invalid!("its `ca` does not hold certificates in PEM format"));
    }
    Ok(service.concurrency)
}
