//! Fetches and produces whole Kafka record batches, on connections of its own.
//!
//! A [`Fetcher`](fetch::Fetcher) and a [`Producer`](produce::Producer) work on the threads of a tokio runtime, and none
//! of their methods waits. Groups, commits, transactions and admin calls are not here. This crate is a part of
//! `spouthost`, and promises no stable interface of its own.

pub mod batch;
mod client;
mod connection;
mod error;
pub mod fetch;
mod metadata;
pub mod produce;
mod settings;

pub use client::{BrokerLoad, Client, Meter, Waker};
pub use error::Error;
pub use settings::{Address, Login, Settings, Tls, TokenSource};
