//! The catalog's rules, in a seeded simulation of servers on a compacted topic, and the format that is stored there.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use spouthost::config::FleetSecret;

use super::catalog::{Catalog, Found};
use super::record::{self, FileRecord, PipelineRecord, Record, Value};
use super::seal::Seal;
use crate::history::{Action, HistoryEntry};
use crate::pipeline_id::PipelineId;
use crate::release::Release;

const SECRET: [u8; 4] = [1; 4];
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

#[derive(Clone)]
enum Written {
    Signed(Record),
    Tombstone,
    Forged,
}

/// The topic, by offset.
#[derive(Default)]
struct Log(BTreeMap<u64, (String, Written)>);

#[derive(Default)]
struct Server {
    catalog: Catalog,
    position: u64,
}

impl Log {
    fn append(&mut self, key: String, written: Written) {
        self.0.insert(self.0.last_key_value().map_or(0, |(last, _)| last + 1), (key, written));
    }

    fn compact(&mut self) {
        let last = BTreeMap::from_iter(self.0.iter().map(|(offset, (key, _))| (key.clone(), *offset)));
        self.0.retain(|offset, (key, _)| last[key] == *offset);
    }
}

impl Server {
    fn read(&mut self, log: &Log, most: usize) {
        for (offset, (key, written)) in log.0.range(self.position..).take(most) {
            let found = match written.clone() {
                Written::Signed(record) => Found::Signed(record, SECRET),
                Written::Tombstone => Found::Tombstone,
                Written::Forged => Found::Unsigned,
            };
            self.catalog.read(key, found, NOW);
            self.position = offset + 1;
        }
    }

    fn repairs(&self) -> impl Iterator<Item = (String, Written)> + use<> {
        self.catalog.to_rewrite(None).into_iter().map(|(key, record)| (key, Written::Signed(record)))
    }

    /// A deploy, or with no text a removal, of what this server has read.
    fn change(&self, id: &PipelineId, text: Option<String>) -> (String, Record) {
        let mut record = PipelineRecord::default();
        if let Some(text) = text {
            record = self.catalog.desired(id).unwrap().record;
            record.revisions.push(text.clone(), &release(&text), None);
        }
        let key = record::pipeline_key(id);
        (key.clone(), self.catalog.next_record(&key, Value::Pipeline(record)))
    }

    fn take(&mut self, (key, record): (String, Record)) {
        assert!(self.catalog.read(&key, Found::Signed(record, SECRET), NOW));
    }
}

fn release(text: &str) -> Release {
    Release { text: text.into(), files: [("a.wasm".into(), format!("of-{text}"))].into(), swaps: BTreeMap::new() }
}

#[test]
fn every_server_ends_on_the_highest_version_through_races_forgeries_replays_wipes_and_compaction() {
    let ids = ["a", "b"].map(|name| PipelineId::new("acme", name));
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut log, mut servers) = (Log::default(), [(); 3].map(|()| Server::default()));
        // These are writes that Kafka has yet to take, such as a frozen server's.
        let mut under_way: Vec<(String, Written)> = Vec::new();
        let mut landed: Vec<(String, Record)> = Vec::new();
        // The first server is never wiped, and stands for the fleet's having some server at all times.
        let settle = |log: &mut Log, first: &mut Server| {
            first.read(log, usize::MAX);
            first.repairs().for_each(|(key, written)| log.append(key, written));
            first.read(log, usize::MAX);
            assert_eq!(first.repairs().count(), 0, "seed {seed}: repairs go on for ever");
            log.compact();
        };
        for step in 0..200 {
            let (which, id) = (random.usize(..3), &ids[random.usize(..2)]);
            match random.u8(..12) {
                0..=2 => servers[which].read(&log, random.usize(..5)),
                3 | 4 => {
                    let (key, record) = servers[which].change(id, (random.u8(..4) > 0).then(|| step.to_string()));
                    under_way.push((key, Written::Signed(record)));
                }
                5..=7 if !under_way.is_empty() => {
                    let (key, written) = under_way.swap_remove(random.usize(..under_way.len()));
                    if let Written::Signed(record) = &written {
                        landed.push((key.clone(), record.clone()));
                    }
                    log.append(key, written);
                }
                8 => under_way.extend(servers[which].repairs()),
                9 => {
                    let replayed =
                        random.choice(&landed).map(|(key, record)| (key.clone(), Written::Signed(record.clone())));
                    let forged = [Written::Tombstone, Written::Forged].map(|it| (record::pipeline_key(id), it));
                    let (key, written) = random.choice(Vec::from_iter(forged.into_iter().chain(replayed))).unwrap();
                    log.append(key, written);
                }
                10 => settle(&mut log, &mut servers[0]),
                _ => servers[which.max(1)] = Server::default(),
            }
        }
        settle(&mut log, &mut servers[0]);
        for mut server in servers.into_iter().chain([Server::default()]) {
            server.read(&log, usize::MAX);
            for key in ids.iter().map(record::pipeline_key) {
                let best = landed.iter().filter(|(own, _)| *own == key).max_by_key(|(_, record)| &record.version);
                assert_eq!(server.catalog.value(&key), best.map(|(_, record)| &*record.value), "seed {seed}, {key}");
            }
        }
    }
}

#[test]
fn a_failure_takes_out_only_its_own_revision_and_a_pause_only_holds_what_is_deployed() {
    let (mut server, id) = (Server::default(), PipelineId::new("acme", "orders"));
    let failed = |number: u64| {
        let value = Value::Failed { revision_id: number.to_string(), why: "why".into() };
        (record::failed_key(&id), Record::new(number, value))
    };
    let current =
        |server: &Server| server.catalog.desired(&id).unwrap().record.revisions.current_id().map(String::from);
    for text in ["1", "2"] {
        server.take(server.change(&id, Some(text.into())));
    }
    server.take(failed(2));
    server.take(failed(2));
    assert_eq!(current(&server).unwrap(), "1");
    server.take(server.change(&id, Some("3".into())));
    server.take(failed(2));
    assert_eq!(current(&server).unwrap(), "3");
    server.take(failed(3));
    server.take(failed(2));
    assert_eq!(current(&server).unwrap(), "1");

    server.take((record::paused_key(&id), Record::new(1, Value::Paused(true))));
    assert!(server.catalog.desired(&id).unwrap().paused);
    server.take(server.change(&id, None));
    assert!(!server.catalog.desired(&id).unwrap().paused);
}

#[test]
fn only_what_is_unneeded_and_old_is_deleted_and_only_such_tombstones_are_believed() {
    let (mut server, id) = (Server::default(), PipelineId::new("acme", "orders"));
    server.take(server.change(&id, Some("1".into())));
    let later = Timestamp::from_second(7200).unwrap();
    for (sha256, written_ms) in [("of-1", 0), ("old", 0), ("new", later.as_millisecond() - 1000)] {
        let file = FileRecord { bytes: 1, offset: 0, secret: SECRET, written_ms };
        server.take((record::file_key("acme", sha256), Record::new(1, Value::File(file))));
    }
    assert_eq!(Vec::from_iter(server.catalog.unused_files(later).into_iter().map(|(key, _)| key)), ["file/acme/old"]);

    let key = |number: u64| record::history_key(&id, &format!("{number:03}"));
    for number in 0..=200 {
        let entry = HistoryEntry { id: format!("{number:03}"), ..HistoryEntry::new("ci", Action::Seek, "") };
        server.take((key(number), Record::new(1, Value::History(HistoryEntry { time: NOW.to_string(), ..entry }))));
    }
    assert_eq!(server.catalog.expired_history(&id, later), [key(0)]);
    assert_eq!([1, 0].map(|number| server.catalog.read(&key(number), Found::Tombstone, later)), [false, true]);
    assert_eq!(Vec::from_iter(server.repairs().map(|(key, _)| key)), [key(1)]);
}

#[test]
fn a_tenant_with_too_much_in_unused_files_may_add_only_needed_ones() {
    let (mut server, id) = (Server::default(), PipelineId::new("acme", "orders"));
    server.take(server.change(&id, Some("1".into())));
    let file = FileRecord { bytes: 2 << 30, offset: 0, secret: SECRET, written_ms: 0 };
    server.take((record::file_key("acme", "unused"), Record::new(1, Value::File(file))));
    let has_room = |(tenant, sha256)| server.catalog.check_room(tenant, sha256).is_ok();
    assert_eq!([("acme", "new"), ("acme", "of-1"), ("acme2", "new")].map(has_room), [false, true, true]);
}

#[test]
fn what_a_later_version_wrote_is_not_run_overwritten_or_robbed_of_its_files() {
    let (mut server, id) = (Server::default(), PipelineId::new("acme", "orders"));
    server.take(server.change(&id, Some("1".into())));
    let json = br#"{"version":{"count":2,"id":"x"},"value":{"pipeline-2":{}},"more":1}"#;
    server.take((record::pipeline_key(&id), Record::parse(json.to_vec()).unwrap()));
    assert!(server.catalog.desired(&id).unwrap_err().to_string().contains("upgrade"));
    assert_eq!((server.repairs().count(), server.catalog.needed_files()), (0, None));
    assert_eq!(&*server.catalog.to_rewrite(Some([2; 4]))[0].1.json, json);
}

/// These values were sealed by the first release that had a fleet, and must open in every later one.
#[test]
fn format_1_opens() {
    let seal = Seal::new(&[FleetSecret("the secret of format 1".into())]).unwrap();
    let mut server = Server::default();
    for line in include_str!("format-1.txt").lines() {
        let (key, sealed) = line.split_once(' ').unwrap();
        let (json, _) = seal.open("_spout", key.as_bytes(), &BASE64_STANDARD.decode(sealed).unwrap()).unwrap();
        let record = Record::parse(json).unwrap();
        assert_ne!(*record.value, Value::Unknown, "{key}");
        server.take((key.into(), record));
    }
    let id = PipelineId::new("acme", "orders");
    let desired = server.catalog.desired(&id).unwrap();
    let current = desired.record.revisions.current().unwrap();
    assert_eq!((current.number, desired.record.revisions.last, desired.paused), (1, 2, true));
    assert!(desired.finished);
    assert!(desired.failure.is_some() && server.catalog.file(&record::file_key("acme", &current.release)).is_some());
    assert_eq!(server.catalog.history(&id, NOW)[0].action, Action::Deploy);
}
