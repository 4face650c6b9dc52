//! The JSON forms of Protobuf's well-known types.
//!
//! A time, a duration or a mask that its text cannot hold exactly is shown as an ordinary message, and an `Any` whose
//! type the schema lacks as its bytes, so that neither is lost.

mod decode;
mod encode;
mod text;

use super::types::{MessageId, Types};

/// The members of an `Any`: its type's URL, and a value that has a form of its own, or the bytes of an unknown one.
const TYPE: &str = "@type";
const VALUE: &str = "value";
const BYTES: &str = "@bytes";

fn type_at(types: &Types, url: &str) -> Option<MessageId> {
    types.by_name.get(url.rsplit('/').next()?).copied()
}
