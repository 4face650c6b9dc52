//! Pipeline files, Kafka properties and logins.

mod config;
mod security;
