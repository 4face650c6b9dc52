//! Ids that no other server or moment gives.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

/// Sixteen hexadecimal digits. The hasher's keys come from the operating system.
pub(crate) fn id() -> String {
    format!("{:016x}", RandomState::new().hash_one(SystemTime::now()))
}
