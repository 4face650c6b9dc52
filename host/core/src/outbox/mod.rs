//! One sink's tuples, from their release to their verdict: who waits for whom, and who may go next.

mod batches;
mod destinations;
mod in_flight;
mod lanes;
mod pace;
mod rounds;
mod search;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use self::batches::{Batcher, Membership, Seat};
pub(crate) use self::in_flight::InFlight;
use self::lanes::{HeldLane, Lane};
pub(crate) use self::pace::Pace;
use self::rounds::Rounds;
pub(crate) use self::search::Whereabouts;
use crate::health::{Health, Suspicion};
use crate::run::{Run, RunId};
use crate::{Availability, Backoff, PartitionId, Records, SinkPolicy, SinkSpec, Tuples};

/// Under at-most-once, the most tuples that a bulk sink holds. They are committed, so a crash loses them.
const BULK_ROOM: usize = 16_384;

/// A parcel's place in line, which it keeps through retries: its run, and its first tuple.
type Place = (RunId, usize);

/// What a parcel that is put aside waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Until {
    /// The end of its back-off.
    Time(Instant),
    /// The end of its partition's pause.
    Resumed,
    /// The opening of this destination.
    Open(u64),
}

/// Consecutive tuples of one run, or one dead letter.
#[derive(Clone, Debug)]
pub(crate) struct Parcel {
    pub(crate) partition: PartitionId,
    pub(crate) run: RunId,
    /// For a dead letter, how far its record's offset is from the run's first.
    pub(crate) tuples: Range<usize>,
    /// No tuple comes from a lower offset. For a parcel that was made as a single tuple, this is its offset.
    pub(crate) offset: i64,
    /// The lane that it holds.
    pub(crate) lane: Option<Lane>,
    /// The first id of its last sending.
    pub(crate) sent_as: u64,
    pub(crate) alone: bool,
    /// Set once the sink has answered it by saying that it is unavailable.
    pub(crate) suspicion: Option<Suspicion>,
    /// Set if its sink takes batches.
    pub(crate) membership: Option<Membership>,
}

impl Parcel {
    pub(crate) fn new(partition: PartitionId, run: RunId, tuples: Range<usize>, offset: i64) -> Self {
        Self { partition, run, tuples, offset, lane: None, sent_as: 0, alone: false, suspicion: None, membership: None }
    }

    pub(crate) fn len(&self) -> usize {
        self.tuples.len()
    }

    /// The tuples at these places within the parcel.
    pub(crate) fn part(&self, range: Range<usize>) -> Self {
        let tuples = self.tuples.start + range.start..self.tuples.start + range.end;
        Self { tuples, ..self.clone() }
    }

    fn place(&self) -> Place {
        (self.run, self.tuples.start)
    }
}

pub(crate) struct Outbox {
    pub(crate) name: Arc<str>,
    pub(crate) policy: SinkPolicy,
    pub(crate) health: Health,
    pub(crate) in_flight: InFlight,
    pub(crate) batcher: Option<Batcher>,
    pub(crate) pace: Option<Pace>,
    /// How many more tuples the sink itself can take.
    pub(crate) room: usize,
    /// What the sink says of itself.
    pub(crate) availability: Availability,
    /// What the sink says of each destination that is not open.
    pub(crate) destinations: BTreeMap<u64, Availability>,
    /// The reason and the time of the last notice of an outage, until its end is announced.
    pub(crate) last_notice: Option<(Arc<str>, Instant)>,
    /// Oldest first, which keeps the commit point moving.
    ready: BTreeMap<Place, Parcel>,
    deferred: BTreeMap<(Until, Place), Parcel>,
    lanes: HashMap<Lane, HeldLane, foldhash::fast::RandomState>,
    /// Tuples in the three collections above.
    waiting: usize,
    rounds: Option<Rounds>,
}

impl Outbox {
    pub(crate) fn new(SinkSpec { name, policy }: SinkSpec) -> Self {
        Self {
            name,
            policy,
            health: Health::default(),
            in_flight: InFlight::default(),
            batcher: None,
            pace: None,
            room: usize::MAX,
            availability: Availability::Open,
            destinations: BTreeMap::new(),
            last_notice: None,
            ready: BTreeMap::new(),
            deferred: BTreeMap::new(),
            lanes: HashMap::default(),
            waiting: 0,
            rounds: None,
        }
    }

    pub(crate) fn is_bulk(&self) -> bool {
        self.policy == SinkPolicy::Bulk
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.waiting == 0 && self.in_flight.tuples() == 0
    }

    pub(crate) fn takes_tuples(&self) -> bool {
        #[cfg(feature = "sabotage")]
        if crate::sabotage::blocks_whole_sink() && !self.destinations.is_empty() {
            return false;
        }
        self.room > 0 && self.availability.takes_tuples()
    }

    pub(crate) fn queue(&mut self, parcel: Parcel) {
        self.waiting += parcel.len();
        if let Some(parcel) = self.rejoin_lane(parcel) {
            self.ready.insert(parcel.place(), parcel);
        }
    }

    /// Queues a tuple that was refused together with others, so that the one at fault comes to stand alone.
    pub(crate) fn queue_suspect(&mut self, parcel: Parcel) {
        if self.is_bulk() {
            self.rounds.get_or_insert_default().note_refused();
        }
        self.queue(Parcel { alone: !self.is_bulk() && self.batcher.is_none(), ..parcel });
    }

    /// Notes that the sink is sent a parcel, or a batch of them.
    pub(crate) fn note_request(&mut self, now: Instant, backoff: Backoff) {
        self.health.note_sent(now, backoff);
        if let Some(pace) = &mut self.pace {
            pace.note_request(now);
        }
    }

    pub(crate) fn note_sent(&mut self, parcel: Parcel) {
        self.room -= parcel.len();
        if let Some(rounds) = &mut self.rounds {
            rounds.note_sent(parcel.len());
        }
        self.in_flight.insert(parcel);
    }

    pub(crate) fn defer(&mut self, parcel: Parcel, until: Until) {
        self.waiting += parcel.len();
        if let Some(parcel) = self.rejoin_lane(parcel) {
            self.deferred.insert((until, parcel.place()), parcel);
        }
    }

    /// Puts the parcels that waited for the end of this partition's pause back in line.
    pub(crate) fn resume(&mut self, partition: PartitionId) {
        let due = self.deferred.extract_if(.., |&(until, _), it| until == Until::Resumed && it.partition == partition);
        self.ready.extend(due.map(|((_, place), parcel)| (place, parcel)));
    }

    /// The next parcel that may be sent, cut to what the sink can take.
    pub(crate) fn next(&mut self, now: Instant) -> Option<Parcel> {
        let room = self.room_at(now)?;
        let first = self.pick()?;
        if first.alone && self.in_flight.tuples() > 0 {
            return None;
        }
        let most = if first.alone { 1 } else { room };
        let place = first.place();
        let parcel = self.ready.remove(&place)?;
        let taken = parcel.len().min(most);
        if taken < parcel.len() {
            let rest = parcel.part(taken..parcel.len());
            self.ready.insert(rest.place(), rest);
        }
        self.waiting -= taken;
        let alone = parcel.alone || self.rounds.as_ref().is_some_and(Rounds::is_of_one);
        Some(Parcel { alone, ..parcel.part(0..taken) })
    }

    /// Ends the back-offs that are over, and says how many tuples may be sent now, if any.
    fn room_at(&mut self, now: Instant) -> Option<usize> {
        while let Some(due) = self.deferred.first_entry().filter(|first| first.key().0 <= Until::Time(now)) {
            let parcel = due.remove();
            self.ready.insert(parcel.place(), parcel);
        }
        if self.in_flight.tuples() == 0 {
            self.rounds = self.rounds.take().and_then(Rounds::next);
        }
        Some(self.room_to_send()).filter(|&room| room > 0 && self.not_before() <= Some(now))
    }

    /// The time before which the sink's health or its rate lets nothing be sent.
    fn not_before(&self) -> Option<Instant> {
        self.health.not_before().max(self.pace.as_ref().and_then(Pace::not_before))
    }

    /// The oldest parcel. Probes work inwards from both ends instead, in case the oldest are simply bad records.
    fn pick(&self) -> Option<&Parcel> {
        let may_be_bad = !self.is_bulk() && self.ready.values().next()?.membership.is_none_or(|it| it.failures > 0);
        let probes = self.health.probes().filter(|_| may_be_bad).unwrap_or(0) as usize;
        let steps = (probes / 2).checked_rem(self.ready.len())?;
        if probes.is_multiple_of(2) { self.ready.values().nth(steps) } else { self.ready.values().nth_back(steps) }
    }

    fn room_to_send(&self) -> usize {
        let own = match self.policy {
            _ if !self.takes_tuples() || self.in_flight.has_alone() => 0,
            // Cancelled tuples no longer count against the bound, so they must be gone before more are added.
            SinkPolicy::Bulk if self.in_flight.has_cancelled() => 0,
            SinkPolicy::Bulk => self.rounds.as_ref().map_or(usize::MAX, Rounds::room),
            SinkPolicy::Single { concurrency, .. } => match &self.batcher {
                Some(batcher) => batcher.room(concurrency),
                None => concurrency.saturating_sub(self.in_flight.tuples()),
            },
        };
        own.min(self.room)
    }

    /// Under at-most-once, how many more tuples may be committed for this sink.
    pub(crate) fn room_to_commit(&self) -> usize {
        let capacity = match self.policy {
            _ if !self.availability.allows_commit() => 0,
            _ if self.health.is_down() => 1,
            SinkPolicy::Bulk => BULK_ROOM,
            SinkPolicy::Single { concurrency, .. } => {
                concurrency.saturating_mul(self.batcher.as_ref().map_or(1, |it| it.limits.records))
            }
        };
        capacity.saturating_sub(self.in_flight.tuples()).min(self.room).saturating_sub(self.waiting)
    }

    /// Drops the parcels that wait their turn with nothing but tuples of these records of the run.
    pub(crate) fn discard<R: Records, T: Tuples>(
        &mut self,
        sink: usize,
        partition: PartitionId,
        run: &Run<R, T>,
        records: Range<usize>,
    ) {
        // Tuples that an earlier rewind cut off the run go with its last record.
        let is_tail = records.end == run.slice.len();
        let tuples = run.tuples_of(sink, records);
        if self.waiting > 0 && !self.lanes.is_empty() {
            for tuple in tuples.clone().rev() {
                let held = self.lane(partition, || run.key(sink, tuple)).and_then(|lane| self.lanes.get_mut(&lane));
                if let Some(HeldLane { waiters, .. }) = held
                    && let Ok(index) = waiters.binary_search_by_key(&(run.id, tuple), Parcel::place)
                {
                    waiters.remove(index);
                    self.waiting -= 1;
                }
            }
        }
        let end = if is_tail { usize::MAX } else { tuples.end };
        let dropped = self.ready.extract_if((run.id, tuples.start)..(run.id, end), |_, it| it.tuples.end <= end);
        let dropped: Vec<_> = dropped.map(|(_, parcel)| parcel).collect();
        self.forget(&dropped);
    }

    /// Drops the parcels of `partition` at and above `offset` that are put aside.
    pub(crate) fn discard_retries(&mut self, partition: PartitionId, offset: i64) {
        let dropped = self.deferred.extract_if(.., |_, it| it.partition == partition && it.offset >= offset);
        let dropped: Vec<_> = dropped.map(|(_, parcel)| parcel).collect();
        self.forget(&dropped);
    }

    /// Drops the unsent dead letters of `partition` at and above `offset`, and returns them.
    pub(crate) fn discard_letters(&mut self, partition: PartitionId, offset: i64) -> Vec<Parcel> {
        let dropped = self.ready.extract_if(.., |_, it| it.partition == partition && it.offset >= offset);
        let dropped: Vec<_> = dropped.map(|(_, parcel)| parcel).collect();
        self.forget(&dropped);
        dropped
    }

    fn forget(&mut self, dropped: &[Parcel]) {
        for parcel in dropped {
            self.waiting -= parcel.len();
            self.finish(parcel);
        }
    }

    /// When something changes by time alone.
    pub(crate) fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let retry = self.deferred.keys().next().and_then(|&(until, _)| match until {
            Until::Time(time) => Some(time),
            Until::Resumed | Until::Open(_) => None,
        });
        let filling = self.batcher.as_ref().and_then(|batcher| batcher.fills_until);
        let resume = self.not_before().max(filling).filter(|&time| time > now && !self.ready.is_empty());
        [retry, resume, self.in_flight.next_timeout()].into_iter().flatten().min()
    }
}
