//! From a broker's answer to the queue, a small piece at a time and only as there is room.

use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use kafka_protocol::messages::fetch_response::PartitionData;
use parking_lot::Mutex;
use spouthost_core::Bound;
use spouthost_core::member::Fetched;
use tokio::time::timeout;

use super::state::Wanted;
use super::{News, Packed, Shared};
use crate::batch::{AbortedTransaction, LogReader, Position, Unreadable};

/// A piece is large enough to make its own cost vanish, and small enough to stay in the processor's cache.
const PIECE: Bound = Bound { records: 2048, bytes: 192 << 10 };

/// An answer gets a task for each part of this size, up to one for each core.
const BYTES_A_TASK: usize = 512 << 10;
static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// An answer that is over the allowance waits this long for room. The rest of it is then dropped, and fetched again.
const PATIENCE: Duration = Duration::from_millis(250);

/// The partitions of an answer that no task has taken yet.
struct Undecoded {
    partitions: Mutex<std::vec::IntoIter<(Wanted, PartitionData)>>,
    answer_bytes: usize,
}

/// Decodes an answer of `answer_bytes`.
pub(super) async fn all<P: Packed>(
    shared: &Arc<Shared<P>>,
    partitions: Vec<(Wanted, PartitionData)>,
    answer_bytes: usize,
) {
    let _held = shared.client.hold(answer_bytes);
    let tasks = (answer_bytes.min(shared.client.allowance() / 8) / BYTES_A_TASK).min(partitions.len()).min(*CORES);
    let undecoded = Arc::new(Undecoded { partitions: Mutex::new(partitions.into_iter()), answer_bytes });
    let helpers = Vec::from_iter((1..tasks).map(|_| shared.client.spawn(some(shared.clone(), undecoded.clone()))));
    some(shared.clone(), undecoded).await;
    for helper in helpers {
        helper.join().await;
    }
}

/// Decodes partitions until none is left.
async fn some<P: Packed>(shared: Arc<Shared<P>>, undecoded: Arc<Undecoded>) {
    let next = || undecoded.partitions.lock().next();
    while let Some((wanted, data)) = next() {
        if partition(&shared, &wanted, &data, undecoded.answer_bytes).await.is_break() {
            return;
        }
    }
}

/// Breaks if the rest of the answer is to be dropped.
async fn partition<P: Packed>(
    shared: &Shared<P>,
    wanted: &Wanted,
    data: &PartitionData,
    answer_bytes: usize,
) -> ControlFlow<()> {
    let settings = &shared.settings;
    let log = data.records.as_deref().unwrap_or_default();
    let aborted = data.aborted_transactions.iter().flatten().filter(|_| settings.reads_committed);
    let aborted = aborted.map(|it| AbortedTransaction { producer_id: *it.producer_id, first_offset: it.first_offset });
    let log_end = if settings.reads_committed { data.last_stable_offset } else { data.high_watermark };
    let log_end = Some(log_end).filter(|&end| end >= 0);
    let mut reader = LogReader::new(log, wanted.position, aborted.collect(), settings.read);
    let mut held = shared.client.hold(0);
    let mut has_more = !log.is_empty();
    while has_more && shared.state.lock().is_current(wanted) {
        shared.client.pace().await;
        while timeout(PATIENCE, shared.wait_for_room()).await.is_err() {
            if answer_bytes + reader.memory() > shared.client.allowance() {
                return ControlFlow::Break(());
            }
        }
        let (piece, read) = read_piece::<P>(&mut reader, wanted, shared.max_queued(), log.len());
        held.set(reader.memory());
        let mut state = shared.state.lock();
        if let Some(Piece { records, size, end }) = piece {
            state.handle_records(wanted, Fetched::Records { records, origin: wanted.origin(end), log_end }, size, end);
        }
        has_more = read.unwrap_or_else(|why| {
            state.handle_position(wanted, reader.position());
            state.halt(wanted, unreadable(&why));
            false
        });
    }
    shared.state.lock().handle_position(wanted, reader.position());
    ControlFlow::Continue(())
}

struct Piece<P> {
    records: P,
    size: Bound,
    /// The position after its last record.
    end: Position,
}

/// The next records, if there are any, and whether there may be more. `log_bytes` only guides the allocation.
fn read_piece<P: Packed>(
    reader: &mut LogReader<'_>,
    wanted: &Wanted,
    max_queued: Bound,
    log_bytes: usize,
) -> (Option<Piece<P>>, Result<bool, Unreadable>) {
    let most = Bound { records: PIECE.records.min(max_queued.records), bytes: PIECE.bytes.min(max_queued.bytes) };
    let mut records = P::with_room(&wanted.partition, (most.bytes + most.bytes / 8).min(log_bytes.saturating_mul(16)));
    let mut size = Bound { records: 0, bytes: 0 };
    let mut last_offset = 0;
    let read = reader.read(|record| {
        last_offset = record.offset;
        size = Bound { records: size.records + 1, bytes: records.push(record) };
        if size.records < most.records && size.bytes < most.bytes {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    });
    records.finish();
    let end = Position { offset: last_offset + 1, ..reader.position() };
    ((size.records > 0).then_some(Piece { records, size, end }), read)
}

fn unreadable<P>(why: &Unreadable) -> News<P> {
    match why {
        Unreadable::Format(0 | 1) => News::Unsupported(why.to_string()),
        _ => News::Fetched(Fetched::Unreadable(why.to_string())),
    }
}
