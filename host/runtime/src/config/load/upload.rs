//! How large a pipeline may be when a server first takes it. One that is already stored is not held to this.

use std::collections::BTreeSet;

use crate::config::document::Document;
use crate::config::file::{self, File};
use crate::config::{Bundle, Pipeline, ReadUpload, TenantRules, TopicTemplate, shape, text, values};
use crate::invalid;

/// This counts the settings and files of all the plugins together.
const MAX_SETTINGS: usize = 50_000;
const MAX_TOPICS: usize = 10_000;
const MAX_ASSIGNED_PARTITIONS: usize = 100_000;
/// A plugin can declare no more streams than this.
const MAX_STREAMS: usize = 1024;
/// Each request under way has its own copy of the URL and the headers.
const MAX_REQUEST_HEAD_BYTES: usize = 64 << 10;
/// A topic is tried against a sink's template in every way that it splits, to see whether the pipeline would loop.
const MAX_TOPICS_TIMES_TEMPLATES: usize = 10_000;

impl Pipeline {
    /// Like [`parse_stored`](Self::parse_stored), and first refuses a text that would cost too much to load.
    #[doc(hidden)]
    pub fn parse_upload(text: &str, name: &str, rules: &TenantRules, read: ReadUpload<'_>) -> anyhow::Result<Self> {
        let checked = text::decode(text.as_bytes()).and_then(|text| shape::check(&text));
        checked.map_err(|why| invalid!("cannot read pipeline {name}: {why}"))?;
        Self::parse_within(text, name, rules, read, |document, file| {
            check_plugins(document, file)?;
            check_topics(document, file)?;
            file.sink.iter().enumerate().try_for_each(|(index, sink)| check_sink(document, index, sink))
        })
    }
}

fn check_plugins(document: &Document<'_>, file: &File) -> anyhow::Result<()> {
    let plugins = || file.transform.iter().chain(&file.source.provider);
    if plugins().map(|plugin| plugin.settings.len() + plugin.files.len()).sum::<usize>() > MAX_SETTINGS {
        let message = format!("a pipeline may have {MAX_SETTINGS} settings: give a long table in `files`");
        return Err(document.error("transform", message));
    }
    let paths: BTreeSet<_> = plugins().flat_map(|plugin| plugin.files.values().chain(&plugin.plugin)).collect();
    let checked = paths.iter().try_for_each(|path| Bundle::check_file(&path.to_string_lossy(), paths.len()));
    checked.map_err(|why| document.error("transform", why))
}

fn check_topics(document: &Document<'_>, file: &File) -> anyhow::Result<()> {
    let assigned = || file.source.assign.iter().flat_map(values::flatten);
    let topics = file.source.topics.as_ref().map_or(0, |names| names.0.0.len()) + assigned().count();
    let partitions: usize = assigned().filter_map(|(_, numbers)| numbers.as_array().map(Vec::len)).sum();
    let templates = file.sink.iter().filter_map(|sink| sink.topic.as_ref()?.parse::<TopicTemplate>().ok());
    let templates = templates.filter(|template| template.placeholders() > 1).count();
    let excess = if topics > MAX_TOPICS {
        format!("a pipeline may name {MAX_TOPICS} topics")
    } else if partitions > MAX_ASSIGNED_PARTITIONS {
        format!("a pipeline may name {MAX_ASSIGNED_PARTITIONS} partitions")
    } else if topics * templates > MAX_TOPICS_TIMES_TEMPLATES {
        format!("named topics times sinks with several placeholders may come to {MAX_TOPICS_TIMES_TEMPLATES}")
    } else {
        return Ok(());
    };
    Err(document.error("source", format!("{excess}: choose the topics with `pattern`")))
}

fn check_sink(document: &Document<'_>, index: usize, sink: &file::Sink) -> anyhow::Result<()> {
    let refuse = |name: &str, why: String| Err(document.error(&format!("sink[{index}].{name}"), why));
    if sink.streams.as_ref().is_some_and(|names| names.0.0.len() > MAX_STREAMS) {
        return refuse("streams", format!("a sink may name {MAX_STREAMS} streams, and takes all if it names none"));
    }
    let headers = sink.headers.iter().flatten().map(|(name, value)| name.len() + value.as_str().map_or(0, str::len));
    let others =
        [&sink.url, &sink.password, &sink.table].into_iter().flatten().chain(sink.key.iter().flat_map(|it| &it.0.0));
    if headers.chain(others.map(String::len)).sum::<usize>() > MAX_REQUEST_HEAD_BYTES {
        let most = MAX_REQUEST_HEAD_BYTES >> 10;
        return refuse(
            "url",
            format!("a sink's URL and headers, or its URL and names, may hold {most} KiB together: shorten them"),
        );
    }
    Ok(())
}
