//! A loopback proxy that breaks connections on demand.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

use regex::bytes::{NoExpand, Regex};

use crate::Kafka;

/// Stands between clients and servers, until it is dropped.
pub struct Proxy(Arc<Shared>);

/// Kinds of Kafka request, by API key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    /// Writes records.
    Produce = 0,
    /// Reads records.
    Fetch = 1,
    /// Commits offsets, outside a transaction.
    OffsetCommit = 8,
    /// Reads a group's commits.
    OffsetFetch = 9,
    /// Begins a login.
    SaslHandshake = 17,
    /// Asks which versions a broker speaks.
    ApiVersions = 18,
    /// Starts a producer, which ends any transaction that its id has open.
    InitProducerId = 22,
    /// Commits or aborts a transaction.
    EndTxn = 26,
    /// Puts offsets in a transaction.
    TxnOffsetCommit = 28,
}

impl Proxy {
    /// A proxy for any TCP server.
    pub fn to(server: SocketAddr) -> Proxy {
        Proxy::start([server], false)
    }

    /// A proxy for all the brokers of a cluster. It puts its own addresses in their answers, so no client gets past it.
    pub fn to_kafka(kafka: &Kafka) -> Proxy {
        Proxy::start(kafka.servers().split(',').map(|server| server.parse().expect("an address")), true)
    }

    /// Where clients connect: an address, or the value for `bootstrap.servers`.
    pub fn servers(&self) -> String {
        self.0.routes.iter().map(|route| route.listen.to_string()).collect::<Vec<_>>().join(",")
    }

    /// Closes the open connections. Clients may connect again.
    pub fn cut(&self) {
        for stream in self.0.state().open.drain(..) {
            close(&stream);
        }
    }

    /// Closes the open connections, and each new one until [`Proxy::heal`].
    pub fn refuse(&self) {
        self.set(Mode::Refusing);
        self.cut();
    }

    /// Holds all bytes, both ways, until [`Proxy::heal`].
    pub fn stall(&self) {
        self.set(Mode::Stalling);
    }

    /// Holds Kafka requests of this kind, and all behind them on the same connection, until [`Proxy::heal`].
    ///
    /// Each call adds a kind.
    pub fn stall_requests(&self, kind: Api) {
        self.0.state().stalled.push(kind);
    }

    /// Passes everything on again.
    pub fn heal(&self) {
        self.set(Mode::Passing);
    }

    /// Lets the next Kafka request of this kind through, and closes its connection in place of the answer.
    pub fn lose_next_answer(&self, kind: Api) {
        self.0.state().to_lose.push(kind);
    }

    /// Like [`Proxy::lose_next_answer`], and then holds the request's retry as [`Proxy::stall_requests`] does.
    pub fn lose_next_answer_and_stall(&self, kind: Api) {
        self.0.state().stalled_after_loss = Some(kind);
        self.lose_next_answer(kind);
    }

    /// Whether a request of this kind has been held since the last [`Proxy::heal`].
    pub fn has_held(&self, kind: Api) -> bool {
        self.0.state().held.contains(&kind)
    }

    /// Counts the Kafka requests that hold this text, such as a topic's name, from here on.
    pub fn watch_for(&self, text: &str) {
        self.0.state().watched = Some(Regex::new(&regex::escape(text)).expect("a pattern"));
    }

    /// How many requests have held the text that was given to [`Proxy::watch_for`].
    pub fn watched_requests(&self) -> usize {
        self.0.state().watched_requests
    }

    /// The sizes of the Kafka requests of this kind so far, for each connection that has carried one of the kind `on`.
    pub fn requests(&self, kind: Api, on: Api) -> Vec<Vec<usize>> {
        let state = self.0.state();
        let carrying = state.requests.iter().filter(|requests| requests.iter().any(|&(key, _)| key == on as i16));
        carrying
            .map(|requests| requests.iter().filter(|(key, _)| *key == kind as i16).map(|it| it.1).collect())
            .collect()
    }

    /// Makes brokers seem to speak requests of this kind only up to `version`, on new connections.
    pub fn cap_version(&self, kind: Api, version: i16) {
        self.0.state().capped.push((kind, version));
    }

    /// Passes everything on, but makes the coordinator seem to have no commits of this group, until [`Proxy::heal`].
    pub fn hide_commits(&self, group: &str) {
        let mut state = self.0.state();
        state.hidden_group = Some(group.to_owned());
        state.mode = Mode::Passing;
    }

    /// How many answers have been lost.
    pub fn lost_answers(&self) -> usize {
        self.0.state().lost_answers
    }

    fn start(servers: impl IntoIterator<Item = SocketAddr>, speaks_kafka: bool) -> Proxy {
        let bind = |server| {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port");
            (Route::new(listener.local_addr().expect("an address"), server), listener)
        };
        let (routes, listeners): (Vec<_>, Vec<_>) = servers.into_iter().map(bind).unzip();
        let shared = Arc::new(Shared { routes, speaks_kafka, state: Mutex::default(), changed: Condvar::new() });
        for (route, listener) in shared.routes.iter().zip(listeners) {
            let (shared, server) = (Arc::clone(&shared), route.server);
            thread::spawn(move || shared.accept(&listener, server));
        }
        Proxy(shared)
    }

    fn set(&self, mode: Mode) {
        let mut state = self.0.state();
        state.mode = mode;
        state.stalled.clear();
        state.held.clear();
        state.hidden_group = None;
        self.0.changed.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(Mode::Dropped);
        self.cut();
        // Wake each listener, so that it sees the mode.
        for route in &self.0.routes {
            let _ = TcpStream::connect(route.listen);
        }
    }
}

struct Shared {
    routes: Vec<Route>,
    speaks_kafka: bool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    mode: Mode,
    open: Vec<TcpStream>,
    to_lose: Vec<Api>,
    stalled: Vec<Api>,
    held: Vec<Api>,
    stalled_after_loss: Option<Api>,
    lost_answers: usize,
    watched: Option<Regex>,
    watched_requests: usize,
    /// The API key and the size of each request, by the number of its connection.
    requests: Vec<Vec<(i16, usize)>>,
    capped: Vec<(Api, i16)>,
    hidden_group: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Passing,
    Stalling,
    Refusing,
    Dropped,
}

struct Route {
    listen: SocketAddr,
    server: SocketAddr,
    /// A broker's address in any answer of the Kafka protocol: its host, and then its port as 32 bits.
    advertised: Regex,
}

struct Connection {
    client: TcpStream,
    server: TcpStream,
    /// The correlation id of the request whose answer is to be lost.
    to_lose: Mutex<Option<Vec<u8>>>,
    /// The version of the request for versions that is unanswered. A client sends nothing beside one.
    asked_versions: Mutex<Option<u8>>,
    number: usize,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn accept(self: Arc<Self>, listener: &TcpListener, address: SocketAddr) {
        for client in listener.incoming().flatten() {
            let mut state = self.state();
            match state.mode {
                Mode::Dropped => return,
                Mode::Refusing => continue,
                _ => {}
            }
            let Ok(server) = TcpStream::connect(address) else { continue };
            let _ = client.set_nodelay(true);
            let _ = server.set_nodelay(true);
            state.open.retain(|stream| stream.peer_addr().is_ok());
            state.open.extend(client.try_clone());
            let (to_lose, asked_versions, number) = (Mutex::default(), Mutex::default(), state.requests.len());
            let connection = Arc::new(Connection { client, server, to_lose, asked_versions, number });
            state.requests.push(Vec::new());
            for forward in [Shared::forward_requests, Shared::forward_answers] {
                let (shared, connection) = (Arc::clone(&self), Arc::clone(&connection));
                thread::spawn(move || {
                    let _ = forward(&shared, &connection);
                    close(&connection.client);
                    close(&connection.server);
                });
            }
        }
    }

    fn forward_requests(&self, connection: &Connection) -> io::Result<()> {
        loop {
            let mut request = self.receive(&connection.client)?;
            let key = request.get(4..6).map(Vec::from);
            let is = |kind: Api| key.as_deref() == Some(&(kind as i16).to_be_bytes());
            let held = |state: &mut State| {
                let kind = state.stalled.iter().copied().find(|&kind| is(kind));
                state.held.extend(kind);
                kind.is_some()
            };
            let mut state = self.changed.wait_while(self.state(), held).unwrap();
            if state.to_lose.extract_if(.., |kind| is(*kind)).next().is_some() {
                *connection.to_lose.lock().unwrap() = request.get(8..12).map(Vec::from);
            }
            if state.watched.as_ref().is_some_and(|text| text.is_match(&request)) {
                state.watched_requests += 1;
            }
            if self.speaks_kafka {
                state.requests[connection.number].push((i16::from_be_bytes([request[4], request[5]]), request.len()));
                *connection.asked_versions.lock().unwrap() = is(Api::ApiVersions).then(|| request[7]);
            }
            if let Some(group) = state.hidden_group.as_ref().filter(|_| is(Api::OffsetFetch)) {
                rename(&mut request, group);
            }
            drop(state);
            (&connection.server).write_all(&request)?;
        }
    }

    fn forward_answers(&self, connection: &Connection) -> io::Result<()> {
        loop {
            let mut answer = self.receive(&connection.server)?;
            if connection.to_lose.lock().unwrap().as_deref().is_some_and(|id| answer.get(4..8) == Some(id)) {
                let mut state = self.state();
                state.lost_answers += 1;
                let retry = state.stalled_after_loss.take();
                state.stalled.extend(retry);
                return Ok(());
            }
            if let Some(version) = connection.asked_versions.lock().unwrap().take() {
                cap_versions(&mut answer, version, &self.state().capped);
            }
            if self.speaks_kafka {
                for route in &self.routes {
                    route.redirect(&mut answer);
                }
            }
            (&connection.client).write_all(&answer)?;
        }
    }

    /// Reads a whole Kafka frame, or else whatever has come, and holds it while the proxy stalls.
    fn receive(&self, mut stream: &TcpStream) -> io::Result<Vec<u8>> {
        let mut bytes;
        if self.speaks_kafka {
            let mut size = [0; 4];
            stream.read_exact(&mut size)?;
            bytes = vec![0; 4 + u32::from_be_bytes(size) as usize];
            bytes[..4].copy_from_slice(&size);
            stream.read_exact(&mut bytes[4..])?;
        } else {
            bytes = vec![0; 1 << 16];
            match stream.read(&mut bytes)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                size => bytes.truncate(size),
            }
        }
        drop(self.changed.wait_while(self.state(), |state| state.mode == Mode::Stalling));
        Ok(bytes)
    }
}

impl Route {
    fn new(listen: SocketAddr, server: SocketAddr) -> Route {
        let escaped: String = wire_address(server).iter().map(|byte| format!("\\x{byte:02x}")).collect();
        Route { listen, server, advertised: Regex::new(&format!("(?-u){escaped}")).expect("a pattern") }
    }

    fn redirect(&self, answer: &mut Vec<u8>) {
        if self.advertised.is_match(answer) {
            *answer = self.advertised.replace_all(answer, NoExpand(&wire_address(self.listen))).into_owned();
        }
    }
}

/// After its length, id and error, the answer lists each API's key and its lowest and highest version.
fn cap_versions(answer: &mut [u8], version: u8, capped: &[(Api, i16)]) {
    let is_flexible = version >= 3 && answer[8..10] == [0, 0];
    let (first, stride, count) = if is_flexible { (11, 7, answer[10] - 1) } else { (14, 6, answer[13]) };
    for entry in answer[first..].chunks_exact_mut(stride).take(count.into()) {
        if let Some((_, most)) = capped.iter().find(|(kind, _)| entry[..2] == (*kind as i16).to_be_bytes()) {
            entry[4..6].copy_from_slice(&most.to_be_bytes());
        }
    }
}

/// Makes a request name something else, by changing the first letter of `name` wherever that stands.
fn rename(request: &mut [u8], name: &str) {
    for start in 0..request.len() {
        if request[start..].starts_with(name.as_bytes()) {
            request[start] = b'_';
        }
    }
}

fn wire_address(address: SocketAddr) -> Vec<u8> {
    [address.ip().to_string().as_bytes(), &u32::from(address.port()).to_be_bytes()].concat()
}

fn close(stream: &TcpStream) {
    let _ = stream.shutdown(Shutdown::Both);
}
