//! An HTTP server on loopback that answers as a test tells it to, and remembers every request.

use std::collections::HashMap;
use std::fs;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, Uri};
use axum::serve::Listener;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Runtime;
use tokio_native_tls::{TlsAcceptor, TlsStream, native_tls};

use crate::{Tuple, key_file};

/// The server. It stops on drop.
pub struct Endpoint {
    address: SocketAddr,
    socket: Mutex<Option<TcpSocket>>,
    tls: Option<TlsAcceptor>,
    shared: Arc<Shared>,
    runtime: Runtime,
}

/// One request.
#[derive(Clone, Debug)]
pub struct Request {
    /// Its method.
    pub method: Method,
    /// Its path and query.
    pub uri: Uri,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
    /// How many requests have had its `Idempotency-Key`, itself included.
    pub attempt: usize,
    /// When it arrived.
    pub arrived: Instant,
    /// When it was answered, and with which status.
    pub answered: Option<(Instant, u16)>,
}

/// What to do with a request.
pub enum Answer {
    /// Answer with this status.
    Status(u16),
    /// Answer with this status and header.
    WithHeader(u16, &'static str, String),
    /// Answer with this status and body.
    WithBody(u16, String),
    /// Answer 200 with this document.
    Json(serde_json::Value),
    /// Drop the connection.
    HangUp,
    /// Answer 200 after this long.
    After(Duration),
    /// Keep it waiting, and ask again shortly.
    NotYet,
}

struct Shared {
    answer: Box<dyn Fn(&Request) -> Answer + Send + Sync>,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    requests: Vec<Request>,
    attempts: HashMap<String, usize>,
}

impl Endpoint {
    /// Starts serving HTTP.
    pub fn start(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Endpoint {
        let endpoint = Endpoint::closed(answer);
        endpoint.open();
        endpoint
    }

    /// Starts serving HTTPS, with a certificate that `key_file("ca.crt")` vouches for.
    pub fn start_tls(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Endpoint {
        let [certificate, key] = ["broker.crt", "broker.key"].map(|name| fs::read(key_file(name)).expect("a key file"));
        let identity = native_tls::Identity::from_pkcs8(&certificate, &key).expect("a key and its certificate");
        let tls = native_tls::TlsAcceptor::new(identity).expect("an acceptor").into();
        let endpoint = Endpoint { tls: Some(tls), ..Endpoint::closed(answer) };
        endpoint.open();
        endpoint
    }

    /// Holds a port that refuses connections until [`Endpoint::open`].
    pub fn closed(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Endpoint {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let socket = TcpSocket::new_v4().expect("a socket");
        socket.bind(([127, 0, 0, 1], 0).into()).expect("a port");
        Endpoint {
            address: socket.local_addr().expect("an address"),
            socket: Mutex::new(Some(socket)),
            tls: None,
            shared: Arc::new(Shared { answer: Box::new(answer), log: Mutex::default() }),
            runtime: runtime.expect("a runtime"),
        }
    }

    /// Starts taking connections.
    pub fn open(&self) {
        let _inside = self.runtime.enter();
        let socket = self.socket.lock().unwrap().take().expect("an endpoint that is not open yet");
        let plain = socket.listen(1024).expect("a listener");
        let router = Router::new().fallback(handle).with_state(Arc::clone(&self.shared));
        match self.tls.clone() {
            Some(tls) => tokio::spawn(axum::serve(TlsListener(plain, tls), router).into_future()),
            None => tokio::spawn(axum::serve(plain, router).into_future()),
        };
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its URL, with no path.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// A `[[sink]]` table that posts to it. `keys` is the rest of that table.
    pub fn sink(&self, keys: &str) -> String {
        format!("[[sink]]\ntype = 'http'\nurl = '{}'\n{keys}", self.url())
    }

    /// Every request so far, in the order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.log.lock().unwrap().requests.clone()
    }

    /// The requests that were answered with 200.
    pub fn accepted(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| matches!(request.answered, Some((_, 200)))).collect()
    }
}

impl Request {
    /// The body as a tuple.
    #[track_caller]
    pub fn tuple(&self) -> Tuple {
        serde_json::from_slice(&self.body).expect("a tuple as JSON")
    }

    /// The offset of that tuple.
    #[track_caller]
    pub fn offset(&self) -> i64 {
        self.tuple().offset
    }

    /// A header's value, or nothing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }
}

async fn handle(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, HeaderMap, String) {
    let mut request = Request { method, uri, headers, body, attempt: 0, arrived: Instant::now(), answered: None };
    let index = {
        let mut log = shared.log.lock().unwrap();
        let attempts = log.attempts.entry(request.header("idempotency-key").to_owned()).or_default();
        *attempts += 1;
        request.attempt = *attempts;
        log.requests.push(request.clone());
        log.requests.len() - 1
    };
    let (mut headers, mut body) = (HeaderMap::new(), String::new());
    let status = loop {
        match (shared.answer)(&request) {
            Answer::Status(status) => break status,
            Answer::WithHeader(status, name, value) => {
                headers.insert(HeaderName::from_static(name), value.parse().expect("a header's value"));
                break status;
            }
            Answer::WithBody(status, text) => {
                body = text;
                break status;
            }
            Answer::Json(document) => {
                headers.insert("content-type", "application/json".parse().expect("a header's value"));
                body = document.to_string();
                break 200;
            }
            // Unwinding ends the connection's task, and unlike a panic prints nothing.
            Answer::HangUp => std::panic::resume_unwind(Box::new(())),
            Answer::After(time) => {
                tokio::time::sleep(time).await;
                break 200;
            }
            Answer::NotYet => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    };
    shared.log.lock().unwrap().requests[index].answered = Some((Instant::now(), status));
    (StatusCode::from_u16(status).expect("a status"), headers, body)
}

struct TlsListener(TcpListener, TlsAcceptor);

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (plain, peer) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(plain).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
