//! `[source]`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use toml::Table;

use super::Loader;
use crate::TopicPartition;
use crate::config::values::{self, Names, Period, Typed, or};
use crate::config::{OnDataLoss, OnNoMatch, Properties, Source, TopicFilter, Topics, file, filter, pattern};
use crate::transform::TopicPattern;

const DEFAULT_REFRESH: Duration = Duration::from_secs(10);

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
            decode: or(source.decode, kafka.decode()),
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
            (None, None, Some(provider), None) => self.provider(provider).map(Topics::Provider),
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
}
