use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::batch::{Header, Value};
use crate::transform::transform_each;

type Step = fn(Record<'_>, &mut Emitter<'_>) -> Result<(), TransformError>;

/// A stage that answers for at most `most` records a call, and panics at one that it has seen.
#[derive(Clone)]
struct Probe {
    name: &'static str,
    step: Step,
    most: usize,
    streams: Arc<[Stream]>,
    seen: HashSet<(i32, i64, Option<Vec<u8>>)>,
    calls: Arc<AtomicUsize>,
    copies: Arc<AtomicUsize>,
}

impl Transformer for Probe {
    fn transform(&mut self, record: Record<'_>, out: &mut Emitter<'_>) -> Result<(), TransformError> {
        let is_new = self.seen.insert((record.partition, record.offset, record.value.map(<[u8]>::to_vec)));
        assert!(is_new, "{} saw {record:?} twice", self.name);
        (self.step)(record, out)
    }

    fn fresh(&self) -> anyhow::Result<Box<dyn Transformer>> {
        self.copies.fetch_add(1, Ordering::Relaxed);
        Ok(Box::new(Self { seen: HashSet::new(), ..self.clone() }))
    }

    fn streams(&self) -> Arc<[Stream]> {
        Arc::clone(&self.streams)
    }

    fn stage(&self) -> Arc<Stage> {
        Arc::new(Stage::new(self.name, None))
    }

    fn transform_batch(
        &mut self,
        all: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
    ) -> anyhow::Result<Transformed> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        let end = range.end.min(range.start + self.most);
        Ok(transform_each(self, all, range.start..end, attempt))
    }
}

fn probe(name: &'static str, step: Step) -> Probe {
    let streams = declare(&[("default", &["key", "value"]), ("side", &["value"])]);
    Probe { name, step, most: 1000, streams, seen: HashSet::new(), calls: Arc::default(), copies: Arc::default() }
}

fn declare(streams: &[(&str, &[&str])]) -> Arc<[Stream]> {
    streams.iter().map(|(name, fields)| Stream::new(*name, fields.iter().copied()).unwrap()).collect()
}

fn chain(stages: &[&Probe]) -> anyhow::Result<Chain> {
    Chain::new(stages.iter().map(|&stage| Box::new(stage.clone()) as _).collect())
}

fn records(partition: i32, values: &[impl AsRef<str>]) -> Arc<Records> {
    let mut records = Records::with_capacity(TopicPartition::new("orders", partition), 0, 0);
    for (offset, value) in (0..).zip(values) {
        records.push(offset * 2, Some(7), None, Some(value.as_ref().as_bytes()), []);
    }
    Arc::new(records)
}

fn text(bytes: Option<&[u8]>) -> &str {
    str::from_utf8(bytes.unwrap()).unwrap()
}

/// Makes a record of each word. One that starts with `#` leaves by the side.
fn split(record: Record<'_>, out: &mut Emitter<'_>) -> Result<(), TransformError> {
    for word in text(record.value).split_whitespace() {
        match word {
            "unsplittable" => return Err(TransformError::Invalid("no".into())),
            _ if word.starts_with('#') => out.emit("side", [Value::Text(word)]),
            _ => out.emit("default", [Value::Null, Value::Text(word)]),
        };
    }
    Ok(())
}

fn shout(record: Record<'_>, out: &mut Emitter<'_>) -> Result<(), TransformError> {
    match text(record.value) {
        "bad" => return Err(TransformError::Invalid("no".into())),
        word if word.starts_with("flaky") && record.attempt == 1 => return Err(TransformError::Retry("later".into())),
        word => out.emit("default", [Value::Null, Value::Text(&word.to_uppercase())]),
    };
    Ok(())
}

/// One call's outcome for each record that it answered: its tuples' values, or the stage that refused it.
fn call(chain: &mut Chain, records: &Arc<Records>, range: Range<usize>, attempt: u32) -> Vec<String> {
    let Transformed { tuples, done, refusal } = chain.transform_batch(records, range.clone(), attempt).unwrap();
    let mut words = vec![Vec::new(); done];
    for (index, tuple) in tuples.iter().enumerate() {
        let Some(Value::Text(word)) = tuple.value() else { panic!("{tuple:?}") };
        words[tuples.source(index) - range.start].push(word);
    }
    let refused = refusal.map(|refusal| format!("!{}", refusal.stage.name));
    let outcomes: Vec<_> = words.iter().map(|words| words.join(" ")).chain(refused).collect();
    assert!((1..=range.len()).contains(&outcomes.len()));
    outcomes
}

#[test]
fn any_prefixes_and_refusals_give_the_same_outcomes_with_no_fresh_instance() {
    let values = ["a #b c", "", "d bad e", "f", "g unsplittable", "#h", "bad", "i j k l m"].repeat(9);
    let expected = ["A #b C", "", "!shout", "F", "!split", "#h", "!shout", "I J K L M"].repeat(9);
    for (first, second, asked) in [(1000, 1000, 72), (1, 1000, 72), (1000, 1, 72), (5, 2, 72), (1000, 3, 4)] {
        let splitter = Probe { most: first, ..probe("split", split) };
        let shouter = Probe { most: second, ..probe("shout", shout) };
        let mut chain = chain(&[&splitter, &shouter, &probe("again", split)]).unwrap();
        let mut partitions = [0, 1].map(|partition| (records(partition, &values), Vec::new()));
        while partitions.iter().any(|(_, outcomes)| outcomes.len() < values.len()) {
            for (records, outcomes) in partitions.iter_mut().filter(|(_, outcomes)| outcomes.len() < values.len()) {
                outcomes.extend(call(&mut chain, records, outcomes.len()..values.len().min(outcomes.len() + asked), 1));
            }
        }
        assert!(partitions.iter().all(|(_, outcomes)| *outcomes == expected), "{partitions:?}");
        assert_eq!((splitter.copies.load(Ordering::Relaxed), chain.lookahead_bytes), (0, 0));
    }
}

#[test]
fn stages_are_called_in_batches() {
    let (splitter, shouter, records) = (probe("split", split), probe("shout", shout), records(0, &["a b"; 2000]));
    let (mut chain, mut done) = (chain(&[&splitter, &shouter]).unwrap(), 0);
    while done < records.len() {
        done += call(&mut chain, &records, done..records.len(), 1).len();
    }
    assert!(shouter.calls.load(Ordering::Relaxed) < 500);
}

#[test]
fn a_retry_gets_fresh_instances_and_every_piece_is_told_the_attempt() {
    let mut chain = chain(&[&probe("split", split), &probe("shout", shout)]).unwrap();
    let records = records(0, &["a flaky1 flaky2", "flaky3"]);
    assert_eq!(call(&mut chain, &records, 0..2, 1), ["!shout"]);
    assert_eq!(call(&mut chain, &records, 0..1, 2), ["A FLAKY1 FLAKY2"]);
    assert_eq!(call(&mut chain, &records, 1..2, 1), ["!shout"]);
}

#[test]
fn headers_and_attributes_pass_on_until_a_stage_sets_its_own() {
    let first = probe("first", |_, out| {
        let mut emitted = out.emit("default", [Value::Integer(5), Value::Json("{}")]);
        emitted.headers([Header { name: b"h", value: None }]).route("eu").partition(1).timestamp(9);
        Ok(())
    });
    let second = probe("second", |record, out| {
        assert_eq!((text(record.key), text(record.value), record.timestamp), ("5", "{}", Some(9)));
        out.emit("default", [Value::Null, Value::Null]);
        out.emit("side", [Value::Null]).headers([]).route("us");
        Ok(())
    });
    let tuples = chain(&[&first, &second]).unwrap().transform_batch(&records(0, &[""]), 0..1, 1).unwrap().tuples;
    let found = tuples.iter().map(|it| (it.headers().len(), it.route(), it.partition(), it.timestamp(), it.ordinal()));
    assert_eq!(found.collect::<Vec<_>>(), [(1, Some("eu"), Some(1), Some(9), 0), (0, Some("us"), Some(1), Some(9), 1)]);
}

#[test]
fn what_one_record_becomes_is_bounded_even_if_none_of_it_comes_out() {
    let multiply: Step = |record, out| {
        for number in 0..100 {
            out.emit("default", [Value::Null, Value::Text(&format!("{}-{number}", text(record.value)))]);
        }
        Ok(())
    };
    let (first, second, discard) = (probe("first", multiply), probe("second", multiply), probe("none", |_, _| Ok(())));
    for stages in [&[&first, &second][..], &[&first, &second, &discard]] {
        let mut chain = chain(stages).unwrap().output_limit(10_000);
        assert_eq!(call(&mut chain, &records(0, &["a"]), 0..1, 1), ["!second"]);
    }
}

#[test]
fn streams_are_joined_or_refused_by_name() {
    let usual = probe("usual", split);
    let wide = Probe { streams: declare(&[("default", &["key", "value", "more"])]), ..probe("wide", split) };
    let other = Probe { streams: declare(&[("side", &["text"])]), ..probe("other", split) };
    let joined = chain(&[&usual, &usual, &wide]).unwrap().streams();
    assert_eq!(joined, declare(&[("side", &["value"]), ("default", &["key", "value", "more"])]));
    let error = |stages| chain(stages).err().unwrap().to_string();
    let (wide_first, clash) = ([&wide, &usual], [&usual, &other]);
    assert!(error(&wide_first).starts_with("stage `wide` has no stream `default` with just"));
    assert!(error(&clash).starts_with("stages `usual` and `other` declare stream `side`"));
}
