//! The fleet's topic, and the catalog that this server keeps of it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use spouthost::batch::{self, Records as Batch};
use spouthost::kafka::{Journal, JournalPlace};

use super::catalog::{Catalog, Found};
use super::record::{self, Record};
use super::seal::{Seal, Unopened};
use super::tail::{Reader, Tail};

pub(super) struct Records {
    pub(super) tail: Arc<Tail>,
    seal: Arc<Seal>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    catalog: Catalog,
    /// Whether the last record that names the fleet is sealed with a secret that this server lacks.
    is_secret_wrong: bool,
    watchers: Vec<Sender<()>>,
}

pub(super) struct CatalogReader {
    records: Arc<Records>,
    /// Where the topic ended when its reading began.
    first_end: i64,
    /// The offset and the fault of the ignored records that have yet to be logged, by key.
    ignored: BTreeMap<String, (i64, &'static str)>,
}

impl Records {
    pub(super) fn new(journal: Journal, seal: Arc<Seal>) -> Arc<Self> {
        Arc::new(Self { tail: Tail::new(journal), seal, known: Mutex::default() })
    }

    pub(super) fn reader(self: &Arc<Self>) -> CatalogReader {
        CatalogReader { records: self.clone(), first_end: 0, ignored: BTreeMap::new() }
    }

    pub(super) fn catalog(&self) -> parking_lot::MappedMutexGuard<'_, Catalog> {
        MutexGuard::map(self.known.lock(), |known| &mut known.catalog)
    }

    pub(super) fn is_secret_wrong(&self) -> bool {
        self.known.lock().is_secret_wrong
    }

    /// A channel that has a message whenever the catalog may have changed since the last one was taken.
    pub(super) fn watch(&self) -> Receiver<()> {
        let (sender, changes) = crossbeam_channel::bounded(1);
        self.known.lock().watchers.push(sender);
        changes
    }

    pub(super) fn wake_watchers(&self) {
        self.known.lock().watchers.iter().for_each(|watcher| _ = watcher.try_send(()));
    }

    /// Writes the records, and reads them back.
    pub(super) fn write(&self, records: &[(String, Record)]) -> anyhow::Result<()> {
        let topic = self.tail.journal.topic();
        let seal =
            |(key, record): &(String, Record)| Ok((key.clone(), Some(self.seal.seal(topic, key, &record.json)?)));
        self.append(&records.iter().map(seal).collect::<anyhow::Result<Vec<_>>>()?)
    }

    pub(super) fn delete(&self, keys: Vec<String>) -> anyhow::Result<()> {
        self.append(&Vec::from_iter(keys.into_iter().map(|key| (key, None))))
    }

    /// Has the records count here at once. They are written as soon as Kafka takes them.
    pub(super) fn propose(&self, records: Vec<(String, Record)>) {
        for (key, record) in records {
            self.catalog().propose(&key, record);
        }
        self.wake_watchers();
    }

    fn append(&self, records: &[(String, Option<Vec<u8>>)]) -> anyhow::Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        self.tail.journal.append(records)?;
        self.tail.catch_up()
    }
}

impl CatalogReader {
    fn read_record(&mut self, record: batch::Record<'_>) {
        let Records { tail, seal, known } = &*self.records;
        let key_bytes = record.key.unwrap_or_default();
        let key = String::from_utf8_lossy(key_bytes);
        let opened = record.value.map(|sealed| seal.open(tail.journal.topic(), key_bytes, sealed));
        let mut known = known.lock();
        if key == record::FLEET && !matches!(opened, None | Some(Err(Unopened::Forged))) {
            known.is_secret_wrong = matches!(opened, Some(Err(_)));
        }
        let (found, fault) = match opened {
            None => (Found::Tombstone, "it is a tombstone"),
            Some(Err(Unopened::OtherSecret)) => (Found::Unsigned, "it is signed with a secret that this server lacks"),
            Some(Err(Unopened::Forged)) => (Found::Unsigned, "its signature is wrong"),
            Some(Ok((json, secret))) => {
                (Record::parse(json).map_or(Found::Unsigned, |it| Found::Signed(it, secret)), "it is not Spout's")
            }
        };
        let shown = format!("{key:.200}");
        if !known.catalog.read(&key, found, Timestamp::now()) {
            self.ignored.insert(shown, (record.offset, fault));
        } else if record.offset < self.first_end {
            // What was mended before this server started is no news.
            self.ignored.remove(&shown);
        }
    }

    fn log_ignored(&mut self) {
        let ignored = std::mem::take(&mut self.ignored);
        if let Some((key, (offset, fault))) = ignored.first_key_value() {
            let others = if ignored.len() > 1 { format!(", as are {} more", ignored.len() - 1) } else { String::new() };
            tracing::error!(
                "topic {} partition 0 offset {offset}, with the key {key:?}, is ignored{others}: {fault}. Check each \
                 server's `fleet.secret`, and that nobody else may write the topic",
                self.records.tail.journal.topic()
            );
        }
    }
}

impl Reader for CatalogReader {
    fn begin(&mut self, extent: Range<JournalPlace>) -> anyhow::Result<JournalPlace> {
        self.records.catalog().begin_again();
        self.first_end = extent.end.offset;
        Ok(extent.start)
    }

    fn read(&mut self, records: Option<&Batch>, place: JournalPlace) {
        records.into_iter().flat_map(Batch::iter).for_each(|record| self.read_record(record));
        if place.offset >= self.first_end {
            self.log_ignored();
        }
        if records.is_some() {
            self.records.wake_watchers();
        }
    }
}
