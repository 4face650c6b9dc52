//! Follows one of the fleet's topics on a thread, and lets other threads wait until it has read to the end.

use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, bail};
use parking_lot::{Condvar, Mutex};
use spouthost::batch::Records;
use spouthost::kafka::{Journal, JournalPlace};

/// How long the reader waits for records before it looks whether it is to begin again, and after a failure.
const PAUSE: Duration = Duration::from_millis(500);
/// A wait for the end of the topic fails if the reader does not move for this long.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Tail {
    pub(super) journal: Journal,
    progress: Mutex<Progress>,
    moved: Condvar,
}

#[derive(Default)]
struct Progress {
    /// There is none at first, and once the topic has lost what was read.
    place: Option<JournalPlace>,
    trouble: Option<String>,
}

/// What is done with a topic's records.
pub(super) trait Reader: Send + 'static {
    /// Where to start in a topic that has not been read before.
    fn begin(&mut self, extent: Range<JournalPlace>) -> anyhow::Result<JournalPlace>;

    /// Takes the next records, if there are any. The one after them is at `place`.
    fn read(&mut self, records: Option<&Records>, place: JournalPlace);
}

impl Tail {
    pub(super) fn new(journal: Journal) -> Arc<Self> {
        Arc::new(Self { journal, progress: Mutex::default(), moved: Condvar::new() })
    }

    /// Hands `reader` the topic's records until the process ends.
    pub(super) fn start(self: &Arc<Self>, mut reader: impl Reader) -> anyhow::Result<()> {
        let tail = self.clone();
        thread::Builder::new().name("spout-fleet".into()).spawn(move || {
            loop {
                if let Err(error) = tail.follow(&mut reader) {
                    tail.progress.lock().trouble = Some(format!("{error:#}"));
                    thread::sleep(PAUSE);
                }
            }
        })?;
        Ok(())
    }

    /// Waits until every record that the topic has now has been read.
    pub(super) fn catch_up(&self) -> anyhow::Result<()> {
        let before = self.progress.lock().place;
        let end = self.journal.extent().with_context(|| self.cannot_read())?.end;
        let mut progress = self.progress.lock();
        if before.is_some_and(|before| !end.has_reached(before)) {
            progress.place.take_if(|place| !end.has_reached(*place)).inspect(|_| self.log_loss());
        }
        while !progress.place.is_some_and(|place| place.has_reached(end)) {
            if self.moved.wait_for(&mut progress, PATIENCE).timed_out() {
                bail!("{}: {}", self.cannot_read(), progress.trouble.as_deref().unwrap_or("Kafka sends nothing"));
            }
        }
        Ok(())
    }

    /// Has the topic read from its start again.
    pub(super) fn read_again(&self) {
        self.progress.lock().place = None;
    }

    /// Returns when the topic must be read from its start again.
    fn follow(&self, reader: &mut impl Reader) -> anyhow::Result<()> {
        let extent = self.journal.extent()?;
        let known = self.progress.lock().place;
        let start = match known.filter(|place| extent.end.has_reached(*place) && place.has_reached(extent.start)) {
            Some(place) => place,
            None => {
                known.filter(|place| !extent.end.has_reached(*place)).inspect(|_| self.log_loss());
                reader.begin(extent)?
            }
        };
        let mut records = self.journal.read_from(start)?;
        self.progress.lock().place = Some(start);
        self.moved.notify_all();
        loop {
            let next = records.next(PAUSE)?;
            reader.read(next.as_ref(), records.place());
            let mut progress = self.progress.lock();
            let Some(place) = progress.place else { return Ok(()) };
            if place != records.place() {
                *progress = Progress { place: Some(records.place()), trouble: None };
                self.moved.notify_all();
            }
        }
    }

    fn log_loss(&self) {
        let topic = self.journal.topic();
        tracing::error!("the fleet's topic {topic} was deleted or cut short, and gets again what this server knows");
    }

    fn cannot_read(&self) -> String {
        format!("cannot read the fleet's topic {}", self.journal.topic())
    }
}
