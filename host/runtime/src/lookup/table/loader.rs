//! The thread that reads a table's topic to its end, and then follows it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use spouthost_core::cluster::TopicId;

use super::row::{Row, RowReader};
use super::{ROWS, Shared};
use crate::config::Decode;
use crate::kafka::{ClientSetup, Followed, Follower, OffsetReader, Survey};
use crate::lookup::LookupSetup;
use crate::model::LogThrottle;
use crate::registry::{CodingError, RecordDecoder};
use crate::store::Store;
use crate::tenant::ThreadCpu;
use crate::{Offsets, invalid};

/// The wait after trouble.
const PAUSE: Duration = Duration::from_secs(1);

/// About the most bytes of records in one change of the store, or the part of a tenant's memory.
const ROUND_BYTES: usize = 8 << 20;
const ROUND_PART: usize = 32;

pub(super) struct Loader {
    setup: Arc<LookupSetup>,
    shared: Arc<Shared>,
    reader: OffsetReader,
    rows: RowReader,
    table: Option<Loaded>,
    follower: Option<Follower>,
    /// When to look for new partitions, and whether the topic is still the same.
    survey_at: Instant,
    wake: (Sender<()>, Receiver<()>),
    warnings: LogThrottle,
}

/// A store, and how much of the topic it has.
struct Loaded {
    store: Arc<Store>,
    topic_id: Option<TopicId>,
    positions: Offsets,
    /// The offsets that it must reach before it answers.
    ends: Offsets,
    is_shown: bool,
}

impl Loader {
    pub(super) fn new(setup: Arc<LookupSetup>, shared: Arc<Shared>, decode: Decode) -> anyhow::Result<Self> {
        let decoder = |is_wanted: bool, parts| match (is_wanted, &setup.registry) {
            (false, _) => Ok(None),
            (true, Some(registry)) => Ok(Some(RecordDecoder::new(registry, parts))),
            (true, None) => Err(invalid!("decoding needs a schema registry: give its `url` in [schema_registry]")),
        };
        let key = decoder(decode.key, Decode { value: false, ..decode })?;
        let value = decoder(decode.value, Decode { key: false, ..decode })?;
        let mut properties = setup.pipeline.kafka.clone();
        properties.set("isolation.level", "read_committed")?;
        Ok(Self {
            reader: OffsetReader::new(&properties)?,
            rows: RowReader { key, value },
            setup,
            shared,
            table: None,
            follower: None,
            survey_at: Instant::now(),
            wake: crossbeam_channel::bounded(1),
            warnings: LogThrottle::new(10, Duration::from_secs(60)),
        })
    }

    /// Runs until the table is `gone`.
    pub(super) fn run(mut self, gone: &Receiver<()>) {
        let cpu = self.setup.tenant.clone().map(ThreadCpu::start);
        loop {
            let round = self.make_round();
            self.show(round.as_ref().err().map(|error| format!("{error:#}")));
            let mut pause = cpu.as_ref().map_or(Duration::ZERO, ThreadCpu::pay);
            match round {
                Ok(true) => {}
                Ok(false) => crossbeam_channel::select! {
                    recv(gone) -> _ => return,
                    recv(self.wake.1) -> _ => {}
                    default(self.survey_at.saturating_duration_since(Instant::now())) => {}
                },
                Err(_) => (self.follower, pause) = (None, PAUSE),
            }
            if gone.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                return;
            }
        }
    }

    /// Returns whether more records may be there already. After an error, reading goes on from the store's positions.
    fn make_round(&mut self) -> anyhow::Result<bool> {
        self.table.take_if(|table| table.is_shown && self.shared.status.lock().store.is_none());
        if self.table.is_none() || self.follower.is_none() || self.survey_at <= Instant::now() {
            self.survey()?;
        }
        let (table, follower) = self.table.as_mut().zip(self.follower.as_mut()).context("the table is not open")?;
        table.store.check_room().context("the table cannot be written")?;
        let mut room = self.setup.clients.memory.map_or(ROUND_BYTES, |memory| ROUND_BYTES.min(memory / ROUND_PART));
        let mut batches = Vec::new();
        while room > 0
            && let Some(followed) = follower.next()?
        {
            room = room.saturating_sub(followed.records.as_ref().map_or(0, |records| records.bytes(0..records.len())));
            batches.push(followed);
        }
        self.apply(batches).map(|()| room == 0)
    }

    fn apply(&mut self, batches: Vec<Followed>) -> anyhow::Result<()> {
        let (mut rows, mut positions) = (Vec::<Row>::new(), Offsets::new());
        for Followed { partition, records, position } in batches {
            for (records, record) in records.iter().flat_map(|records| records.iter().map(move |it| (records, it))) {
                match self.rows.read(&record, records) {
                    Ok(row) => rows.push(row),
                    Err(CodingError::Invalid(why)) if self.warnings.admit(Instant::now()) => {
                        tracing::warn!("{partition} offset {} is left out of its table: {why}", record.offset);
                    }
                    Err(CodingError::Invalid(_)) => {}
                    Err(outage) => return Err(outage).context("the schema registry is unavailable"),
                }
            }
            positions.insert(partition, position);
        }
        let Some(mut table) = self.table.take() else { return Ok(()) };
        if !rows.is_empty() {
            // In the keys' order each page is visited once. The sort is stable, so a key's last record still wins.
            rows.sort_by(|one, other| one.key.cmp(&other.key));
            let count = table.store.change(|changes| {
                let mut table = changes.table(ROWS)?;
                rows.iter().try_for_each(|row| table.put(&row.key, row.value.as_deref()).map(drop))?;
                table.len()
            });
            self.shared.status.lock().rows = count.context("the table cannot be written")?;
        }
        table.positions.extend(positions);
        self.table = Some(table);
        Ok(())
    }

    fn survey(&mut self) -> anyhow::Result<()> {
        let (topic, tenant) = (&self.shared.topic, self.setup.tenant.as_ref());
        if let Some(tenant) = tenant {
            ensure!(
                tenant.may_read(topic),
                "tenant {} may not read topic {topic}: see `read` in the host file",
                tenant.name()
            );
        }
        let Survey { id, logs } = self.reader.survey(topic, |_| true)?;
        self.survey_at = Instant::now() + self.setup.pipeline.source.refresh;
        // A follower that runs would itself notice a position outside the log.
        let has_failed = self.follower.is_none();
        let is_outside = |table: &Loaded| {
            let holds = |(partition, at): (_, &i64)| {
                logs.get(partition).is_some_and(|log| (log.offsets.start..=log.offsets.end).contains(at))
            };
            has_failed && !table.positions.iter().all(holds)
        };
        if self.table.take_if(|table| table.topic_id != id || is_outside(table)).is_some() {
            tracing::warn!("topic {topic} no longer holds what its table was read from, so the table is loaded again");
        }
        let mut table = match self.table.take() {
            Some(table) => table,
            None => {
                *self.shared.status.lock() = super::Status::default();
                self.follower = None;
                let store = Arc::new(Store::temporary(&self.setup.folder, tenant)?);
                Loaded { store, topic_id: id, positions: Offsets::new(), ends: Offsets::new(), is_shown: false }
            }
        };
        let new = logs.iter().filter(|(partition, _)| !table.positions.contains_key(partition));
        let new = Offsets::from_iter(new.map(|(partition, log)| (partition.clone(), log.offsets.start)));
        table.positions.extend(new.clone());
        if table.ends.is_empty() || self.follower.is_none() {
            // After trouble too, it catches up before it answers again.
            table.ends = logs.into_iter().map(|(partition, log)| (partition, log.offsets.end)).collect();
        }
        let table = self.table.insert(table);
        match &mut self.follower {
            Some(follower) => follower.read(&new),
            None => {
                let wake = self.wake.0.clone();
                let clients =
                    ClientSetup { waker: Arc::new(move || _ = wake.try_send(())), ..self.setup.clients.clone() };
                self.follower.insert(Follower::new(&self.setup.pipeline.kafka, clients)?).read(&table.positions)
            }
        }
    }

    /// Tells those who look things up how the table stands.
    fn show(&mut self, trouble: Option<String>) {
        let mut status = self.shared.status.lock();
        let could_answer = status.store.is_some() && status.trouble.is_none();
        if let Some(why) = trouble.as_ref().filter(|_| status.trouble != trouble) {
            tracing::warn!("the table of topic {} cannot follow it, so its records wait: {why}", self.shared.topic);
        }
        status.trouble = trouble;
        status.load_lag = self.table.as_ref().map(Loaded::lag);
        let was_lost = self.table.as_ref().is_some_and(|table| table.is_shown) && status.store.is_none();
        if !was_lost {
            status.store = self.table.as_ref().filter(|table| table.lag() == 0).map(|table| table.store.clone());
            self.table.iter_mut().for_each(|table| table.is_shown = status.store.is_some());
        }
        if !could_answer && status.store.is_some() && status.trouble.is_none() {
            tracing::info!("the table of topic {} is loaded, with {} rows", self.shared.topic, status.rows);
            (self.setup.on_ready)();
        }
        self.shared.changed.notify_all();
    }
}

impl Loaded {
    fn lag(&self) -> u64 {
        let left = |(partition, end): (_, &i64)| (end - self.positions.get(partition).unwrap_or(&0)).max(0) as u64;
        self.ends.iter().map(left).sum()
    }
}
