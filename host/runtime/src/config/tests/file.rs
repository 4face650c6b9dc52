use std::path::Path;
use std::time::Duration;

use super::{EVERY_KEY, parse, refusal, with_broker, with_topic};
use crate::config::document::Document;
use crate::config::file::File;
use crate::config::*;
use crate::transform::{Deserializer, Setting};
use crate::{
    Backoff, Bound, CommitMode, Commits, GiveUp, Guarantee, Order, Retry, RetryMode, Settings, TopicPartition,
};

const EXACTLY_ONCE: &str = "guarantee = 'exactly-once'\nsink = [{ type = 'kafka', topic = 'out' }]";

fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[test]
fn a_broker_and_a_topic_are_enough() {
    let pipeline = with_topic("").unwrap();
    assert_eq!((pipeline.name.as_str(), pipeline.group.as_deref()), ("orders", Some("orders")));
    assert_eq!(pipeline.settings, Settings::default());
    assert!(matches!(pipeline.sinks[..], [Sink { streams: None, kind: SinkKind::Stdout }]) && !pipeline.declares_sinks);
    assert!(pipeline.warnings.is_empty() && pipeline.transforms.is_empty());
    let Source { start, end, refresh, on_no_match, on_data_loss, .. } = pipeline.source;
    assert_eq!((start, end, refresh), (Some(Position::Earliest), None, millis(10_000)));
    assert_eq!((on_no_match, on_data_loss), (OnNoMatch::Error, OnDataLoss::Fail));
}

#[test]
fn reads_the_delivery_settings() {
    let pipeline = parse(EVERY_KEY).unwrap();
    let retry = Retry {
        mode: RetryMode::Rewind,
        attempts: None,
        backoff: Backoff { first: millis(1000), max: millis(90_000) },
        timeout: millis(5000),
        give_up: GiveUp::DeadLetter,
        max_in_a_row: 7,
    };
    let commit =
        Commits { interval: millis(0), mode: CommitMode::Sync, drain: millis(3000), retry_backoff: millis(250) };
    let max_in_flight = Bound { records: 1000, bytes: 1 << 20 };
    assert_eq!(
        pipeline.settings,
        Settings { guarantee: Guarantee::AtMostOnce, retry, commit, max_in_flight, rate: Some(5e3) }
    );
    assert_eq!(pipeline.dead_letter, Some(DeadLetter { topic: "orders-dead".into(), payload: false }));
    assert_eq!((pipeline.group.as_deref(), pipeline.kafka.get("group.id")), (Some("billers"), None));
    assert_eq!((pipeline.max_poll_records, pipeline.key_deserializer), (Some(500), Deserializer::Long));
    assert_eq!(pipeline.transport, Transport::Librdkafka);
}

#[test]
fn reads_the_source_and_its_plugin() {
    let Pipeline { source, transforms, workers, .. } = parse(EVERY_KEY).unwrap();
    assert!(
        matches!(source.topics, Topics::Pattern(filter) if filter.matches("orders-eu") && !filter.matches("orders-test"))
    );
    assert_eq!((source.start, source.refresh), (Some(Position::Timestamp(1_769_850_000_000)), millis(60_000)));
    assert_eq!(source.end, Some(r#"{"orders-eu":{"0":23,"1":-1}}"#.parse().unwrap()));
    assert_eq!((source.on_no_match, source.on_data_loss), (OnNoMatch::Error, OnDataLoss::Warn));

    let plugin = &transforms[0];
    assert_eq!(
        (plugin.name.as_str(), &*plugin.path, workers),
        ("redact", Path::new("/etc/spout/plugins/redact.wasm"), Some(2))
    );
    let settings: Vec<_> = plugin.settings.iter().map(|(_, setting)| setting.clone()).collect();
    let keep = Setting::Json(r#"["id"]"#.into());
    assert_eq!(settings, [Setting::Text("email".into()), Setting::Integer(2), Setting::Boolean(true), keep]);
    assert_eq!(plugin.files, [("geo".into(), "/etc/spout/geo.csv".into())]);
    assert_eq!((plugin.limits.memory, plugin.limits.output, plugin.limits.time), (64 << 20, 2_000_000, millis(50)));
}

#[test]
fn reads_the_sinks_and_shows_no_secret() {
    let pipeline = parse(EVERY_KEY).unwrap();
    assert!(!format!("{pipeline:?}").contains("open-sesame"));
    assert!(pipeline.sinks[0].takes("clean") && !pipeline.sinks[0].takes("other") && pipeline.sinks[1].takes("other"));
    let kinds: Vec<_> = pipeline.sinks.into_iter().map(|sink| sink.kind).collect();
    let [SinkKind::Kafka(kafka), SinkKind::Http(http), SinkKind::Bolt(bolt), SinkKind::Postgres(postgres)] = &kinds[..]
    else {
        panic!("{kinds:?}")
    };

    assert_eq!((kafka.partition, kafka.create), (Partitioning::Source, true));
    assert_eq!(kafka.kafka.as_ref().unwrap().iter().collect::<Vec<_>>(), [("bootstrap.servers", "other:9092")]);
    assert_eq!(http.headers["authorization"], "Bearer open-sesame");
    assert_eq!((http.body, http.concurrency, http.order), (HttpBody::Value, 64, Order::None));
    assert_eq!(http.statuses, [(400, StatusAction::GiveUp), (409, StatusAction::Ack)].into());
    assert_eq!(http.ca.as_deref(), Some(Path::new("/etc/spout/ca.pem")));
    assert_eq!(
        (Path::new(&bolt.command[0]), &*bolt.folder),
        (Path::new("/etc/spout/bolt.py"), Path::new("/etc/spout"))
    );
    assert_eq!((bolt.concurrency, bolt.order, bolt.tick), (16, Order::Key, Some(millis(2000))));
    assert_eq!(bolt.conf["pystorm.log.level"], "info");
    assert_eq!((kafka.new_topics.replication, &*kafka.new_topics.config["cleanup.policy"]), (Some(2), "compact"));
    assert_eq!(http.batch.map(|it| (it.records, it.bytes, it.wait)), Some((10, 2048, millis(1000))));
    assert_eq!((postgres.key.len(), postgres.batch.records, postgres.concurrency), (2, 7, 3));
    assert_eq!(postgres.database.client.get_password(), Some(&b"open-sesame, too"[..]));
}

#[test]
fn defaults_follow_other_keys() {
    let settings = |text: &str| with_topic(text).unwrap().settings;
    assert_eq!(settings("sink = [{ type = 'http', url = 'http://a/' }]").retry.mode, RetryMode::Record);
    assert_eq!(settings("dead_letter.topic = 'dead'").retry.give_up, GiveUp::DeadLetter);
    assert_eq!(settings("retry.backoff.max = '10ms'").retry.backoff, Backoff { first: millis(10), max: millis(10) });
    assert_eq!(settings("kafka.auto.commit.interval.ms = 5000").commit.interval, millis(5000));
    assert_eq!(settings("kafka.auto.commit.interval.ms = 5000\ncommit.interval = '2s'").commit.interval, millis(2000));
    assert_eq!(settings(EXACTLY_ONCE).commit.interval, millis(100));
    assert_eq!(with_topic(EXACTLY_ONCE).unwrap().kafka.get("transaction.timeout.ms"), Some("10000"));

    let source = |text: &str| with_topic(text).unwrap().source;
    assert_eq!(source("source.end = 'latest'").on_no_match, OnNoMatch::Latest);
    assert_eq!(source("kafka.auto.offset.reset = 'latest'").start, Some(Position::Latest));
    assert_eq!(source("kafka.auto.offset.reset = 'none'").start, None);
    assert_eq!(source("kafka.auto.offset.reset = 'none'\nsource.start = 'latest'").start, Some(Position::Latest));
}

#[test]
fn an_assignment_has_a_group_only_if_one_is_named() {
    let pipeline = with_broker("source.assign = { acme.orders = [2, 0, 2] }").unwrap();
    let partitions = [0, 2].map(|number| TopicPartition::new("acme.orders", number));
    assert!(matches!(pipeline.source.topics, Topics::Assign(assigned) if assigned == partitions.into()));
    assert_eq!(pipeline.group, None);
    assert_eq!(with_broker("kafka.group.id = 'g'\nsource.assign.in = [0]").unwrap().group.as_deref(), Some("g"));
}

#[test]
fn words_and_numbers_may_be_typed_loosely() {
    let pipeline = with_broker("guarantee = ' At_Most_Once '\nsource.topics = 'a, b,a'\nretry.attempts = '3'").unwrap();
    assert_eq!((pipeline.settings.guarantee, pipeline.settings.retry.attempts), (Guarantee::AtMostOnce, Some(3)));
    assert_eq!(pipeline.source.topics.named(), ["a", "b"]);
}

#[test]
fn a_pattern_leaves_out_what_the_pipeline_writes() {
    let text = "source.pattern = 'acme\\..*'\ndead_letter.topic = 'acme.dead'\ntransform = [{ plugin = 'a.wasm' }]\n\
        sink = [{ type = 'kafka', topic = '{topic}.{route}' }, { type = 'kafka', topic = 'acme.far', kafka.bootstrap.servers = 'b:1' }]";
    let pipeline = with_broker(text).unwrap();
    assert!(pipeline.writes_to("acme.dead") && pipeline.writes_to("acme.orders.eu"));
    assert!(!pipeline.writes_to("acme.orders") && !pipeline.writes_to("acme.far"));
}

#[test]
fn a_replay_has_no_group_and_no_transactions() {
    let live = with_topic(&format!("kafka.group.instance.id = 'one'\n{EXACTLY_ONCE}")).unwrap();
    assert!(
        refusal(live.clone().replay(Position::Timestamp(2), Some(Position::Timestamp(1)))).contains("before the start")
    );
    let replay = live.replay(Position::Timestamp(5), None).unwrap();
    assert_eq!((replay.source.start, replay.source.end), (Some(Position::Timestamp(5)), Some(Position::Latest)));
    assert_eq!((replay.group, replay.settings.guarantee), (None, Guarantee::AtLeastOnce));
    assert_eq!(replay.kafka.iter().collect::<Vec<_>>(), [("bootstrap.servers", "a:9092")]);
}

#[test]
fn flags_join_only_the_group_that_they_name() {
    let kafka = Properties::from_pairs([("bootstrap.servers", "a:1"), ("group.id", "production")]).unwrap();
    let flags = Flags { topics: vec!["in".into()], plugin: Some("a.wasm".into()), ..Flags::default() };
    let alone = Pipeline::from_flags(&flags, &Overrides { kafka: kafka.clone(), group: None }).unwrap();
    assert_eq!((alone.group, alone.kafka.get("group.id")), (None, None));
    assert!(alone.warnings[0].contains("-g") && alone.transforms[0].path.is_absolute());
    let named = Pipeline::from_flags(&flags, &Overrides { kafka, group: Some("mine".into()) }).unwrap();
    assert_eq!(named.group.as_deref(), Some("mine"));
}

#[test]
fn flags_beat_the_table_which_beats_the_properties_file() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.properties"), "client.id=file\nclient.rack=file\nmetadata.broker.list=file:1")
        .unwrap();
    let text =
        "kafka_config = 'a.properties'\nkafka = { client.id = 'table', client.rack = 'table' }\nsource.topics = 'in'";
    let overrides = Overrides { kafka: Properties::from_pairs([("client.id", "flag")]).unwrap(), group: None };
    let kafka = Pipeline::parse(text, &Origin::file(&folder.path().join("p.toml")), &overrides).unwrap().kafka;
    assert_eq!(kafka.iter().map(|(_, value)| value).collect::<Vec<_>>(), ["file:1", "flag", "table"]);
}

#[test]
fn variables_are_read_refused_or_left() {
    let name = |variables| {
        let text =
            "name = '${CARGO_PKG_NAME} ${SPOUT_UNSET:-x} $${y}'\nkafka.bootstrap.servers = 'a:1'\nsource.topics = 'in'";
        let origin = Origin { variables, ..Origin::file(Path::new("p.toml")) };
        Pipeline::parse(text, &origin, &Overrides::default())
            .map_or_else(|error| error.to_string(), |pipeline| pipeline.name)
    };
    assert_eq!(name(Variables::Environment), "spouthost x ${y}");
    assert_eq!(name(Variables::Literal), "${CARGO_PKG_NAME} ${SPOUT_UNSET:-x} $${y}");
    assert!(name(Variables::Refused).starts_with("p.toml, line 1: `name`: this file may not read the environment"));
}

#[test]
fn variables_fill_a_file_only_so_far() {
    let count = (16 << 20) / env!("CARGO_PKG_DESCRIPTION").len() / 2 + 1;
    let half = "${CARGO_PKG_DESCRIPTION}".repeat(count);
    let text = format!("transform = [{{ plugin = 'p', settings = {{ a = '{half}', b = '{half}' }} }}]");
    let error = Document::parse::<File>("p.toml", &text, Variables::Environment).err().unwrap().to_string();
    assert!(error.contains("`transform.settings.b`: variables may fill a file to 16 MiB"), "{error}");
}

#[test]
fn a_file_may_be_saved_in_any_common_way() {
    let text = "name = 'café'\nkafka.bootstrap.servers = 'a:1'\nsource.topics = 'in'\n";
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [
        format!("\u{feff}{}", text.replace('\n', " \r\n")).into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        text.chars().map(|character| character as u8).collect(),
        utf16(&format!("\u{feff}{text}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
        utf16(text, u16::to_le_bytes),
    ] {
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(Pipeline::load(file.path(), &Overrides::default()).unwrap().name, "café");
    }
    std::fs::write(&file, vec![b'#'; 5 << 20]).unwrap();
    assert!(refusal(Pipeline::load(file.path(), &Overrides::default())).contains("larger than 4 MiB"));
}
