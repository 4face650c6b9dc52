//! Records that fail: retries, giving up, and dead letters.

mod dead_letters;
mod giving_up;
mod retries;
mod retries_from_memory;
mod superseded;
