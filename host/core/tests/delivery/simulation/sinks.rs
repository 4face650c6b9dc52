//! The sinks and the dead-letter topic. Verdicts come late, out of order, twice or never.

use std::ops::Range;
use std::time::{Duration, Instant};

use spouthost_core::{DeadLetter, Guarantee, Sending, SinkPolicy, Verdict};

use super::batches::for_each_tuple;
use super::event::{Event, Item, Kind, MemberId};
use super::plan::{Flaw, pick};
use super::world::{Task, World};
use crate::fakes::{Batch, Output};

#[derive(Clone, Copy)]
pub(super) struct Outage {
    pub(super) until: Instant,
    /// Whether the sink says that it is unavailable. If not, it fails all it is sent.
    pub(super) is_declared: bool,
}

/// One sending, on its way.
pub(super) struct Request {
    member: MemberId,
    sink: usize,
    first_id: u64,
    items: Vec<Item>,
    alone: bool,
    transaction: u64,
}

/// What a member remembers of an id until its verdict.
pub(super) struct Pending {
    item: Item,
    /// Whether it is in a batch with others.
    has_company: bool,
    is_cancelled: bool,
    times_out_at: Option<Instant>,
}

impl Pending {
    fn share_of(&self, verdict: &Verdict) -> Verdict {
        if self.has_company { for_each_tuple(verdict) } else { verdict.clone() }
    }
}

impl World {
    pub(super) fn send_tuples(&mut self, member: MemberId, sending: &Sending<Output>) {
        self.send(member, sending.sink, sending.first_id, self.items_of(sending), sending.alone);
    }

    pub(super) fn items_of(&self, sending: &Sending<Output>) -> Vec<Item> {
        let (sink, tuples) = (sending.sink, sending.tuples.of(sending.sink));
        let item = |index: usize| {
            let tuple = tuples[index];
            let kind = Kind::Tuple(tuples[..index].iter().rev().take_while(|it| it.offset == tuple.offset).count());
            self.item(tuple.partition, tuple.offset, sink, kind)
        };
        sending.range.clone().map(item).collect()
    }

    pub(super) fn send_letter(&mut self, member: MemberId, letter: &DeadLetter<Batch>) {
        let sink = self.plan.sinks.len();
        let (offset, kind) = (letter.records.offsets[letter.index], Kind::Letter { payload: letter.payload });
        self.send(member, sink, letter.id, vec![self.item(letter.records.partition, offset, sink, kind)], letter.alone);
    }

    pub(super) fn cancel(&mut self, member: MemberId, id: u64) {
        let now = self.now;
        let Some(pending) = self.process(member).pending.get_mut(&id) else { return };
        pending.is_cancelled = true;
        if pending.times_out_at.is_some_and(|time| time <= now) {
            let (item, verdict) = (pending.item, pending.share_of(&Verdict::Fail("silence".into())));
            self.process(member).pending.remove(&id);
            self.emit(Event::Judged { member, id, item: Some(item), verdict, moved: false });
            // The sink reports its room when it has dropped the request.
            let (sink, verdict) = (item.sink, Verdict::Withdrawn);
            self.soon(Task::Judge { member, sink, ids: id..id + 1, verdict });
        }
    }

    pub(super) fn arrive(&mut self, request: Request) {
        let Request { member, sink, first_id, .. } = request;
        let (mut shared, mut verdicts) = (self.fate_of_all(&request), Vec::new());
        if self.plan.batching(sink).is_some() {
            shared = shared.or_else(|| Some(self.fate_of_batch(member, first_id, &request.items)));
        }
        for (id, &item) in (first_id..).zip(&request.items) {
            let verdict = self.withdrawal(&request, id).or_else(|| shared.clone()).unwrap_or_else(|| self.fate(item));
            if verdict == Verdict::Ack || may_have_arrived(&verdict) && self.random.bool() {
                self.take_effect(&request, item);
            }
            verdicts.push(verdict);
        }
        if verdicts[0] != Verdict::Withdrawn && self.start_timeout(&request) && self.strikes(self.plan.rates.silence) {
            return;
        }
        let mut ids = first_id..first_id;
        for alike in verdicts.chunk_by(|one, other| one == other) {
            ids = ids.end..ids.end + alike.len() as u64;
            let time = self.after_latency();
            self.schedule(time, Task::Judge { member, sink, ids: ids.clone(), verdict: alike[0].clone() });
            if self.strikes(self.plan.rates.stray_verdict) {
                let time = time.max(self.after_latency());
                let verdict = if self.random.bool() { Verdict::Ack } else { Verdict::Fail("again".into()) };
                let ids = if self.random.u8(..4) == 0 { u64::MAX - 3..u64::MAX } else { ids.clone() };
                self.schedule(time, Task::Judge { member, sink, ids, verdict });
            }
        }
    }

    pub(super) fn judge(&mut self, id: MemberId, sink: usize, ids: Range<u64>, verdict: &Verdict) {
        let now = self.now;
        let Some(process) = self.tell(id) else { return };
        let before = process.statuses();
        process.core().handle_verdict(sink, ids.clone(), verdict, now);
        // A range of ids cannot tell which of them moved something.
        let moved = ids.end - ids.start == 1 && before != process.statuses();
        let judged = Vec::from_iter(ids.clone().map(|id| process.pending.remove(&id)));
        self.report_room(id, sink);
        for (sending, pending) in ids.zip(judged) {
            let verdict = pending.as_ref().map_or_else(|| verdict.clone(), |it| it.share_of(verdict));
            self.emit(Event::Judged { member: id, id: sending, item: pending.map(|it| it.item), verdict, moved });
        }
    }

    pub(super) fn report_room(&mut self, member: MemberId, sink: usize) {
        let room = self.plan.sink_room;
        let (Some(process), Some(room)) = (self.tell(member), room) else { return };
        let taken = process.pending.values().filter(|pending| pending.item.sink == sink).count();
        process.core().set_sink_room(sink, room.saturating_sub(taken));
    }

    fn item(&self, batch: usize, offset: i64, sink: usize, kind: Kind) -> Item {
        let (lease, records) = &self.batches[batch];
        let record = records.iter().find(|record| record.offset == offset).unwrap().id;
        Item { lease: *lease, offset, sink, kind, record }
    }

    pub(super) fn send(&mut self, member: MemberId, sink: usize, first_id: u64, items: Vec<Item>, alone: bool) {
        let is_batch = self.plan.batching(sink).is_some();
        for (id, &item) in (first_id..).zip(&items) {
            let pending =
                Pending { item, has_company: is_batch && items.len() > 1, is_cancelled: false, times_out_at: None };
            self.process(member).pending.insert(id, pending);
            self.emit(Event::Sent { id, item, alone, request: if is_batch { first_id } else { id } });
        }
        let mut time = self.after_latency();
        if self.plan.is_bulk(sink) {
            time = time.max(self.process(member).busy_until[sink]);
            self.process(member).busy_until[sink] = time;
        }
        let transaction = self.process(member).producer.transaction;
        self.schedule(time, Task::Arrive(Request { member, sink, first_id, items, alone, transaction }));
    }

    fn withdrawal(&mut self, request: &Request, id: u64) -> Option<Verdict> {
        let pending = self.processes.get(&request.member)?.pending.get(&id).filter(|it| !it.has_company)?;
        let withdraws = if pending.is_cancelled {
            self.random.bool()
        } else {
            !self.plan.is_bulk(request.sink) && self.strikes(self.plan.rates.withdrawal)
        };
        withdraws.then_some(Verdict::Withdrawn)
    }

    /// An outage, or a broker's refusal of a whole batch for the sake of one record.
    fn fate_of_all(&mut self, request: &Request) -> Option<Verdict> {
        let is_bulk = self.plan.is_bulk(request.sink);
        if let Some(outage) = self.outages[request.sink].filter(|outage| self.now < outage.until) {
            let retry_after = pick(&mut self.random, [None, None, Some(Duration::from_millis(150))]);
            let may_have_arrived = self.random.u8(..4) == 0;
            let declared = Verdict::Unavailable { reason: "down".into(), may_have_arrived, retry_after };
            return Some(if outage.is_declared || is_bulk { declared } else { Verdict::Fail("broken".into()) });
        }
        // Every other bulk sink is like Kafka. The rest name the tuples that they refuse.
        let refuses_batches = is_bulk && (request.sink as u64 + self.plan.seed).is_multiple_of(2) && !request.alone;
        let is_spoilt = refuses_batches && request.items.iter().any(|&item| self.refusal(item).is_some());
        is_spoilt.then(|| Verdict::Suspect { may_have_arrived: self.random.u8(..4) == 0 })
    }

    pub(super) fn fate(&mut self, item: Item) -> Verdict {
        let is_unlucky = matches!(item.kind, Kind::Tuple(_)) && self.strikes(self.plan.rates.failure);
        self.refusal(item).unwrap_or_else(|| if is_unlucky { Verdict::Fail("unlucky".into()) } else { Verdict::Ack })
    }

    pub(super) fn refusal(&self, Item { lease, offset, sink, kind, .. }: Item) -> Option<Verdict> {
        // Bad records outlast the storm, unless the rules then ask for waiting for ever.
        let presumed_down = self.processes.get(&lease.member).is_some_and(|process| process.presumed_down[sink]);
        let is_mended = self.is_calm() && (self.plan.settings.retry.attempts.is_none() || presumed_down);
        let has_no_probe = self.is_calm() && self.processes.get(&lease.member).is_some_and(|it| it.is_waited_for[sink]);
        match (kind, self.plan.flaw(lease.partition, offset)) {
            (Kind::Letter { payload }, _) => {
                self.plan.refuses_letter(lease.partition, offset, payload).then(|| Verdict::Reject("large".into()))
            }
            (_, Some(Flaw::FailedBy(by))) if by == sink && !is_mended => Some(Verdict::Fail("bad".into())),
            (_, Some(Flaw::RejectedBy(by))) if by == sink => Some(Verdict::Reject("bad".into())),
            (_, Some(Flaw::Upsets(by))) if by == sink && !self.plan.is_bulk(sink) && !is_mended && !has_no_probe => {
                Some(Verdict::Unavailable { reason: "reset".into(), may_have_arrived: true, retry_after: None })
            }
            _ => self.route_refusal(lease.partition, offset, sink),
        }
    }

    fn take_effect(&mut self, request: &Request, item: Item) {
        if !self.plan.is(Guarantee::ExactlyOnce) {
            self.emit(Event::Arrived(item));
        } else if let Some(process) = self.processes.get_mut(&request.member)
            && process.producer.transaction == request.transaction
        {
            process.producer.items.push(item);
        }
    }

    /// Returns whether the core will time the request out.
    fn start_timeout(&mut self, request: &Request) -> bool {
        let times_out = matches!(self.plan.sinks.get(request.sink), Some(SinkPolicy::Single { times_out: true, .. }));
        let (now, timeout) = (self.now, self.plan.settings.retry.timeout);
        if times_out && let Some(process) = self.tell(request.member) {
            process.core().handle_taken(request.sink, request.first_id, now);
            for id in (request.first_id..).take(request.items.len()) {
                process.pending.get_mut(&id).unwrap().times_out_at = Some(now + timeout);
            }
        }
        times_out
    }
}

pub(super) fn may_have_arrived(verdict: &Verdict) -> bool {
    match *verdict {
        Verdict::Suspect { may_have_arrived } | Verdict::Unavailable { may_have_arrived, .. } => may_have_arrived,
        Verdict::Ack | Verdict::Fail(_) => true,
        Verdict::Reject(_) | Verdict::Withdrawn => false,
    }
}
