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
            let connection = Arc::new(Connection { client, server, to_lose: Mutex::default() });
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
            let request = self.receive(&connection.client)?;
            let is = |kind: Api| request.get(4..6) == Some(&(kind as i16).to_be_bytes());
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

fn wire_address(address: SocketAddr) -> Vec<u8> {
    [address.ip().to_string().as_bytes(), &u32::from(address.port()).to_be_bytes()].concat()
}

fn close(stream: &TcpStream) {
    let _ = stream.shutdown(Shutdown::Both);
}
