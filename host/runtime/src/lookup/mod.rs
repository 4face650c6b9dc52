//! What `lookup` stages look in: topics that are kept as tables, and HTTP services.
//!
//! A source is opened for the first stage that needs it, and is shared by all stages and versions that name it.

mod cache;
mod recording;
mod service;
mod table;

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub(crate) use self::recording::{Recorder, Recording};
use self::service::Service;
use self::table::Table;
use crate::config::{Lookup, Pipeline};
use crate::inspection;
use crate::kafka::{ClientSetup, Waker};
use crate::registry::Registry;
use crate::tenant::Tenant;
use crate::transform::context::{Found, LookupStage, Lookups, Query};

pub(crate) struct LookupSetup {
    pub(crate) pipeline: Arc<Pipeline>,
    /// Where tables have their files.
    pub(crate) folder: PathBuf,
    pub(crate) tenant: Option<Arc<Tenant>>,
    pub(crate) registry: Option<Arc<Registry>>,
    pub(crate) clients: ClientSetup,
    /// It is called when a table that could not answer can.
    pub(crate) on_ready: Waker,
}

/// The sources of one run.
pub(crate) struct Sources {
    setup: Arc<LookupSetup>,
    open: Mutex<Vec<OpenSource>>,
}

struct OpenSource {
    lookup: Lookup,
    users: Vec<Weak<LookupStage>>,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Table(Arc<Table>),
    Service(Arc<Service>),
}

impl Sources {
    pub(crate) fn new(setup: LookupSetup) -> Arc<Self> {
        Arc::new(Self { setup: Arc::new(setup), open: Mutex::default() })
    }

    /// Opens the stages' sources, so that tables load before a record asks, and closes those that no version uses.
    ///
    /// A source that cannot be opened is tried again by each record that needs it.
    pub(crate) fn prepare<'a>(&self, stages: impl Iterator<Item = &'a Arc<LookupStage>>) {
        stages.for_each(|stage| drop(self.source(stage)));
        self.open.lock().retain_mut(|open| {
            open.users.retain(|user| user.strong_count() > 0);
            !open.users.is_empty()
        });
    }

    /// How a stage's source is doing, if it is open.
    pub(crate) fn inspect(&self, stage: &Arc<LookupStage>) -> Option<inspection::Lookup> {
        let source = self.open.lock().iter().find(|open| open.is_used_by(stage))?.source.clone();
        let shown = match source {
            Source::Table(table) => table.inspect(),
            Source::Service(service) => service.inspect(),
        };
        Some(inspection::Lookup { stage: stage.name.clone(), ..shown })
    }

    fn source(&self, stage: &Arc<LookupStage>) -> anyhow::Result<Source> {
        let mut open = self.open.lock();
        if let Some(open) = open.iter().find(|open| open.is_used_by(stage)) {
            return Ok(open.source.clone());
        }
        let lookup = lookup_of(stage).ok_or_else(|| anyhow::anyhow!("its settings name no source"))?;
        if let Some(open) = open.iter_mut().find(|open| open.lookup == lookup) {
            open.users.push(Arc::downgrade(stage));
            return Ok(open.source.clone());
        }
        let source = match &lookup {
            Lookup::Topic { topic, decode } => Source::Table(Arc::new(Table::start(&self.setup, topic, *decode)?)),
            Lookup::Http(http) => Source::Service(Service::new(http, self.setup.tenant.as_ref())?),
        };
        open.push(OpenSource { lookup, users: vec![Arc::downgrade(stage)], source: source.clone() });
        Ok(source)
    }
}

impl Lookups for Sources {
    fn find(&self, stage: &Arc<LookupStage>, queries: &[Query]) -> Vec<Found> {
        match self.source(stage) {
            Ok(Source::Table(table)) => table.find(queries),
            Ok(Source::Service(service)) => service.find(queries),
            Err(error) => vec![Found::Unavailable(format!("{error:#}"))],
        }
    }
}

impl OpenSource {
    fn is_used_by(&self, stage: &Arc<LookupStage>) -> bool {
        self.users.iter().any(|user| user.as_ptr() == Arc::as_ptr(stage))
    }
}

fn lookup_of(stage: &LookupStage) -> Option<Lookup> {
    Lookup::of(&stage.settings).ok()?
}
