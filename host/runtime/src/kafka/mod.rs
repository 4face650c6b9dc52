//! The only user of rdkafka.

mod client;
#[expect(dead_code, reason = "no client reports its trouble yet")]
mod watch;

pub(crate) use client::check_property;
pub use client::validate;
