//! Apache Storm's multi-lang protocol, which Spout speaks to bolts and to Storm itself.

mod frame;
mod kryo;
mod shell_spout;

pub(crate) use frame::{END, Frame, Frames, MAX_FRAME};
pub use shell_spout::{Remote, ShellSpout};

/// Appends `message` as one frame.
pub(crate) fn write_frame(message: &serde_json::Value, out: &mut Vec<u8>) {
    out.extend_from_slice(message.to_string().as_bytes());
    out.extend_from_slice(END);
}
