//! A program on the first release of the `spouthost` library. It must compile and pass as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;
use spouthost::batch::{Emitter, Header, Record, Records, Stream, Tuple, Value};
use spouthost::config::{
    self, Bundle, Flags, Host, HttpBody, OnDataLoss, OnNoMatch, Origin, Overrides, PartitionTable, Partitioning,
    Pipeline, Position, Properties, SinkKind, StatusAction, Token, TopicFilter, TopicTemplate, Topics, Variables,
};
use spouthost::dead_letter::{self, DeadLetter, PassedOver, Redrive};
use spouthost::inspection::{self, Inspection};
use spouthost::kafka::{
    self, Consumer, GroupOffsets, InProcessBroker, NoSuchTopic, OffsetReader, OutsideCommit, Patience, TopicList,
};
use spouthost::multilang::{Remote, ShellSpout};
use spouthost::sandbox::{Compiler, Limits, Plugin, PluginSpec, StageUsage, WasmProvider, WasmTransformer};
use spouthost::swap::{Cost, Difference, Kind, Reason, Rehearsal, Swap, Swapped, Tap, Version, Versions};
use spouthost::tenant::{Rules, Tenant, Usage};
use spouthost::transform::{
    Chain, DefaultTransformer, Deserializer, PatternProvider, Refusal, Setting, Stage, TopicPattern, TransformError,
    Transformed, Transformer,
};
use spouthost::{
    Backoff, Bound, CommitMode, Commits, ConsumerFactory, Control, Counts, DefaultConsumerFactory, EmittedTuple,
    GiveUp, Guarantee, Invalid, Next, NoRemedy, Offsets, Order, PartitionStatus, Progress, Rebalance, Remedy, Retry,
    RetryMode, Runner, Running, Settings, Spout, SpoutBuilder, Status, Summary, TopicPartition, TupleId,
};

const PATIENCE: Duration = Duration::from_secs(90);

/// `topic` has one partition with three JSON records. `redact` is that plugin's file.
pub(crate) fn run(brokers: &str, topic: &str, redact: &Path) -> Result<()> {
    let properties = Properties::from_pairs([("bootstrap.servers", brokers)])?;
    let partition = TopicPartition { topic: topic.into(), partition: 0 };
    transform_in_memory(&partition, redact)?;
    look_up_offsets(&properties, &partition)?;
    take_tuples(&properties, &partition)?;
    run_a_pipeline(&properties, topic, redact)
}

fn redacting(path: &Path, field: &str) -> PluginSpec {
    let (time, configure) = (Duration::from_secs(5), Duration::from_secs(20));
    PluginSpec {
        name: "redact".into(),
        path: path.into(),
        settings: vec![("fields".into(), Setting::Text(field.into()))],
        files: Vec::new(),
        limits: Limits { memory: 64 << 20, time, output: 1 << 20, configure },
    }
}

struct Lengths;

impl Transformer for Lengths {
    fn transform(&mut self, record: Record<'_>, out: &mut Emitter<'_>) -> Result<(), TransformError> {
        let value = record.value.ok_or_else(|| TransformError::Invalid("it has no value".into()))?;
        let mut tuple = out.emit("lengths", [Value::Integer(value.len() as i64)]);
        tuple.headers([Header { name: b"unit", value: Some(b"bytes") }]).route("r").partition(1).timestamp(2);
        Ok(())
    }

    fn fresh(&self) -> Result<Box<dyn Transformer>> {
        Ok(Box::new(Self))
    }

    fn streams(&self) -> Arc<[Stream]> {
        Stream::declare(Stream::new("lengths", ["bytes"])).expect("one stream")
    }

    fn stage(&self) -> Arc<Stage> {
        Arc::new(Stage::new("lengths", None))
    }
}

struct Exactly(String);

impl PatternProvider for Exactly {
    fn pattern(&mut self, _topics: &[String]) -> Result<TopicPattern> {
        Ok(TopicPattern { include: self.0.clone(), exclude: None })
    }
}

struct InGroup(Properties, String);

impl ConsumerFactory for InGroup {
    fn create(&self) -> Result<Consumer> {
        Consumer::new(self.0.clone().set("group.id", &self.1)?)
    }
}

fn transform_in_memory(partition: &TopicPartition, redact: &Path) -> Result<()> {
    let mut records = Records::with_capacity(partition.clone(), 2, 2 * Records::OVERHEAD);
    records.push(7, Some(1), Some(b"key"), Some(br#"{"email":"someone"}"#), [Header { name: b"h", value: None }]);
    records.push(9, None, None, None, []);
    assert_eq!((records.len(), records.offsets(), records.get(0).headers.len()), (2, &[7, 9][..], 1));

    let plugin = WasmTransformer::load(&redacting(redact, "email"))?;
    assert!(plugin.is_packed());
    let mut chain = Chain::new(vec![Box::new(plugin), Box::new(Lengths)])?.output_limit(1 << 20);
    let records = Arc::new(records);
    let Transformed { tuples, done, refusal } = chain.transform_batch(&records, 0..1, 1)?;
    assert_eq!((tuples.len(), done, refusal.is_none()), (1, 1, true));
    let tuple: Tuple<'_> = tuples.get(0);
    assert_eq!(tuple.values().collect::<Vec<_>>(), [Value::Integer(r#"{"email":"***"}"#.len() as i64)]);
    assert_eq!((tuple.route(), tuple.partition(), tuple.timestamp()), (Some("r"), Some(1), Some(2)));
    assert_eq!((tuple.stream().name(), tuple.record().offset, tuple.ordinal()), ("lengths", 7, 0));

    let Refusal { error, stage } = Lengths.transform_batch(&records, 1..2, 1)?.refusal.expect("a refusal");
    assert_eq!((error.message(), &*stage.name, &stage.sha256), ("it has no value", "lengths", &None));
    let mut plain = DefaultTransformer { key: Deserializer::String, value: Deserializer::ByteArray };
    assert_eq!(plain.transform_batch(&records, 0..2, 1)?.tuples.get(0).key(), Some(Value::Text("key")));
    Ok(())
}

fn look_up_offsets(properties: &Properties, partition: &TopicPartition) -> Result<()> {
    kafka::validate(properties)?;
    let patience = Patience { attempts: 10, interval: Duration::from_secs(1), timeout: Duration::from_secs(20) };
    let reader = OffsetReader::new(properties)?.with_patience(patience);
    let partitions = reader.partitions(&[&*partition.topic])?;
    let at = |offset| Offsets::from([(partition.clone(), offset)]);
    assert_eq!((reader.earliest(&partitions)?, reader.latest(&partitions)?), (at(0), at(3)));
    assert_eq!(reader.start(&Position::Offsets(PartitionTable::from(at(1))), &partitions, OnNoMatch::Error)?, at(1));
    assert_eq!(reader.end(&"latest".parse()?, &partitions)?, at(3));

    let group = GroupOffsets::new(properties, &format!("{}.tuples", partition.topic))?;
    match group.commit(&at(1))? {
        OutsideCommit::Stored => assert_eq!(group.committed(&partitions)?, at(1)),
        OutsideCommit::GroupHasMembers => panic!("the group is new"),
    }
    Ok(())
}

fn take_tuples(properties: &Properties, partition: &TopicPartition) -> Result<()> {
    let backoff = Backoff { first: Duration::from_millis(1), max: Duration::from_millis(10) };
    let settings = Settings {
        guarantee: Guarantee::AtLeastOnce,
        retry: Retry {
            mode: RetryMode::Record,
            attempts: Some(3),
            backoff,
            timeout: PATIENCE,
            give_up: GiveUp::Stop,
            max_in_a_row: 10,
        },
        commit: Commits {
            interval: backoff.after(9),
            mode: CommitMode::Sync,
            drain: PATIENCE,
            retry_backoff: backoff.first,
        },
        max_in_flight: Bound { records: 100, bytes: 1 << 20 },
        rate: None,
    };
    let (sender, commits) = mpsc::channel();
    let spout = Spout::builder(InGroup(properties.clone(), format!("{}.tuples", partition.topic)))
        .provider(Exactly(partition.topic.to_string()))
        .transformer(Lengths)
        .settings(|old| *old = settings)
        .start(Position::Earliest)
        .end(Position::Latest)
        .refresh(Duration::from_secs(10))
        .on_data_loss(OnDataLoss::Fail)
        .order(Order::Partition)
        .on_rebalance(|change| assert!(!matches!(change, Rebalance::Lost(_))))
        .on_commit(move |offsets, result: Result<(), &anyhow::Error>| {
            sender.send((offsets.clone(), result.is_ok())).ok();
        })
        .build()?;
    let mut seen = Vec::new();
    loop {
        match spout.next_tuple(PATIENCE)? {
            Next::Tuple(emitted) => {
                seen.push(emitted.tuple().record().offset);
                if seen.len() == 1 { spout.fail(emitted.id(), "once more") } else { spout.ack(emitted.id()) }
            }
            Next::Idle => panic!("no tuple came"),
            Next::Ended => break,
        }
    }
    assert_eq!(seen, [1, 1, 2]);
    assert_eq!(commits.try_iter().last(), Some(([(partition.clone(), 3)].into(), true)));
    Ok(())
}

fn run_a_pipeline(properties: &Properties, topic: &str, redact: &Path) -> Result<()> {
    let mut origin = Origin::file(Path::new("orders.toml"));
    origin.variables = Variables::Literal;
    let overrides = Overrides { kafka: properties.clone(), group: Some(format!("{topic}.runner")) };
    let text = format!("source = {{ topics = ['{topic}'], end = 'latest' }}\nsink = [{{ type = 'drop' }}]");
    let mut pipeline = Pipeline::parse(&text, &origin, &overrides)?;
    pipeline.transforms.push(redacting(redact, "email"));
    let rules = Rules { read: vec![topic.into()], write: Vec::new(), cpu: Some(1.0), memory: Some(256 << 20) };
    let (tenant, plugin) = (Tenant::new("acme", &rules)?, Plugin::read(redact)?);
    assert!(tenant.may_read(topic) && !tenant.may_write(topic) && plugin.is_transformer() && !plugin.is_provider());

    let runner = Runner::new(pipeline).plugin("redact", plugin.clone()).tenant(tenant).paused().hold_stopped();
    let running: Running = runner.statistics().on_swap(|_: &Swapped| {}).start()?;
    let control: Control = running.control().clone();
    assert!(control.is_paused()? && running.streams()[0].value_index() == Some(1));
    let swapped =
        control.swap(Swap::new(plugin.clone(), redacting(redact, "phone")).stage("redact").only_if(|| true))?;
    assert_eq!(swapped.current.sha256.as_deref(), Some(plugin.sha256()));
    assert_eq!(control.rollback(None)?.stage, control.versions()?[0].stage);
    assert_eq!(control.inspect()?.totals.tuples_out, 0);
    control.resume_all()?;
    let Summary { counts: Counts { transformed, filtered, acked, failed, given_up, .. }, data_losses, .. } =
        running.wait()?;
    assert_eq!([transformed, filtered, acked, failed, given_up, data_losses], [3, 0, 3, 0, 0, 0]);

    let flags = Flags { topics: vec!["no topic".into()], pattern: None, plugin: None, settings: Vec::new() };
    assert!(Invalid::is_cause_of(&Pipeline::from_flags(&flags, &overrides).expect_err("an illegal name")));
    Ok(())
}

/// The rest only has to compile.
#[expect(dead_code, reason = "nothing calls it")]
mod shapes {
    use super::*;

    fn words(settings: Settings, order: Order) {
        let (Guarantee::AtMostOnce | Guarantee::AtLeastOnce | Guarantee::ExactlyOnce) = settings.guarantee;
        let (RetryMode::Rewind | RetryMode::Record) = settings.retry.mode;
        let (GiveUp::Stop | GiveUp::Skip | GiveUp::DeadLetter) = settings.retry.give_up;
        let (CommitMode::Async | CommitMode::Sync) = settings.commit.mode;
        let (Order::Key | Order::Partition | Order::None) = order;
        let _ = [Remedy::Retry, Remedy::Skip, Remedy::DeadLetter];
        let _ = [NoRemedy::NotStuck, NoRemedy::OtherRecord(1), NoRemedy::Leaving, NoRemedy::AlreadySent];
        let _ = [Deserializer::Long, Deserializer::Integer, Deserializer::Double];
        let _ = [Variables::Environment, Variables::Refused];
        let _ = [Reason::Swap, Reason::Rollback, Reason::Probation(String::new())];
        let _ = [Rebalance::Assigned(&[]), Rebalance::Revoked(&[])];
        let _ = [Position::Timestamp(PartitionTable::EARLIEST), Position::Timestamps(PartitionTable::default())];
        let _ = (Invalid(String::new()), NoSuchTopic(String::new()));
        use inspection::Wait::*;
        let _ = [Plugin, BackOff, Hold, Operator, Commit, Room, Verdict, Outage, DeadLetter, Unknown];
    }

    fn values(value: Value<'_>, setting: Setting, error: TransformError) {
        let (TransformError::Invalid(_) | TransformError::Retry(_) | TransformError::Hold(_)) = error;
        match value {
            Value::Null | Value::Boolean(true | false) | Value::Integer(i64::MIN..) | Value::Float(_) => {}
            Value::Text(_) | Value::Json(_) | Value::Bytes([..]) => {}
        }
        match setting {
            Setting::Null | Setting::Boolean(true | false) | Setting::Integer(i64::MIN..) | Setting::Float(_) => {}
            Setting::Text(_) | Setting::Json(_) | Setting::Bytes(_) => {}
        }
    }

    fn pipeline(pipeline: Pipeline) {
        let _: (String, Properties, Option<String>) = (pipeline.name, pipeline.kafka, pipeline.group);
        let _: [Option<usize>; 2] = [pipeline.workers, pipeline.max_poll_records];
        let _: [Deserializer; 2] = [pipeline.key_deserializer, pipeline.value_deserializer];
        let _: (bool, bool, Vec<String>) = (pipeline.declares_sinks, pipeline.samples, pipeline.warnings);
        let _: Option<(String, bool)> = pipeline.dead_letter.map(|it: config::DeadLetter| (it.topic, it.payload));
        let _: (Settings, Vec<config::Sink>) = (pipeline.settings, pipeline.sinks);
        let source: config::Source = pipeline.source;
        let _: (Duration, Option<Position>, Option<Position>) = (source.refresh, source.start, source.end);
        let (OnNoMatch::Error | OnNoMatch::Latest) = source.on_no_match;
        let (OnDataLoss::Fail | OnDataLoss::Warn) = source.on_data_loss;
        match source.topics {
            Topics::Names(names) => drop::<Vec<String>>(names),
            Topics::Pattern(filter) => drop::<TopicFilter>(filter),
            Topics::Provider(spec) => drop::<PluginSpec>(spec),
            Topics::Assign(partitions) => drop::<BTreeSet<TopicPartition>>(partitions),
        }
    }

    fn sink(sink: config::Sink) {
        let _: (bool, &'static str, Option<Vec<String>>) = (sink.takes("default"), sink.kind.name(), sink.streams);
        match sink.kind {
            SinkKind::Kafka(config::KafkaSink { topic, partition, create, kafka, .. }) => {
                let (Partitioning::Key | Partitioning::Source) = partition;
                let _: (TopicTemplate, bool, Option<Properties>) = (topic, create, kafka);
            }
            SinkKind::Http(config::HttpSink { url, headers, body, concurrency, order, statuses, ca, .. }) => {
                let (HttpBody::Tuple | HttpBody::Value) = body;
                let (StatusAction::Ack | StatusAction::Fail | StatusAction::GiveUp | StatusAction::Unavailable) =
                    statuses[&404_u16];
                let _: (&str, usize, usize, Order, Option<PathBuf>) =
                    (url.as_str(), headers.len(), concurrency, order, ca);
            }
            SinkKind::Bolt(config::BoltSink { command, folder, concurrency, order, tick, conf, .. }) => {
                let _: (Vec<String>, PathBuf, usize, Order) = (command, folder, concurrency, order);
                let _: (Option<Duration>, serde_json::Map<String, serde_json::Value>) = (tick, conf);
            }
            other => assert!(matches!(other, SinkKind::Stdout | SinkKind::Drop)),
        }
    }

    fn host(path: &Path) -> Result<Pipeline> {
        let Host { listen, state, admin_token, tls, mut tenants, warnings, .. } = Host::load(path)?;
        assert!(listen == config::listen_address("7070")? && admin_token == Some(Token::new("token")?));
        let _: (PathBuf, Vec<String>) = (state, warnings);
        let _: Option<[PathBuf; 2]> = tls.map(|tls: config::Tls| [tls.certificate, tls.key]);
        let rules: config::TenantRules = tenants.remove("acme").expect("a tenant");
        let _: (&String, &Option<Token>, [&TopicFilter; 2]) = (&rules.name, &rules.token, [&rules.read, &rules.write]);
        let _: (f64, usize, Limits, usize) = (rules.cpu, rules.memory, rules.limits, rules.max_pipelines);
        let _: (bool, &Properties, &Option<PathBuf>) = (rules.may_post(&rules.http[0]), &rules.kafka, &rules.pipelines);
        let Bundle { name, text, files, .. } = Bundle::read_inside(path, path, |_: PathBuf| {})?;
        let _: (BTreeMap<String, Vec<u8>>, usize, Bundle) = (files, Bundle::MAX_BYTES, Bundle::read(path)?);
        Pipeline::parse_for_tenant(&text, &name, &rules)
    }

    fn status(status: Status, partition: PartitionStatus, usage: Usage) {
        let _: BTreeMap<TopicPartition, PartitionStatus> = status.partitions;
        let _: (Bound, Counts, u64) = (status.in_flight, status.counts, status.data_losses);
        let _: Option<[u64; 2]> = status.progress.map(|Progress { done, total, .. }| [done, total]);
        let PartitionStatus { position, commit_point, sent_to, committed, in_flight, leaving, paused, .. } = partition;
        let _: ([i64; 3], Option<i64>) = ([position, commit_point, sent_to], committed);
        let _: (usize, [bool; 2]) = (in_flight, [leaving, paused]);
        let _: [f64; 2] = [usage.cpu_seconds, usage.throttled_seconds];
        let _: [usize; 2] = [usage.plugin_memory, usage.buffered];
        let _: (Option<f64>, Option<usize>) = (usage.cpu_limit, usage.memory_limit);
    }

    fn inspection(mut all: Inspection) {
        let _: (Option<String>, Option<u64>) = (all.stalled, all.lag);
        let _: [inspection::Load; 2] = [all.in_flight, all.max_in_flight];
        let it: inspection::Totals = all.totals;
        let _: [u64; 6] = [it.records_in, it.tuples_out, it.filtered, it.failed, it.given_up, it.failed_commits];
        let _: [u64; 4] = [it.data_losses, it.assignments, it.revocations, it.lost_assignments];
        let it: inspection::Partition = all.partitions.remove(0);
        let _: (String, i32, [Option<i64>; 2], Option<u64>) = (it.topic, it.partition, [it.committed, it.end], it.lag);
        let _: ([i64; 2], [u64; 2]) = ([it.commit_point, it.position], [it.in_flight, it.commits]);
        let _: (Vec<Range<i64>>, [bool; 3]) = (it.settled, [it.paused, it.leaving, it.stalled]);
        let it: inspection::Blocker = it.blocker.expect("a blocker");
        let _: (i64, inspection::Wait, String, u32) = (it.offset, it.waits_for, it.summary, it.attempts);
        let _: ([u64; 2], Option<f64>) = ([it.waited_seconds, it.settled_behind], it.retry_in_seconds);
        let _: [Option<String>; 3] = [it.sink, it.stage, it.error];
        let it: inspection::Sink = all.sinks.remove(0);
        let _: (String, Option<String>, u64, u64) = (it.name, it.outage, it.in_flight, it.waiting);
        let it: inspection::Client = all.clients.remove(0);
        let broker: &inspection::Broker = &it.brokers[&it.name];
        let _: ([u64; 3], Option<f64>) =
            ([it.queued.records, it.queued.bytes, broker.requests], broker.round_trip_seconds);
    }

    fn swaps(swapped: Swapped, mut rehearsal: Rehearsal) {
        let _: (Option<PluginSpec>, Reason) = (swapped.spec, swapped.reason);
        let Versions { stage, kind, current, previous, probation_until_ms, usage, .. } = swapped.versions;
        let (Kind::Transformer | Kind::Provider) = kind;
        let _: (String, Option<Version>, Option<i64>) = (stage, previous, probation_until_ms);
        let _: (i64, BTreeMap<String, BTreeMap<i32, i64>>) = (current.since_ms, current.first_offsets);
        let StageUsage { cpu_seconds, memory, instances, traps, .. } = usage;
        let _: (f64, usize, usize, u64) = (cpu_seconds, memory, instances, traps);
        let Difference { topic, partition, offset, live, candidate, .. } = rehearsal.samples.remove(0);
        let _: (String, i32, i64, [serde_json::Value; 2]) = (topic, partition, offset, [live, candidate]);
        let Rehearsal { stage, records, same, changed, failing, fixed, missed, live, candidate, .. } = rehearsal;
        let _: (String, [u64; 6], Cost) = (stage, [records, same, changed, failing, fixed, missed], live);
        let _: (Option<String>, f64, usize) = (candidate.sha256, candidate.micros_per_record, candidate.memory);
    }

    fn dead_letters(pipeline: Pipeline) -> Result<[u64; 3]> {
        let _: PassedOver = dead_letter::list(&pipeline, |letter: DeadLetter| {
            let _: (Record<'_>, String, String) = (letter.record(), letter.summary(), letter.to_json());
            let _: ([String; 3], Option<String>) = ([letter.pipeline, letter.stage, letter.error], letter.plugin);
            let _: (u32, bool, bool) = (letter.attempts, letter.payload, letter.redriven);
            Ok(())
        })?;
        let (_, redrive): (Runner, Redrive) = Redrive::prepare(pipeline)?;
        let PassedOver { others, unreadable, gone, .. } = redrive.passed_over();
        Ok([others, unreadable, gone])
    }

    fn steering(control: Control, swap: Swap, plugin: &Plugin, partitions: &[TopicPartition]) -> Result<()> {
        let _: (Status, PluginSpec) = (control.status()?, control.spec(Some("stage"), plugin)?);
        let _: [Offsets; 2] = [control.seek(partitions, &Position::Earliest)?, control.commit_sync()?];
        let _: inspection::Blocker = control.unstick(&partitions[0], Remedy::Skip, Some(1))?;
        let _: Rehearsal = control.rehearse(swap.probation(PATIENCE), PATIENCE)?;
        let _: Option<String> = Tap::next(&mut control.tap(1_u32)?, PATIENCE)?;
        let _: [fn(&Control); 2] = [Control::commit_async, Control::stop];
        control.pause(partitions).and(control.resume(partitions)).and(control.pause_all())
    }

    async fn spout(builder: SpoutBuilder, partitions: &[TopicPartition]) -> Result<Summary> {
        let builder = builder.topics(["a"]).assign(partitions.to_vec()).guarantee(Guarantee::AtMostOnce);
        let spout: Arc<Spout> = Arc::new(builder.dead_letters("dead").without_timeout().build()?);
        let emitted: Option<EmittedTuple> = spout.tuples().next().await.transpose()?;
        let _: Option<(Option<TupleId>, String)> = emitted.map(|emitted| (emitted.id(), emitted.tuple().to_json()));
        let _: (&[Stream], Vec<TopicPartition>, &Control) = (spout.streams(), spout.assignment()?, spout.control());
        let _: (i64, Option<i64>) = (spout.position(&partitions[0])?, spout.committed(&partitions[0])?);
        let _: [Offsets; 2] = [spout.seek(partitions, &Position::Latest)?, spout.commit_sync()?];
        spout.pause(partitions).and(spout.resume(partitions))?;
        spout.commit_async();
        std::thread::spawn(move || spout.close()).join().expect("no panic")
    }

    fn the_rest(path: &Path, spec: &PluginSpec, reader: &OffsetReader, shell: ShellSpout) -> Result<()> {
        let mut compiler = Compiler::new(path.into(), &["compile"]);
        (compiler.time, compiler.memory) = (PATIENCE, usize::MAX);
        let plugins = [Plugin::compile(b"")?, Plugin::compile_with(b"", &compiler)?];
        let plugin = Plugin::read_with(path, &compiler)?;
        let _: (bool, [Vec<String>; 2]) = (plugin.is_only_provider(), [plugin.imports(), plugin.exports()]);
        let _: (WasmProvider, fn() -> Result<()>) = (WasmProvider::new(&plugins[0], spec)?, Compiler::serve);
        let pipeline = Pipeline::load(path, &Overrides::default())?.replay(Position::Earliest, None)?;
        let runner = Runner::new(pipeline.clone()).transformer(WasmTransformer::new(&plugin, &PluginSpec::new(path))?);
        let runner = runner.provider(WasmProvider::load(spec)?).on_rebalance(|_| {}).on_commit(|_, _| {});
        let _: (Arc<[Stream]>, bool, String) = (runner.check()?, pipeline.writes_to("a"), Pipeline::json_schema());
        let _: SpoutBuilder = Spout::from_pipeline(pipeline.clone());
        let _: SpoutBuilder = Spout::builder(DefaultConsumerFactory::new(Properties::load(path)?));
        let filter = TopicFilter::new(&TopicPattern { include: "a".into(), exclude: None })?;
        let _: [TopicList; 3] = [reader.topics()?, reader.topics_matching(&filter)?, reader.topics_named(&["a"])?];
        let _: [Offsets; 2] = [reader.earliest_of_new(&[])?, reader.latest_since(&[], &Offsets::new())?];
        let _: (Vec<TopicPartition>, &TopicPattern) = (reader.existing(&[])?, filter.pattern());
        let _: [bool; 3] = [filter.matches("a"), config::is_internal_topic("a"), spouthost::is_legal_topic("a")];
        let template: TopicTemplate = "{topic}.clean".parse()?;
        template.render(&mut String::new(), "topic", "stream", "route");
        let _: (Option<&str>, [bool; 2]) = (template.fixed(), [template.uses_route(), template.could_produce("a")]);
        let _: Result<Duration, String> = config::duration("1s");
        let _: String = InProcessBroker::with_records("a", &[("key", "value")])?.address();
        let remote: Remote = shell.remote();
        remote.stop();
        shell.serve(pipeline)
    }
}
