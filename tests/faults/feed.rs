//! Writes the input at a pace, and remembers where each record went.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use spouthost_tests::Producer;

use crate::history::{Input, Partition, Source, now};
use crate::plan::Plan;
use crate::table;
use crate::workload::{KEYS, Kind, Topics};

const TICK: Duration = Duration::from_millis(50);

/// Good records for the stream `side` in each tick, beside the plan's. Only their success tells poison from an outage.
const SIDE_RECORDS_A_TICK: usize = 4;

/// One record in this many goes to the minor topic.
const MINOR_SHARE: u64 = 23;

/// A fault's bad records are this far apart, so that their batches hold good ones too.
const BAD_SPACING: u64 = 29;

pub(crate) struct Feed<'a> {
    writer: Mutex<Writer<'a>>,
    /// The plan's records are cut into one share for the opening and one for each fault. This many may be written.
    shares: AtomicU32,
    /// Bad records that faults have asked for.
    bad: Mutex<VecDeque<Kind>>,
    is_written: AtomicBool,
    is_stopped: AtomicBool,
}

/// The only writer of the input topics, so it knows each record's offset.
pub(crate) struct Writer<'a> {
    topics: &'a Topics,
    producer: Producer,
    ends: BTreeMap<Source, Vec<i64>>,
    inputs: Vec<Input>,
    /// Each partition's plain records, which later ones may repeat.
    originals: BTreeMap<Partition, Vec<u64>>,
}

/// Stops the feed when it is dropped, as it also is when a panic cuts the run short.
pub(crate) struct StopOnDrop<'f, 'a>(pub(crate) &'f Feed<'a>);

impl<'a> Feed<'a> {
    pub(crate) fn new(topics: &'a Topics) -> Self {
        let ends = [Source::Main, Source::Minor].map(|source| (source, topics.input(source).ends())).into();
        let writer = Writer {
            topics,
            producer: topics.main.kafka().producer(&[]),
            ends,
            inputs: Vec::new(),
            originals: BTreeMap::new(),
        };
        Feed {
            writer: writer.into(),
            shares: 1.into(),
            bad: Mutex::default(),
            is_written: false.into(),
            is_stopped: false.into(),
        }
    }

    /// Writes a share in each `pace`, and holds back those of faults that are late, so that every fault meets traffic.
    pub(crate) fn run(&self, plan: &Plan) {
        let share = plan.records.div_ceil(u64::from(plan.faults) + 1);
        let mut written = 0;
        let mut last = Instant::now();
        while !self.is_stopped.load(Relaxed) {
            sleep(TICK);
            let mut writer = self.writer();
            let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
            let due = written + (share as f64 * elapsed.div_duration_f64(plan.pace)).ceil() as u64;
            let due = due.min(share * u64::from(self.shares.load(Relaxed))).min(plan.records);

            let mut kinds: Vec<Kind> = (written..due).map(|number| self.kind(number)).collect();
            kinds.extend([Kind::Side; SIDE_RECORDS_A_TICK]);
            let records = (writer.next_id()..).zip(kinds).map(|(id, kind)| (writer.partition_for(id), kind)).collect();
            writer.write(records);
            written = due;
            self.is_written.store(written == plan.records, Relaxed);
        }
    }

    /// Locks the writer. The feed writes nothing while the lock is held.
    pub(crate) fn writer(&self) -> MutexGuard<'_, Writer<'a>> {
        self.writer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn release_share(&self) {
        self.shares.fetch_add(1, Relaxed);
    }

    /// Puts records of these kinds among the next ones.
    pub(crate) fn mix_in(&self, kinds: impl IntoIterator<Item = Kind>) {
        self.bad.lock().unwrap().extend(kinds);
    }

    /// Whether all the plan's records are written.
    pub(crate) fn is_written(&self) -> bool {
        self.is_written.load(Relaxed)
    }

    pub(crate) fn inputs(&self) -> Vec<Input> {
        self.writer().inputs.clone()
    }

    fn kind(&self, number: u64) -> Kind {
        let bad = if number.is_multiple_of(BAD_SPACING) { self.bad.lock().unwrap().pop_front() } else { None };
        bad.unwrap_or(Kind::usual(number))
    }
}

impl Drop for StopOnDrop<'_, '_> {
    fn drop(&mut self) {
        self.0.is_stopped.store(true, Relaxed);
    }
}

impl Writer<'_> {
    pub(crate) fn ends(&self, source: Source) -> Vec<i64> {
        self.ends[&source].clone()
    }

    /// Reads a topic's ends again, after a fault has changed the topic.
    pub(crate) fn start_over(&mut self, source: Source) {
        let topic = self.topics.input(source);
        self.ends.insert(source, topic.ends());
        // The old producer would not hear of a new partition for minutes, and a cut log has forgotten its sequence.
        self.producer = topic.kafka().producer(&[]);
    }

    /// Writes the usual mix to a partition until it ends at `end`.
    pub(crate) fn fill_to(&mut self, partition: Partition, end: i64) {
        let offsets = self.ends[&partition.source][partition.number as usize]..end;
        self.write((self.next_id()..).zip(offsets).map(|(id, _)| (partition, Kind::usual(id))).collect());
    }

    fn next_id(&self) -> u64 {
        self.inputs.len() as u64
    }

    fn partition_for(&self, id: u64) -> Partition {
        let source = if id.is_multiple_of(MINOR_SHARE) { Source::Minor } else { Source::Main };
        Partition { source, number: (id % KEYS % self.ends[&source].len() as u64) as i32 }
    }

    /// Makes some plain records trap, and some repeat a recent record or an old one.
    fn vary(&mut self, id: u64, partition: Partition) -> Kind {
        let originals = self.originals.entry(partition).or_default();
        match (id % 14, originals.last()) {
            _ if id % 9001 == 3000 => Kind::Traps,
            (0, Some(&recent)) => Kind::Repeat(recent),
            (7, Some(_)) => Kind::Repeat(originals[originals.len() / 2]),
            _ => {
                originals.push(id);
                Kind::Plain
            }
        }
    }

    fn write(&mut self, records: Vec<(Partition, Kind)>) {
        let time = now();
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for (partition, kind) in records {
            let id = self.next_id();
            let kind = if kind == Kind::Plain && self.topics.has_state { self.vary(id, partition) } else { kind };
            let end = &mut self.ends.get_mut(&partition.source).expect("a source")[partition.number as usize];
            self.inputs.push(Input {
                id,
                key: kind.key(id),
                partition,
                offset: *end,
                time,
                expected: kind.expected(),
                is_counted: kind.is_counted(),
            });
            *end += 1;
            let record = match self.topics.tables {
                Some(_) => table::change(id, kind),
                None => kind.record(id, self.topics.avro.as_ref()),
            };
            batches.entry(partition.source).or_default().push(record.partition(partition.number));
        }
        for (source, batch) in batches {
            self.producer.send(self.topics.input(source), batch);
        }
    }
}
