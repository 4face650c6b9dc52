//! What the tasks of one fetcher or producer share: their settings, their threads and their budget.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::{Address, Settings};

/// Tells the owner of a client that there is something to poll.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

/// Counts what a client uses, and says how much more it may.
pub trait Meter: Send + Sync {
    /// Counts CPU time that was used, and returns how long further work must wait to pay for it.
    fn spend(&self, cpu: Duration) -> Duration;

    /// Counts bytes of buffers.
    fn hold(&self, bytes: usize);

    /// Stops counting bytes that were held.
    fn release(&self, bytes: usize);

    /// How many bytes the buffers should keep to at the moment.
    fn allowance(&self) -> usize;
}

/// The surroundings of one fetcher or producer. Its clones are the same client.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    settings: Settings,
    runtime: Handle,
    meter: Option<Arc<dyn Meter>>,
    waker: Waker,
    span: tracing::Span,
    has_panicked: AtomicBool,
    /// The nanoseconds of CPU time that the meter has not been told of.
    unpaid: AtomicU64,
    loads: Mutex<BTreeMap<String, BrokerLoad>>,
}

/// How busy the connection for one broker's records is.
#[derive(Clone, Copy, Debug, Default)]
pub struct BrokerLoad {
    /// The time that the last request took.
    pub round_trip: Option<Duration>,
    /// The requests that are unanswered.
    pub requests: usize,
}

/// A task, which is stopped when this is dropped.
pub(crate) struct Task<T = ()>(JoinHandle<Option<T>>);

/// Bytes that count against the meter until this is dropped.
pub(crate) struct Held {
    meter: Option<Arc<dyn Meter>>,
    bytes: usize,
}

impl Client {
    /// A client whose tasks run on `runtime`, and log in the caller's span.
    pub fn new(settings: Settings, runtime: Handle, meter: Option<Arc<dyn Meter>>, waker: Waker) -> Self {
        let (span, has_panicked, loads) = (tracing::Span::current(), AtomicBool::new(false), Mutex::default());
        Self(Arc::new(Shared { settings, runtime, meter, waker, span, has_panicked, unpaid: AtomicU64::new(0), loads }))
    }

    /// Whether a task has met a bug, after which the client would wait for ever.
    pub fn has_panicked(&self) -> bool {
        self.0.has_panicked.load(Ordering::Relaxed)
    }

    /// The load of each broker that records have been exchanged with, by its address.
    pub fn loads(&self) -> BTreeMap<String, BrokerLoad> {
        self.0.loads.lock().clone()
    }

    pub(crate) fn note_load(&self, address: &Address, change: impl FnOnce(&mut BrokerLoad)) {
        change(self.0.loads.lock().entry(address.to_string()).or_default());
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub(crate) fn wake(&self) {
        (self.0.waker)();
    }

    /// Runs `work` in the background, and counts its CPU time.
    pub(crate) fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Task<T> {
        let client = self.clone();
        Task(self.0.runtime.spawn(async move {
            let mut work = pin!(work);
            std::future::poll_fn(|context| client.poll_work(work.as_mut(), context)).await
        }))
    }

    fn poll_work<T>(&self, work: Pin<&mut impl Future<Output = T>>, context: &mut Context<'_>) -> Poll<Option<T>> {
        let _entered = self.0.span.enter();
        let started = self.0.meter.is_some().then(thread_time);
        let polled = catch_unwind(AssertUnwindSafe(|| work.poll(context).map(Some)));
        if let Some(started) = started {
            self.0.unpaid.fetch_add(thread_time().saturating_sub(started).as_nanos() as u64, Ordering::Relaxed);
        }
        polled.unwrap_or_else(|_| {
            self.0.has_panicked.store(true, Ordering::Relaxed);
            self.wake();
            Poll::Ready(None)
        })
    }

    /// Tells the meter of the CPU time so far, and returns how long work that can wait must do so.
    pub(crate) fn pay(&self) -> Duration {
        let unpaid = || Duration::from_nanos(self.0.unpaid.swap(0, Ordering::Relaxed));
        self.0.meter.as_ref().map_or(Duration::ZERO, |meter| meter.spend(unpaid()))
    }

    /// Waits for the CPU budget, or else lets other tasks have a turn. It goes between two pieces of heavy work.
    pub(crate) async fn pace(&self) {
        match self.pay() {
            Duration::ZERO => tokio::task::yield_now().await,
            wait => tokio::time::sleep(wait).await,
        }
    }

    pub(crate) fn allowance(&self) -> usize {
        self.0.meter.as_ref().map_or(usize::MAX, |meter| meter.allowance())
    }

    pub(crate) fn hold(&self, bytes: usize) -> Held {
        let mut held = Held { meter: self.0.meter.clone(), bytes: 0 };
        held.set(bytes);
        held
    }
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

impl<T> Task<T> {
    /// The task's result. After a panic there is none, and this waits until the client's owner has stopped all tasks.
    pub(crate) async fn join(mut self) -> T {
        match (&mut self.0).await {
            Ok(Some(result)) => result,
            _ => std::future::pending().await,
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Held {
    pub(crate) fn set(&mut self, bytes: usize) {
        if let Some(meter) = self.meter.as_ref().filter(|_| bytes != self.bytes) {
            meter.hold(bytes);
            meter.release(std::mem::replace(&mut self.bytes, bytes));
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.set(0);
    }
}
