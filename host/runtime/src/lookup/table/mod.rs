//! Lookups in a topic, whose last value for each key is kept in a temporary store.

mod loader;
mod row;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use crossbeam_channel::Sender;
use parking_lot::{Condvar, Mutex};

use self::loader::Loader;
use super::LookupSetup;
use crate::config::Decode;
use crate::inspection;
use crate::store::Store;
use crate::transform::context::{Found, Query};

const ROWS: &str = "rows";

/// A small table loads within this time, so its records need not go back to wait.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Table {
    shared: Arc<Shared>,
    /// Dropping this ends the loader.
    _alive: Sender<()>,
}

struct Shared {
    topic: String,
    status: Mutex<Status>,
    changed: Condvar,
}

#[derive(Default)]
struct Status {
    /// It is there once the topic has been read to its end.
    store: Option<Arc<Store>>,
    /// How many offsets are left until then, once that is known.
    load_lag: Option<u64>,
    /// What keeps the table from following its topic. No record is answered meanwhile.
    trouble: Option<String>,
    rows: u64,
}

impl Table {
    pub(super) fn start(setup: &Arc<LookupSetup>, topic: &str, decode: Decode) -> anyhow::Result<Self> {
        let shared = Arc::new(Shared { topic: topic.into(), status: Mutex::default(), changed: Condvar::new() });
        let (alive, gone) = crossbeam_channel::bounded(0);
        let (loader, span) = (Loader::new(setup.clone(), shared.clone(), decode)?, tracing::Span::current());
        let thread = std::thread::Builder::new().name("spout-table".into());
        thread.spawn(move || span.in_scope(|| loader.run(&gone))).context("cannot start a thread")?;
        Ok(Self { shared, _alive: alive })
    }

    pub(super) fn find(&self, queries: &[Query]) -> Vec<Found> {
        let found = self.store().and_then(|store| {
            let unreadable = |error: anyhow::Error| {
                // The loader starts again when it finds its store gone.
                self.shared.status.lock().store = None;
                format!("the table cannot be read: {error:#}")
            };
            let rows = store.snapshot(ROWS).map_err(unreadable)?;
            let find =
                |query: &Query| rows.get(&query.by).map_or_else(|it| Found::Unavailable(unreadable(it)), row::found);
            Ok(Found::prefix(queries.iter().map(find)))
        });
        found.unwrap_or_else(|why| vec![Found::Unavailable(why)])
    }

    pub(super) fn inspect(&self) -> inspection::Lookup {
        let Status { store, load_lag, trouble, rows } = &*self.shared.status.lock();
        inspection::Lookup {
            source: format!("topic {}", self.shared.topic),
            trouble: trouble.clone(),
            loading: store.is_none(),
            load_lag: *load_lag,
            rows: Some(*rows),
            ..Default::default()
        }
    }

    fn store(&self) -> Result<Arc<Store>, String> {
        let mut status = self.shared.status.lock();
        self.shared.changed.wait_while_for(&mut status, |it| it.store.is_none() && it.trouble.is_none(), PATIENCE);
        match (&status.trouble, &status.store) {
            (Some(trouble), _) => Err(trouble.clone()),
            (None, Some(store)) => Ok(store.clone()),
            (None, None) => Err(format!("topic {} is still being loaded", self.shared.topic)),
        }
    }
}
