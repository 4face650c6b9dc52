//! Ports for servers that cannot pick their own.

use std::net::{Ipv4Addr, TcpListener};

/// Picks ports below those that the system hands out, so that no client takes one while its server is down.
pub(crate) fn free_ports(count: usize) -> Vec<u16> {
    let tries = std::iter::repeat_with(|| TcpListener::bind((Ipv4Addr::LOCALHOST, fastrand::u16(20_000..32_000))));
    let held: Vec<TcpListener> = tries.flatten().take(count).collect();
    held.iter().map(|listener| listener.local_addr().expect("an address").port()).collect()
}
