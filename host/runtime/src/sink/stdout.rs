//! Tuples as lines of JSON on stdout.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::{Condvar, Mutex};
use spouthost_core::{SinkPolicy, Verdict};

use super::queue::Queue;
use super::{Delivery, Report, Reporter, Sink};
use crate::model::json;

/// A drain waits for all that is queued here, so a slow reader must not be given much.
const ROOM: usize = 4096;

/// How many tuples the writer takes at a time. The rest can still be withdrawn.
const TUPLES_AT_ONCE: usize = 512;

/// Lines are written, and acked, once there are this many bytes of them.
const BYTES_AT_ONCE: usize = 64 << 10;

/// Writes on a thread of its own, so that a reader who stalls holds up tuples but not the driver.
pub(super) struct StdoutSink {
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<Unwritten>,
    changed: Condvar,
}

#[derive(Default)]
struct Unwritten {
    queue: Queue,
    dropped: bool,
}

impl StdoutSink {
    pub(super) fn start(reporter: Reporter) -> anyhow::Result<Self> {
        Self::with_output(write_lines, reporter)
    }

    fn with_output(
        mut output: impl FnMut(&[u8]) -> io::Result<()> + Send + 'static,
        reporter: Reporter,
    ) -> anyhow::Result<Self> {
        let sink = Self { shared: Arc::default() };
        let shared = sink.shared.clone();
        let write = move || {
            if let Err(error) = write_all(&shared, &mut output, &reporter) {
                reporter.report(failure(error));
            }
        };
        std::thread::Builder::new().name("stdout".into()).spawn(write).context("cannot start a thread for stdout")?;
        Ok(sink)
    }
}

impl Sink for StdoutSink {
    fn policy(&self) -> SinkPolicy {
        SinkPolicy::Bulk
    }

    fn room(&mut self) -> usize {
        ROOM.saturating_sub(self.shared.state.lock().queue.tuples())
    }

    fn send(&mut self, delivery: Delivery) {
        self.shared.state.lock().queue.push(delivery);
        self.shared.changed.notify_one();
    }

    fn cancel(&mut self, ids: Range<u64>) {
        self.shared.state.lock().queue.withdraw(&ids);
    }
}

impl Drop for StdoutSink {
    /// Does not wait for the writer, which may be blocked for ever.
    fn drop(&mut self) {
        self.shared.state.lock().dropped = true;
        self.shared.changed.notify_one();
    }
}

impl Shared {
    /// Waits for tuples to write. There are none once the sink is dropped.
    fn next(&self) -> Option<Delivery> {
        let idle = |state: &mut Unwritten| !state.dropped && state.queue.front().is_none();
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, idle);
        if state.dropped { None } else { state.queue.pop(TUPLES_AT_ONCE) }
    }
}

/// Writes whole lines under the process's lock on stdout, so that no other writer comes between them.
pub(crate) fn write_lines(lines: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(lines)?;
    stdout.flush()
}

/// What a failure of [`write_lines`] means for the run.
pub(super) fn failure(error: io::Error) -> Report {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Report::Closed,
        _ => Report::Broken(anyhow::Error::new(error).context("cannot write to stdout")),
    }
}

fn write_all(shared: &Shared, output: &mut impl FnMut(&[u8]) -> io::Result<()>, reporter: &Reporter) -> io::Result<()> {
    let mut lines = Vec::new();
    while let Some(delivery) = shared.next() {
        let mut unwritten = delivery.ids();
        for (id, tuple) in delivery.tuples_with_ids() {
            json::write_tuple(&tuple, &mut lines);
            lines.push(b'\n');
            if lines.len() >= BYTES_AT_ONCE || id + 1 == unwritten.end {
                output(&lines)?;
                lines.clear();
                reporter.report(Report::Verdict(unwritten.start..id + 1, Verdict::Ack));
                unwritten.start = id + 1;
            }
        }
        lines.shrink_to(4 * BYTES_AT_ONCE);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::sink::testing::{Reports, deliveries};

    #[test]
    fn acks_what_is_written_and_withdraws_what_is_not_started() {
        let (reporter, reports) = Reports::new();
        let (written, lines) = mpsc::channel();
        let (proceed, gate) = mpsc::channel();
        let output = move |bytes: &[u8]| {
            written.send(String::from_utf8(bytes.to_vec()).unwrap()).unwrap();
            gate.recv().unwrap()
        };
        let mut sink = StdoutSink::with_output(output, reporter.clone()).unwrap();
        let all = Delivery { reporter, ..deliveries(6) };
        sink.send(all.part(0..2));
        assert_eq!(lines.recv().unwrap().lines().count(), 2);

        sink.send(all.part(2..6));
        sink.cancel(1..2);
        sink.cancel(3..5);
        assert_eq!(reports.verdict(), (3..5, Verdict::Withdrawn));
        proceed.send(Ok(())).unwrap();
        assert_eq!(reports.verdict(), (0..2, Verdict::Ack));
        proceed.send(Ok(())).unwrap();
        assert_eq!(reports.verdict(), (2..3, Verdict::Ack));
        assert!(lines.recv().unwrap().contains(r#""offset":2,"#));
        assert!(lines.recv().unwrap().contains(r#""offset":5,"#));

        proceed.send(Err(io::ErrorKind::BrokenPipe.into())).unwrap();
        assert!(matches!(reports.next(), Report::Closed));
    }

    #[test]
    fn a_full_disk_fails_the_run() {
        let (reporter, reports) = Reports::new();
        let mut sink = StdoutSink::with_output(|_| Err(io::ErrorKind::StorageFull.into()), reporter).unwrap();
        sink.send(deliveries(1));
        assert!(matches!(reports.next(), Report::Broken(_)));
    }
}
