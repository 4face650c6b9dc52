//! `[source]`, and the plugins of `provider` and `[[transform]]`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use toml::{Table, Value};

use super::{Loader, stem};
use crate::TopicPartition;
use crate::config::values::{self, Names, Period, Size, Typed, or};
use crate::config::{
    Decode, Limits, OnDataLoss, OnNoMatch, PluginSpec, Properties, Source, TopicFilter, Topics, file, filter, pattern,
};
use crate::transform::{Setting, TopicPattern};

const DEFAULT_REFRESH: Duration = Duration::from_secs(10);
/// A 32-bit guest can address no more than this.
const MAX_GUEST_BYTES: u64 = 4 << 30;

const MAX_STAGES: usize = 32;

impl Loader<'_> {
    pub(super) fn source(&self, source: &file::Source, kafka: &Properties) -> anyhow::Result<Source> {
        let start = source.start.clone().map_or_else(|| kafka.start(), |start| Some(start.0.position));
        let end = source.end.clone().map(|end| end.0.position);
        if let Some(end) = &end {
            end.check_as_end(start.as_ref()).map_err(|why| self.document.error("source.end", why))?;
        }
        Ok(Source {
            topics: self.topics(source)?,
            refresh: or(source.refresh, Period(DEFAULT_REFRESH)).0,
            on_no_match: or(source.on_no_match, if end.is_some() { OnNoMatch::Latest } else { OnNoMatch::Error }),
            on_data_loss: or(source.on_data_loss, OnDataLoss::default()),
            start_time_text: source.start.as_ref().and_then(|start| start.0.time_text.clone()),
            end_time_text: source.end.as_ref().and_then(|end| end.0.time_text.clone()),
            decode: Decode::default(),
            start,
            end,
        })
    }

    fn topics(&self, source: &file::Source) -> anyhow::Result<Topics> {
        if source.exclude.is_some() && source.pattern.is_none() {
            return Err(self.document.error("source.exclude", "`exclude` works only beside `pattern`"));
        }
        match (&source.topics, &source.pattern, &source.provider, &source.assign) {
            (Some(Typed(names)), None, None, None) => self.names(names).map(Topics::Names),
            (None, Some(pattern), None, None) => self.pattern(pattern, source.exclude.as_deref()).map(Topics::Pattern),
            (None, None, Some(file::Transform { workers: Some(_), .. }), None) => {
                Err(self.document.error("source.provider.workers", "a provider has no workers"))
            }
            (None, None, Some(provider), None) => self.plugin("source.provider", provider).map(Topics::Provider),
            (None, None, None, Some(assign)) => self.assignment(assign).map(Topics::Assign),
            _ => Err(self.document.error("source", "give exactly one of `topics`, `pattern`, `provider` and `assign`")),
        }
    }

    fn names(&self, Names(names): &Names) -> anyhow::Result<Vec<String>> {
        let mut seen = BTreeSet::new();
        let mut topics = Vec::new();
        for (index, name) in names.iter().enumerate() {
            let hint = if name.contains(['*', '^', '|']) { "; a regular expression goes in `pattern`" } else { "" };
            let topic = filter::topic_name(name)
                .map_err(|why| self.document.error(&format!("source.topics[{index}]"), why + hint))?;
            if seen.insert(topic.clone()) {
                topics.push(topic);
            }
        }
        Ok(topics)
    }

    fn pattern(&self, include: &str, exclude: Option<&str>) -> anyhow::Result<TopicFilter> {
        let pattern = TopicPattern { include: include.trim().into(), exclude: exclude.map(|text| text.trim().into()) };
        if pattern.include.is_empty() {
            return Err(self.document.error("source.pattern", "the pattern is empty; `.*` matches every topic"));
        }
        TopicFilter::new(&pattern).map_err(|why| {
            let key = if pattern::compile(&pattern.include).is_ok() { "source.exclude" } else { "source.pattern" };
            self.document.error(key, why)
        })
    }

    fn assignment(&self, table: &Table) -> anyhow::Result<BTreeSet<TopicPartition>> {
        const EXAMPLE: &str = "list each topic's partitions, as in { orders = [0, 2] }";
        let mut partitions = BTreeSet::new();
        for (topic, numbers) in values::flatten(table) {
            let key = format!("source.assign.{topic}");
            let error = |why: String| self.document.error(&key, why);
            let topic: Arc<str> = filter::topic_name(&topic).map_err(error)?.into();
            let numbers = numbers.as_array().filter(|numbers| !numbers.is_empty());
            for number in numbers.ok_or_else(|| error(EXAMPLE.into()))?.iter() {
                let number = values::scalar(number).and_then(|text| values::whole_number(&text, 0..=i32::MAX as u32));
                partitions.insert(TopicPartition::new(topic.clone(), number.map_err(error)? as i32));
            }
        }
        if partitions.is_empty() {
            return Err(self.document.error("source.assign", EXAMPLE));
        }
        Ok(partitions)
    }

    pub(super) fn transforms(&self, transforms: &[file::Transform]) -> anyhow::Result<Vec<PluginSpec>> {
        if transforms.len() > MAX_STAGES {
            let message = format!("a pipeline has at most {MAX_STAGES} [[transform]] tables");
            return Err(self.document.error(&format!("transform[{MAX_STAGES}]"), message));
        }
        let mut stages: Vec<PluginSpec> = Vec::new();
        for (index, transform) in transforms.iter().enumerate() {
            let key = format!("transform[{index}]");
            let stage = self.plugin(&key, transform)?;
            if stages.iter().any(|earlier| earlier.name == stage.name) {
                let message = format!("two stages are called `{}`: give one another `name`", stage.name);
                return Err(self.document.error(&key, message));
            }
            stages.push(stage);
        }
        Ok(stages)
    }

    fn plugin(&self, key: &str, plugin: &file::Transform) -> anyhow::Result<PluginSpec> {
        let path_key = format!("{key}.plugin");
        let path = self.path(&path_key, self.required(&path_key, plugin.plugin.as_ref())?)?;
        let name = self.name(&format!("{key}.name"), &plugin.name.clone().unwrap_or_else(|| stem(&path)))?;
        let mut settings = Vec::new();
        for (name, value) in &plugin.settings {
            let setting = check_setting_name(name).and_then(|()| setting(value));
            settings.push((
                name.clone(),
                setting.map_err(|why| self.document.error(&format!("{key}.settings.{name}"), why))?,
            ));
        }
        let mut files = Vec::new();
        for (name, path) in &plugin.files {
            let key = format!("{key}.files.{name}");
            check_setting_name(name).map_err(|why| self.document.error(&key, why))?;
            if plugin.settings.contains_key(name) {
                return Err(self
                    .document
                    .error(&key, "a setting has the same name, and the plugin gets both in one list"));
            }
            files.push((name.clone(), self.path(&key, path)?));
        }
        Ok(PluginSpec { name, path, settings, files, limits: self.limits(key, &plugin.limits)? })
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

fn check_setting_name(name: &str) -> Result<(), String> {
    if name.starts_with("spout.") { Err("names that start with `spout.` are the host's".into()) } else { Ok(()) }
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
