//! Kafka's record batches, in message format 2. Nothing here does I/O, or allocates for a record.

mod codec;
mod header;
mod read;
mod record;
mod transactions;
mod unpack;
mod varint;
mod write;

pub use codec::{Codec, Compression};
pub use read::{LogReader, Position, ReadOptions, Unreadable};
pub use record::{Header, Headers, Record};
pub use transactions::AbortedTransaction;
pub use write::{BatchWriter, Outgoing, Stamp};
