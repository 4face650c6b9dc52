//! A TLS listener that wants a client's certificate, which the one of `Endpoint` cannot ask for.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use openssl::error::ErrorStack;
use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod, SslVerifyMode};

use crate::key_file;

/// Passes the bytes of trusted clients to a plain server, until it is dropped.
pub(super) struct MutualTls {
    address: SocketAddr,
    acceptor: Option<Arc<SslAcceptor>>,
}

impl MutualTls {
    pub(super) fn before(server: SocketAddr) -> MutualTls {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port");
        let address = listener.local_addr().expect("an address");
        let acceptor = Arc::new(acceptor().expect("the test keys"));
        let while_wanted = Arc::downgrade(&acceptor);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(acceptor) = while_wanted.upgrade() else { break };
                let acceptor = SslAcceptor::clone(&acceptor);
                thread::spawn(move || serve(&acceptor, client, server));
            }
        });
        MutualTls { address, acceptor: Some(acceptor) }
    }

    pub(super) fn url(&self) -> String {
        format!("https://{}", self.address)
    }
}

impl Drop for MutualTls {
    fn drop(&mut self) {
        self.acceptor = None;
        // Wake the listener, so that it sees that the acceptor is gone.
        let _ = TcpStream::connect(self.address);
    }
}

fn acceptor() -> Result<SslAcceptor, ErrorStack> {
    let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls())?;
    builder.set_certificate_chain_file(key_file("broker.crt"))?;
    builder.set_private_key_file(key_file("broker.key"), SslFiletype::PEM)?;
    builder.set_ca_file(key_file("ca.crt"))?;
    builder.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    Ok(builder.build())
}

/// A TLS stream cannot be split between two threads, so one looks at each side in turn.
fn serve(acceptor: &SslAcceptor, client: TcpStream, server: SocketAddr) -> io::Result<()> {
    let mut client = acceptor.accept(client).map_err(io::Error::other)?;
    let mut server = TcpStream::connect(server)?;
    for stream in [client.get_ref(), &server] {
        stream.set_read_timeout(Some(Duration::from_millis(5)))?;
    }
    loop {
        pass(&mut client, &mut server)?;
        pass(&mut server, &mut client)?;
    }
}

fn pass(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    match from.read(&mut buffer) {
        Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
        Ok(count) => to.write_all(&buffer[..count]),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(()),
        Err(error) => Err(error),
    }
}
