//! The conversation with one run of a bolt, with no I/O or clock: who is owed a verdict, and who is to blame.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use spouthost_core::Verdict;

use super::message::{self, BoltMessage, HEARTBEAT, NO_TASKS};
use crate::model::frames::Frame;
use crate::model::printable;
use crate::sink::Delivery;

/// Storm sends ticks only to a bolt that asks for them, so many bolts take one for a tuple like any other.
const TICK_ADVICE: &str = r#"if it does not expect ticks, set `tick = "never"` in its [[sink]]"#;

#[derive(Default)]
pub(super) struct Session {
    /// Bytes for the bolt's stdin.
    pub(super) input: Vec<u8>,
    /// Lines for Spout's stdout, which must be written before `verdicts` are reported.
    pub(super) emitted: Vec<u8>,
    pub(super) verdicts: Vec<(u64, Verdict)>,
    /// Whether the pipeline file asked for ticks, so that an emit which is anchored to one is probably meant.
    pub(super) expects_ticks: bool,
    has_anchored_to_tick: bool,
    phase: SessionPhase,
    flights: BTreeMap<u64, Flight>,
    /// Those that are not yet answered.
    heartbeats: VecDeque<Heartbeat>,
    /// When the bolt last finished with a tuple, tick or heartbeat.
    progress: Option<Instant>,
    exception: Option<Exception>,
    timeout: Duration,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum SessionPhase {
    #[default]
    Handshake,
    /// A bolt gives its pid before it sets itself up. Tuples wait, so that none is blamed for a failure to do so.
    SettingUp,
    Ready,
}

struct Flight {
    delivery: Delivery,
    sent: Instant,
}

struct Heartbeat {
    sent: Instant,
    follows_tick: bool,
}

/// An error that the bolt reported, and the tuples that it has failed since. A batching bolt fails all that it holds.
struct Exception {
    reason: Arc<str>,
    failed: Vec<u64>,
}

impl Session {
    pub(super) fn new(handshake: Vec<u8>, timeout: Duration) -> Self {
        Self { input: handshake, timeout, ..Self::default() }
    }

    /// Whether the bolt has answered its first heartbeat.
    pub(super) fn is_ready(&self) -> bool {
        self.phase == SessionPhase::Ready
    }

    pub(super) fn is_idle(&self) -> bool {
        self.flights.is_empty() && self.exception.as_ref().is_none_or(|exception| exception.failed.is_empty())
    }

    pub(super) fn send(&mut self, delivery: Delivery, now: Instant) {
        for (id, tuple) in delivery.tuples_with_ids() {
            message::write_tuple(id, &tuple, &mut self.input);
        }
        self.flights.insert(delivery.first_id, Flight { delivery, sent: now });
    }

    pub(super) fn heartbeat(&mut self, now: Instant) {
        self.input.extend_from_slice(HEARTBEAT);
        self.heartbeats.push_back(Heartbeat { sent: now, follows_tick: false });
    }

    /// A heartbeat follows each tick, as a bolt need not ack one. Its answer shows that the bolt got past the tick.
    pub(super) fn tick(&mut self, every: Duration, now: Instant) {
        message::write_tick(every, &mut self.input);
        self.input.extend_from_slice(HEARTBEAT);
        self.heartbeats.push_back(Heartbeat { sent: now, follows_tick: true });
    }

    /// Whether the bolt has got as far as a tick, and holds no tuple that could be the cause of its trouble.
    fn is_on_tick(&self) -> bool {
        let tick = self.heartbeats.front().filter(|heartbeat| heartbeat.follows_tick);
        self.exception.is_none() && tick.is_some_and(|tick| self.flights.values().all(|flight| flight.sent > tick.sent))
    }

    /// Whether the bolt has owed an answer, and finished nothing, for the whole timeout.
    pub(super) fn is_hung(&self, now: Instant) -> bool {
        let oldest = self.heartbeats.front().map(|heartbeat| heartbeat.sent);
        let waiting_since = oldest.map(|sent| self.progress.map_or(sent, |last| last.max(sent)));
        self.is_ready() && waiting_since.is_some_and(|since| now.duration_since(since) >= self.timeout)
    }

    /// Does not hold `pause`, in which Spout was not listening, against the bolt.
    pub(super) fn excuse(&mut self, pause: Duration) {
        let sent = self.flights.values_mut().map(|flight| &mut flight.sent);
        let heartbeats = self.heartbeats.iter_mut().map(|heartbeat| &mut heartbeat.sent);
        sent.chain(heartbeats).chain(&mut self.progress).for_each(|instant| *instant += pause);
    }

    /// An error means that the bolt can no longer be followed.
    pub(super) fn receive(&mut self, frame: &Frame<'_>, now: Instant) -> anyhow::Result<()> {
        let stray = String::from_utf8_lossy(frame.stray);
        // To pass over a damaged emit would lose it, as the ack comes next.
        if stray.contains(r#""command""#) && stray.contains(r#""emit""#) {
            bail!("wrote an emit that is not JSON, or that has no `end` line");
        }
        message::log(None, &stray);
        let Some(json) = frame.json else { return Ok(()) };
        let Ok(message) = serde_json::from_str::<BoltMessage<'_>>(json) else {
            bail!("wrote JSON that is not a multi-lang message");
        };
        match message.command.as_deref() {
            Some("ack") => self.ack(message.id(), now),
            Some("fail") => self.fail(message.id(), now),
            Some("sync") => self.sync(now),
            Some("emit") => self.emit(&message),
            Some("error") => self.error(&message.text(), now),
            Some("log") => self.log(&message),
            Some("metrics") => {}
            Some(other) => bail!("sent the unknown command `{}`", printable(other)),
            None if message.pid.is_some() && self.phase == SessionPhase::Handshake => {
                self.phase = SessionPhase::SettingUp;
                self.heartbeat(now);
            }
            None => bail!("sent a message with no `command`"),
        }
        Ok(())
    }

    /// The bolt is gone, and `how` says why. Gives every tuple in flight its verdict, and adds to `how` what it knows.
    pub(super) fn end(&mut self, how: &str) -> String {
        let on_tick = self.is_on_tick();
        let how = if on_tick { format!("{how} on a tick tuple ({TICK_ADVICE})") } else { how.to_owned() };
        let reason: Arc<str> = match &self.exception {
            Some(exception) => format!("the bolt {how} after {}", exception.reason).into(),
            None => format!("the bolt {how}").into(),
        };
        let culprit_is_known = on_tick || self.exception.as_ref().is_some_and(|exception| !exception.failed.is_empty());
        self.blame();
        for (id, flight) in std::mem::take(&mut self.flights) {
            let verdict = if culprit_is_known {
                Verdict::Unavailable { reason: reason.clone(), may_have_arrived: true, retry_after: None }
            } else if flight.delivery.alone {
                Verdict::Fail(reason.clone())
            } else {
                Verdict::Suspect { may_have_arrived: true }
            };
            self.verdicts.push((id, verdict));
        }
        how
    }

    fn ack(&mut self, id: Option<u64>, now: Instant) {
        self.progress = Some(now);
        self.blame();
        self.settle(id, Verdict::Ack);
    }

    fn fail(&mut self, id: Option<u64>, now: Instant) {
        self.progress = Some(now);
        match &mut self.exception {
            Some(exception) => exception.failed.extend(id.filter(|id| self.flights.remove(id).is_some())),
            None => self.settle(id, Verdict::Fail("the bolt failed the tuple".into())),
        }
    }

    /// The bolt has read all that was sent before a heartbeat. Only now can silence be held against those tuples:
    /// until then they may have been waiting behind a slow one.
    fn sync(&mut self, now: Instant) {
        self.progress = Some(now);
        if self.phase == SessionPhase::SettingUp {
            self.phase = SessionPhase::Ready;
        }
        // pystorm sends a sync of its own between an error and the fails that belong to it.
        if self.exception.as_ref().is_some_and(|exception| !exception.failed.is_empty()) {
            self.blame();
        }
        let Some(Heartbeat { sent: read_to, .. }) = self.heartbeats.pop_front() else { return };
        let timeout = self.timeout;
        for (id, _) in self.flights.extract_if(.., |_, flight| read_to.duration_since(flight.sent) >= timeout) {
            let reason = format!("the bolt neither acked nor failed the tuple in {timeout:?}");
            self.verdicts.push((id, Verdict::Fail(reason.into())));
        }
    }

    fn emit(&mut self, message: &BoltMessage<'_>) {
        let anchors = message.anchors().filter_map(|id| self.flights.get(&id));
        let records = anchors.flat_map(|flight| flight.delivery.tuples()).map(|tuple| tuple.record());
        message.write_emit(records, &mut self.emitted);
        if message.is_anchored_to_tick() && !std::mem::replace(&mut self.has_anchored_to_tick, true) {
            let advice = format!("the bolt emitted a tuple that is anchored to a tick: {TICK_ADVICE}");
            if self.expects_ticks { tracing::info!("{advice}") } else { tracing::warn!("{advice}") }
        }
        if message.awaits_tasks() {
            self.input.extend_from_slice(NO_TASKS);
        }
    }

    fn error(&mut self, text: &str, now: Instant) {
        self.blame();
        let reason = summary(text);
        if self.is_on_tick() {
            return tracing::error!("the bolt failed on a tick tuple with {reason}: {TICK_ADVICE}");
        }
        message::log(Some(4), &reason);
        if self.is_ready() {
            self.exception = Some(Exception { reason: reason.into(), failed: Vec::new() });
            // If the bolt lives, the answer ends the list of failed tuples.
            self.heartbeat(now);
        }
    }

    fn log(&mut self, message: &BoltMessage<'_>) {
        let text = message.text();
        let Some(anchors) = message::anchors_of_lost_emit(&text) else { return message::log(message.level, &text) };
        let reason: Arc<str> = format!("the bolt emitted a value that JSON cannot hold: {}", summary(&text)).into();
        tracing::error!("{reason}");
        let failed = anchors.into_iter().filter(|id| self.flights.remove(id).is_some()).collect();
        self.charge(Exception { reason, failed });
    }

    fn blame(&mut self) {
        if let Some(exception) = self.exception.take() {
            self.charge(exception);
        }
    }

    /// Charges the tuple that an exception failed. Of several, nobody knows which was the cause.
    fn charge(&mut self, Exception { reason, failed }: Exception) {
        let verdict =
            if failed.len() == 1 { Verdict::Fail(reason) } else { Verdict::Suspect { may_have_arrived: true } };
        self.verdicts.extend(failed.into_iter().map(|id| (id, verdict.clone())));
    }

    /// The first verdict wins: pystorm acks a tuple that `process` has failed.
    fn settle(&mut self, id: Option<u64>, verdict: Verdict) {
        if let Some((id, _)) = id.and_then(|id| self.flights.remove_entry(&id)) {
            self.verdicts.push((id, verdict));
        }
    }
}

/// The line of a stack trace that names the error. pystorm's first line quotes the tuple, which must not be logged.
fn summary(trace: &str) -> String {
    let mut lines = trace.lines().filter(|line| !line.is_empty() && !line.starts_with(char::is_whitespace));
    printable(lines.next_back().unwrap_or("an error"))
}

#[cfg(test)]
mod tests;
