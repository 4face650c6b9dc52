//! Records that were given up.

mod letter;

pub use letter::DeadLetter;
pub(crate) use letter::Letter;
