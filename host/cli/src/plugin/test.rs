//! `spout plugin test`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Args;
use serde_json::json;
use spouthost::batch::{Record, Tuple};
use spouthost::config::TopicFilter;
use spouthost::invalid;
use spouthost::sandbox::WasmProvider;
use spouthost::sink::SinkTrial;
use spouthost::transform::{PatternProvider, TransformError, Transformer, Trial};

use super::answers::AnswerArgs;
use super::expected::Expected;
use super::input;
use super::samples::{self, Format, Sample};
use super::subject::{Stages, Subject, SubjectArgs};
use crate::output::print;

/// Run sample records through plugins or jq programs, with no broker
///
/// Tuples and errors go to stdout, a line of JSON each, and each record's time to stderr. State starts empty, and is
/// not kept. A topic provider takes the names of topics, one a line.
#[derive(Args)]
#[command(after_help = "Examples:\n  \
    spout plugin test builtin:redact --set fields=email --input samples.jsonl --expect expected.jsonl\n  \
    spout plugin test --jq 'del(.card)' --input samples.jsonl\n  \
    spout dead-letters list orders.toml --json | spout plugin test orders.toml")]
pub(super) struct TestCommand {
    /// The file of samples; - is standard input
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    input: PathBuf,

    /// What a line of the input is
    #[arg(long, default_value = "auto", ignore_case = true)]
    format: Format,

    /// Compare the output with this file: show a diff and exit 1 if they differ
    #[arg(short, long, value_name = "FILE")]
    expect: Option<PathBuf>,

    /// The topic of the samples that name none
    #[arg(short, long, default_value = "test")]
    topic: String,

    /// The attempt number that the plugin is given
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    attempt: u32,

    #[command(flatten)]
    answers: AnswerArgs,

    #[command(flatten)]
    subject: SubjectArgs,
}

#[derive(Default)]
struct TestTotals {
    records: usize,
    tuples: usize,
    filtered: usize,
    refused: usize,
    time: Duration,
}

impl TestCommand {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let expected = self.expect.as_deref().map(Expected::read).transpose()?;
        let subject = self.subject.load()?;
        let text = input::read(&self.input)?;
        let mut kept = Vec::new();
        let mut output = |line: String| match expected {
            Some(_) => {
                kept.push(line);
                Ok(())
            }
            None => print(line),
        };
        match subject {
            Subject::Stages(stages) => self.transform(&stages, &text, output)?,
            Subject::Provider(provider) => output(provide(*provider, &text)?)?,
        }
        expected.map_or(Ok(()), |expected| expected.check(&kept))
    }

    fn transform(
        &self,
        Stages { decoder, chain, are_several, lookups, sinks }: &Stages,
        text: &str,
        mut output: impl FnMut(String) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let samples = samples::parse(text, self.format, &self.topic);
        let samples = samples.map_err(|why| invalid!("{}, {why}", input::label(&self.input)))?;
        // This starts the instances, which would otherwise count as the first record's time.
        let mut chain = chain.fresh()?;
        let mut trial = Trial::new(self.answers.read(lookups)?);
        let mut sinks = SinkTrial::new(sinks)?;
        let mut totals = TestTotals::default();
        for Sample { line, mut record } in samples {
            if let Some(error) = decoder.decode(&mut record)? {
                output(error_line(record.get(0), &error, Some("decode")))?;
                totals.records += 1;
                totals.refused += 1;
                eprintln!("line {line}: {}", kind(&error));
                continue;
            }
            let records = Arc::new(record);
            let started = Instant::now();
            let transformed = trial.transform(&mut *chain, &records, self.attempt)?;
            let time = started.elapsed();
            transformed.tuples.iter().try_for_each(|tuple| output(tuple_line(&tuple)))?;
            let refusal = match transformed.refusal {
                Some(refusal) => Some((are_several.then(|| refusal.stage.name.to_string()), refusal.error)),
                None => {
                    sinks.refusal(&transformed.tuples).map(|(sink, why)| (Some(sink), TransformError::Invalid(why)))
                }
            };
            if let Some((stage, error)) = &refusal {
                output(error_line(records.get(0), error, stage.as_deref()))?;
            }
            let outcome = totals.add(transformed.tuples.len(), refusal.as_ref().map(|(_, error)| error), time);
            eprintln!("line {line}: {outcome}");
        }
        let TestTotals { records, tuples, filtered, refused, time } = totals;
        eprintln!("records: {records}, tuples: {tuples}, filtered: {filtered}, errors: {refused}, time: {time:.1?}");
        Ok(())
    }
}

impl TestTotals {
    /// Counts one record, and says what became of it.
    fn add(&mut self, tuples: usize, error: Option<&TransformError>, time: Duration) -> String {
        self.records += 1;
        self.tuples += tuples;
        self.filtered += usize::from(error.is_none() && tuples == 0);
        self.refused += usize::from(error.is_some());
        self.time += time;
        match (error, tuples) {
            (Some(error), _) => format!("{} in {time:.1?}", kind(error)),
            (None, 0) => format!("filtered in {time:.1?}"),
            (None, 1) => format!("1 tuple in {time:.1?}"),
            (None, count) => format!("{count} tuples in {time:.1?}"),
        }
    }
}

/// The provider's pattern, and the topics in `text` that it chooses.
fn provide(mut provider: WasmProvider, text: &str) -> anyhow::Result<String> {
    let mut topics: Vec<String> = input::lines(text).iter().map(|entry| entry.text.trim().into()).collect();
    let pattern = provider.pattern(&topics)?;
    let filter = TopicFilter::new(&pattern)?;
    topics.retain(|topic| filter.matches(topic));
    Ok(json!({ "include": pattern.include, "exclude": pattern.exclude, "topics": topics }).to_string())
}

/// The tuple as the stdout sink prints it, with the attributes that only a Kafka sink would show.
fn tuple_line(tuple: &Tuple<'_>) -> String {
    let attributes = [("route", json!(tuple.route())), ("to_partition", json!(tuple.partition()))];
    let mut line = tuple.to_json();
    for (name, value) in attributes.iter().filter(|(_, value)| !value.is_null()) {
        line.insert_str(line.len() - 1, &format!(",\"{name}\":{value}"));
    }
    line
}

fn error_line(
    Record { topic, partition, offset, .. }: Record<'_>,
    error: &TransformError,
    stage: Option<&str>,
) -> String {
    let (error, message) = (kind(error), error.message());
    let mut line =
        json!({ "error": error, "topic": topic, "partition": partition, "offset": offset, "message": message });
    if let Some(stage) = stage {
        line["stage"] = stage.into();
    }
    line.to_string()
}

fn kind(error: &TransformError) -> &'static str {
    match error {
        TransformError::Invalid(_) => "invalid",
        TransformError::Retry(_) => "retry",
        TransformError::Hold(_) => "hold",
    }
}
