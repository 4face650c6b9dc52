//! Heartbeats, and what servers ask each other. All of it goes through a topic, so no server needs another's address.
//!
//! A message is JSON, in parts under the keys `ADDRESSEE/MESSAGE/INDEX/COUNT`. The addressee is an instance, or `all`.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use spouthost::batch::Records;
use spouthost::kafka::{Journal, JournalPlace};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::peers::{FORGOTTEN_AFTER, Heartbeat, Peers, SILENT_AFTER, ServerState};
use super::seal::Seal;
use super::tail::{Reader, Tail};
use crate::unique;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// How long a server that stops waits for Kafka to take its last word.
const TIME_TO_LEAVE: Duration = Duration::from_secs(5);
const PART_BYTES: usize = 512 << 10;
const EVERYONE: &str = "all";

pub(crate) struct Calls {
    tail: Arc<Tail>,
    seal: Arc<Seal>,
    instance: String,
    pub(super) name: String,
    started_at: Instant,
    /// There is none until the server has joined, and after it has left.
    state: Mutex<Option<ServerState>>,
    peers: Mutex<Peers>,
    /// Where the answers to this server's calls go, by the call's id.
    waiting: Mutex<HashMap<String, UnboundedSender<Answer>>>,
    incoming: UnboundedSender<IncomingCall>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Message {
    /// This is a server's first heartbeat.
    Joined(Heartbeat),
    Heartbeat(Heartbeat),
    Left {
        instance: String,
    },
    /// `to` has the last known uptime of each instance that is to answer.
    Call {
        id: String,
        from: String,
        to: BTreeMap<String, u64>,
        body: String,
    },
    /// With no body, this says that the answer is still to come.
    Answer {
        id: String,
        from: String,
        body: Option<String>,
    },
}

/// What another server asks of this one.
pub(crate) struct IncomingCall {
    id: String,
    from: String,
    pub(crate) body: String,
}

/// The instance that has answered, and what it said, unless that is still to come.
pub(crate) type Answer = (String, Option<String>);

/// A call of this server's, whose answers come for as long as this lives.
pub(crate) struct OutgoingCall {
    calls: Arc<Calls>,
    id: String,
    pub(crate) answers: UnboundedReceiver<Answer>,
}

struct CallReader {
    calls: Arc<Calls>,
    /// Where the topic ended when its reading began.
    first_end: i64,
    /// The messages of which more parts are to come, with when the first came.
    unfinished: HashMap<String, (Instant, Vec<u8>)>,
}

impl Calls {
    /// Returns what the others ask of this server, too.
    pub(super) fn start(
        journal: Journal,
        seal: Arc<Seal>,
        name: String,
    ) -> anyhow::Result<(Arc<Self>, UnboundedReceiver<IncomingCall>)> {
        let (incoming, asked) = mpsc::unbounded_channel();
        let calls = Arc::new(Self {
            tail: Tail::new(journal),
            seal,
            instance: unique::id(),
            name,
            started_at: Instant::now(),
            state: Mutex::default(),
            peers: Mutex::default(),
            waiting: Mutex::default(),
            incoming,
        });
        calls.tail.start(CallReader { calls: calls.clone(), first_end: 0, unfinished: HashMap::new() })?;
        Ok((calls, asked))
    }

    /// Waits until every heartbeat so far has been heard.
    pub(crate) fn catch_up(&self) -> anyhow::Result<()> {
        self.tail.catch_up()
    }

    /// Sends the first heartbeat, and the others in the background.
    pub(super) fn announce(self: &Arc<Self>) -> anyhow::Result<()> {
        self.send(EVERYONE, &Message::Joined(self.heartbeat(ServerState::Live)))?;
        self.catch_up()?;
        *self.state.lock() = Some(ServerState::Live);
        let calls = self.clone();
        thread::Builder::new().name("spout-heartbeat".into()).spawn(move || {
            loop {
                thread::sleep(HEARTBEAT_INTERVAL);
                let Some(state) = *calls.state.lock() else { return };
                if let Err(error) = calls.send(EVERYONE, &Message::Heartbeat(calls.heartbeat(state))) {
                    tracing::debug!("a heartbeat was lost: {error:#}");
                }
            }
        })?;
        Ok(())
    }

    pub(crate) fn begin_stopping(&self) {
        self.state.lock().iter_mut().for_each(|state| *state = ServerState::Stopping);
    }

    /// Tells the others not to wait for this server. It does not wait long for Kafka itself.
    pub(crate) fn leave(self: &Arc<Self>) {
        if self.state.lock().take().is_some() {
            let (calls, (sent, done)) = (self.clone(), crossbeam_channel::bounded(1));
            let leave = move || sent.send(calls.send(EVERYONE, &Message::Left { instance: calls.instance.clone() }));
            let _ = thread::Builder::new().spawn(leave).map(|_| done.recv_timeout(TIME_TO_LEAVE));
        }
    }

    /// What this server would say of itself.
    pub(crate) fn own_heartbeat(&self) -> Heartbeat {
        self.heartbeat(self.state.lock().unwrap_or(ServerState::Stopping))
    }

    /// The other servers.
    pub(crate) fn peers(&self) -> Vec<Heartbeat> {
        self.peers.lock().list(Instant::now())
    }

    /// The names of the servers that are silent.
    pub(crate) fn silent(&self) -> Vec<String> {
        self.peers().into_iter().filter(|peer| peer.state == ServerState::Silent).map(|peer| peer.name).collect()
    }

    /// Makes ready for a call's answers. Returns a function that sends the call to `peers`, and blocks.
    pub(crate) fn call(
        self: &Arc<Self>,
        peers: &[Heartbeat],
        body: String,
    ) -> (OutgoingCall, impl FnOnce() -> anyhow::Result<()> + Send + use<>) {
        let (id, (sender, answers)) = (unique::id(), mpsc::unbounded_channel());
        self.waiting.lock().insert(id.clone(), sender);
        let to = peers.iter().map(|peer| (peer.instance.clone(), peer.uptime_ms)).collect();
        let (calls, call) = (self.clone(), Message::Call { id: id.clone(), from: self.instance.clone(), to, body });
        (OutgoingCall { calls: self.clone(), id, answers }, move || calls.send(EVERYONE, &call))
    }

    /// With no `body`, this tells the caller to go on waiting. It blocks.
    pub(crate) fn answer(&self, call: &IncomingCall, body: Option<String>) -> anyhow::Result<()> {
        self.send(&call.from, &Message::Answer { id: call.id.clone(), from: self.instance.clone(), body })
    }

    fn heartbeat(&self, state: ServerState) -> Heartbeat {
        let (instance, name, version) = (self.instance.clone(), self.name.clone(), env!("CARGO_PKG_VERSION").into());
        Heartbeat { instance, name, version, uptime_ms: self.started_at.elapsed().as_millis() as u64, state }
    }

    fn send(&self, addressee: &str, message: &Message) -> anyhow::Result<()> {
        let (json, id) = (serde_json::to_vec(message)?, unique::id());
        let count = json.len().div_ceil(PART_BYTES);
        let seal = |(index, part)| {
            let key = format!("{addressee}/{id}/{index}/{count}");
            Ok((key.clone(), Some(self.seal.seal(self.tail.journal.topic(), &key, part)?)))
        };
        let parts = json.chunks(PART_BYTES).enumerate().map(seal).collect::<anyhow::Result<Vec<_>>>()?;
        self.tail.journal.append(&parts).map(drop)
    }

    fn receive(&self, message: Message, heard_at: Instant) {
        match message {
            Message::Joined(heartbeat) => {
                self.peers.lock().joined(&heartbeat.name);
                self.receive(Message::Heartbeat(heartbeat), heard_at);
            }
            Message::Heartbeat(heartbeat) if heartbeat.instance == self.instance => {}
            Message::Heartbeat(heartbeat) => self.peers.lock().hear(heartbeat, heard_at),
            Message::Left { instance } => self.peers.lock().left(instance, heard_at),
            Message::Call { id, from, to, body } => {
                // A server that was frozen must not make a seek that its caller has long given up.
                let age = |uptime: &u64| self.started_at.elapsed().saturating_sub(Duration::from_millis(*uptime));
                if to.get(&self.instance).is_some_and(|uptime| age(uptime) < SILENT_AFTER) {
                    let _ = self.incoming.send(IncomingCall { id, from, body });
                }
            }
            Message::Answer { id, from, body } => _ = self.waiting.lock().get(&id).map(|it| it.send((from, body))),
        }
    }
}

impl Drop for OutgoingCall {
    fn drop(&mut self) {
        self.calls.waiting.lock().remove(&self.id);
    }
}

impl CallReader {
    /// The message that this part completes, if it is for this server.
    fn read_part(&mut self, key: &[u8], sealed: &[u8]) -> Option<Message> {
        let [addressee, id, index, count] = Vec::from_iter(str::from_utf8(key).ok()?.split('/'))[..] else {
            return None;
        };
        if addressee != EVERYONE && addressee != self.calls.instance {
            return None;
        }
        let (part, _) = self.calls.seal.open(self.calls.tail.journal.topic(), key, sealed).ok()?;
        let (began_at, mut json) = self.unfinished.remove(id).unwrap_or_else(|| (Instant::now(), Vec::new()));
        json.extend(part);
        if index.parse::<usize>().ok()? + 1 == count.parse::<usize>().ok()? {
            return serde_json::from_slice(&json).ok();
        }
        self.unfinished.insert(id.into(), (began_at, json));
        None
    }
}

impl Reader for CallReader {
    /// A server that starts reads back until it knows the same servers as the others do, the silent ones too.
    fn begin(&mut self, extent: Range<JournalPlace>) -> anyhow::Result<JournalPlace> {
        self.first_end = extent.end.offset;
        Ok(extent.start.at(self.calls.tail.journal.offset_since(FORGOTTEN_AFTER)?))
    }

    fn read(&mut self, records: Option<&Records>, _: JournalPlace) {
        for record in records.into_iter().flat_map(Records::iter) {
            if let Some(message) = record.key.zip(record.value).and_then(|(key, sealed)| self.read_part(key, sealed)) {
                // Only what came before this server listened goes by another machine's clock.
                let sent_ms = record.timestamp.filter(|_| record.offset < self.first_end);
                self.calls.receive(message, sent_ms.and_then(instant_of).unwrap_or_else(Instant::now));
            }
        }
        self.unfinished.retain(|_, (began_at, _)| began_at.elapsed() < SILENT_AFTER);
    }
}

/// There is none for a time that has yet to come.
fn instant_of(millis: i64) -> Option<Instant> {
    let age = Timestamp::now().as_millisecond().saturating_sub(millis);
    Instant::now().checked_sub(Duration::from_millis(age.try_into().ok()?))
}
