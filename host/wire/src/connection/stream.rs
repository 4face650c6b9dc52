//! A socket to a broker, with or without TLS, and the frames that come through it.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;

use bytes::{BufMut, Bytes};
use openssl::x509::X509VerifyResult;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufStream};
use tokio::net::{TcpSocket, TcpStream};
use tokio_openssl::SslStream;

use crate::{Address, Settings, Tls};

/// OpenSSL would make a system call for every 16 KiB that it writes, and two for as much that it reads.
const TLS_BUFFER: usize = 64 << 10;

/// A frame starts with its length.
const LENGTH_BYTES: usize = 4;

trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}

pub(super) struct Stream {
    socket: Box<dyn Socket>,
    /// What has come of the next frame's length, and then of the frame.
    length: Vec<u8>,
    frame: Vec<u8>,
}

impl Stream {
    /// Connects to the first of the host's addresses that answers.
    pub(super) async fn open(address: &Address, settings: &Settings) -> io::Result<Self> {
        let mut connected = Err(io::Error::other("the name has no address"));
        for resolved in tokio::net::lookup_host((address.host.as_str(), address.port)).await? {
            connected = connect(resolved, settings).await;
            if connected.is_ok() {
                break;
            }
        }
        let socket: Box<dyn Socket> = match &settings.tls {
            Some(tls) => Box::new(encrypt(connected?, &address.host, tls).await?),
            None => Box::new(connected?),
        };
        Ok(Self { socket, length: Vec::new(), frame: Vec::new() })
    }

    pub(super) async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.socket.write_all(bytes).await?;
        self.socket.flush().await
    }

    /// The length of the next frame. Nothing is lost if the future is dropped.
    pub(super) async fn next_length(&mut self) -> io::Result<usize> {
        fill(&mut self.socket, &mut self.length, LENGTH_BYTES).await?;
        Ok(self.length.iter().fold(0, |length, &byte| length << 8 | usize::from(byte)))
    }

    /// The next frame, whose length is known. Nothing is lost if the future is dropped.
    pub(super) async fn next_frame(&mut self, length: usize) -> io::Result<Bytes> {
        fill(&mut self.socket, &mut self.frame, length).await?;
        self.length.clear();
        Ok(std::mem::take(&mut self.frame).into())
    }
}

/// Reads until `buffer` has `bytes`, and no further.
async fn fill(socket: &mut Box<dyn Socket>, buffer: &mut Vec<u8>, bytes: usize) -> io::Result<()> {
    buffer.try_reserve_exact(bytes - buffer.len())?;
    while buffer.len() < bytes {
        let missing = bytes - buffer.len();
        if socket.read_buf(&mut buffer.limit(missing)).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}

async fn connect(address: SocketAddr, settings: &Settings) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_nodelay(settings.nodelay)?;
    socket.set_keepalive(settings.keepalive)?;
    if let Some(bytes) = settings.send_buffer {
        socket.set_send_buffer_size(bytes as u32)?;
    }
    if let Some(bytes) = settings.receive_buffer {
        socket.set_recv_buffer_size(bytes as u32)?;
    }
    socket.connect(address).await
}

async fn encrypt(socket: TcpStream, host: &str, tls: &Tls) -> io::Result<impl Socket + use<>> {
    let session = (tls.connector)().configure()?.verify_hostname(tls.checks_host).into_ssl(host)?;
    let mut stream = SslStream::new(session, BufStream::with_capacity(TLS_BUFFER, TLS_BUFFER, socket))?;
    match (Pin::new(&mut stream).connect().await, stream.ssl().verify_result()) {
        (Ok(()), _) => Ok(stream),
        (Err(error), X509VerifyResult::OK) => Err(io::Error::other(format!("the TLS handshake failed: {error}"))),
        (Err(_), why) => Err(io::Error::other(format!(
            "the broker's certificate is not trusted ({why}); check `ssl.ca.location` and the broker's host name"
        ))),
    }
}
