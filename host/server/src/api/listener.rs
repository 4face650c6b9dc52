//! The socket, TLS and the threads that serve them.

use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use spouthost::config::Tls;
use spouthost::invalid;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Handle, Runtime};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, timeout};
use tokio_native_tls::{TlsAcceptor, native_tls};

use super::auth::Peer;
use super::connections::{Connections, Place};
use super::{fleet, routes};
use crate::descriptors;
use crate::fleet::IncomingCall;
use crate::server::Server;

/// What each connection may buffer, and so the most in a request's head. A URL may have 64 KiB of it.
const MAX_BUFFER_BYTES: usize = 80 << 10;
/// The time for a TLS handshake, and for each request's head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(20);
/// For how long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

/// A bound socket, which is served until this is dropped.
pub(crate) struct Listener {
    handle: Handle,
    runtime: Option<Runtime>,
    socket: Arc<TcpListener>,
    tls: Arc<Mutex<Option<Certificate>>>,
}

/// A certificate with its key, ready for handshakes.
#[derive(Clone)]
pub(crate) struct Certificate(TlsAcceptor);

impl Certificate {
    pub(crate) fn load(tls: &Tls) -> anyhow::Result<Self> {
        let read = |path: &Path| std::fs::read(path).map_err(|error| invalid!("[tls]: cannot read {path:?}: {error}"));
        let identity = native_tls::Identity::from_pkcs8(&read(&tls.certificate)?, &read(&tls.key)?);
        let acceptor = identity.and_then(|identity| {
            native_tls::TlsAcceptor::builder(identity).min_protocol_version(Some(native_tls::Protocol::Tlsv12)).build()
        });
        let acceptor = acceptor.map_err(|error| {
            invalid!("[tls] takes a PEM certificate and its key, unencrypted (`openssl pkey` converts one): {error}")
        })?;
        if !can_handshake(&acceptor)? {
            return Err(invalid!(
                "[tls]: {:?} is not the key of the first certificate in {:?}",
                tls.key,
                tls.certificate
            ));
        }
        Ok(Self(acceptor.into()))
    }
}

/// A key that does not fit its certificate is accepted, and shows only when every handshake fails.
fn can_handshake(acceptor: &native_tls::TlsAcceptor) -> anyhow::Result<bool> {
    let (ours, theirs) = UnixStream::pair()?;
    let caller = native_tls::TlsConnector::builder().danger_accept_invalid_certs(true).build()?;
    Ok(std::thread::scope(|scope| {
        // The thread's result keeps its end open until it is joined.
        let answering = scope.spawn(|| acceptor.accept(theirs).ok());
        let called = caller.connect("localhost", ours).ok();
        answering.join().is_ok_and(|answered| answered.is_some()) && called.is_some()
    }))
}

impl Listener {
    pub(crate) fn bind(address: SocketAddr, tls: Option<Certificate>) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("spout-api")
            .enable_all()
            .build()?;
        let socket = runtime.block_on(TcpListener::bind(address));
        let socket = Arc::new(socket.with_context(|| format!("cannot listen on {address}"))?);
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime), socket, tls: Arc::new(Mutex::new(tls)) })
    }

    pub(crate) fn port(&self) -> u16 {
        self.socket.local_addr().map_or(0, |address| address.port())
    }

    /// Starts to answer the other servers of the fleet, in the background.
    pub(crate) fn answer_calls(&self, server: Arc<Server>, calls: UnboundedReceiver<IncomingCall>) {
        self.handle.spawn(fleet::answer_calls(server, calls));
    }

    /// Uses `certificate` for new connections. A listener without TLS stays without.
    pub(crate) fn renew_certificate(&self, certificate: Certificate) {
        if let Some(old) = self.tls.lock().as_mut() {
            *old = certificate;
        }
    }

    /// Starts to answer requests, in the background.
    pub(crate) fn serve(&self, server: Arc<Server>) {
        let socket = self.socket.clone();
        let tls = self.tls.clone();
        let router = routes::router(server);
        if let Ok(address) = socket.local_addr() {
            tracing::info!("listening on {}://{address}", if tls.lock().is_some() { "https" } else { "http" });
        }
        self.handle.spawn(async move {
            let connections = Connections::new(descriptors::for_api());
            loop {
                match socket.accept().await {
                    Ok((stream, peer)) => {
                        let (place, closed) = connections.admit();
                        let connection =
                            serve_connection(stream, Peer(peer), tls.lock().clone(), router.clone(), place);
                        tokio::spawn(async move {
                            tokio::select! {
                                () = connection => {}
                                _ = closed => {}
                            }
                        });
                        // The connection that has made room must close before many more come.
                        tokio::task::yield_now().await;
                    }
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        sleep(Duration::from_secs(1)).await;
                    }
                }
            }
        });
    }
}

impl Drop for Listener {
    /// A plain drop would wait for every rehearsal and tap.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

async fn serve_connection(stream: TcpStream, peer: Peer, tls: Option<Certificate>, router: Router, place: Place) {
    let _ = stream.set_nodelay(true);
    let Some(Certificate(tls)) = tls else { return serve_http(stream, peer, router, place).await };
    if let Ok(Ok(stream)) = timeout(HEAD_TIMEOUT, tls.accept(stream)).await {
        serve_http(stream, peer, router, place).await;
    }
}

async fn serve_http(
    mut stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
    router: Router,
    place: Place,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_BUFFER_BYTES);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request| {
        request.extensions_mut().insert(place.clone());
        request.extensions_mut().insert(peer);
        router.call(request)
    });
    if let Err(error) = http.serve_connection(TokioIo::new(&mut stream), service).await {
        tracing::debug!("a connection ended: {error}");
    }
    // To close on a refused upload would reset the connection, and its sender might never read the refusal.
    let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}
