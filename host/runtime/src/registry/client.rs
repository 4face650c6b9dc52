//! One pipeline's registry, with what it has answered.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use spouthost_formats::SchemaId;

use super::CodingError;
use super::cache::Cache;
use super::connection::Connection;
use super::schema::Resolved;
use super::versions::{self, Origin};
use crate::config::SchemaRegistry;
use crate::model::io_runtime;

/// How long a worker waits for an answer before it turns to its other partitions.
const PATIENCE: Duration = Duration::from_secs(2);

/// How often a subject's latest version is asked for while values fit it, and while they do not.
const LATEST_LIFETIME: Duration = Duration::from_secs(30);
const CONFIRMED_LIFETIME: Duration = Duration::from_secs(1);

/// A schema that a subject has, with its id.
pub(super) type Versioned = (u32, Arc<Resolved>);

pub(crate) struct Registry {
    connection: Arc<Connection>,
    schemas: Cache<SchemaId, Arc<Resolved>>,
    latest: Cache<String, Versioned>,
    /// The id under a subject of a schema from the source, or else of a file's.
    registered: Cache<(String, Written), u32>,
    /// For each subject that a value did not fit, when its latest version was confirmed, unless that is under way.
    confirmed: Mutex<HashMap<String, Option<Instant>>>,
}

/// Tells apart the schemas that are written under one subject.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Written {
    Source(SchemaId),
    /// The SHA-256 of a file's text.
    File([u8; 32]),
}

impl Registry {
    /// This sends no request.
    pub(crate) fn new(config: &SchemaRegistry) -> anyhow::Result<Arc<Self>> {
        Self::with_patience(config, PATIENCE)
    }

    pub(super) fn with_patience(config: &SchemaRegistry, patience: Duration) -> anyhow::Result<Arc<Self>> {
        let runtime = io_runtime()?;
        Ok(Arc::new(Self {
            connection: Arc::new(Connection::new(config)?),
            schemas: Cache::new(runtime.clone(), patience, None),
            latest: Cache::new(runtime.clone(), patience, Some(LATEST_LIFETIME)),
            registered: Cache::new(runtime.clone(), patience, None),
            confirmed: Mutex::default(),
        }))
    }

    pub(super) fn schema(&self, id: SchemaId) -> Result<Arc<Resolved>, CodingError> {
        self.schemas.get(&id, || {
            let connection = self.connection.clone();
            async move { connection.schema(id).await.map(Arc::new) }
        })
    }

    pub(super) fn latest(&self, subject: &str) -> Result<Versioned, CodingError> {
        self.latest.get(&subject.to_owned(), || {
            let (connection, subject) = (self.connection.clone(), subject.to_owned());
            async move {
                let version = connection.version(&subject, "latest").await?.ok_or_else(|| {
                    let fix = "register one, or `encode` with \"source\" or a file";
                    CodingError::invalid(format_args!("subject {subject} has no schema: {fix}"))
                })?;
                Ok((version.id, Arc::new(connection.resolve(version.definition).await?)))
            }
        })
    }

    /// The latest version as it is now, for a value that does not fit the one that is remembered.
    pub(super) fn confirm_latest(&self, subject: &str) -> Result<Versioned, CodingError> {
        {
            let mut confirmed = self.confirmed.lock();
            match confirmed.get(subject) {
                Some(Some(time)) if time.elapsed() < CONFIRMED_LIFETIME => {}
                // A slow answer must be used when it has come, or the record would never be judged.
                Some(None) => {}
                _ => {
                    confirmed.insert(subject.to_owned(), None);
                    self.latest.forget(&subject.to_owned());
                }
            }
        }
        let latest = self.latest(subject)?;
        self.confirmed.lock().entry(subject.to_owned()).or_default().get_or_insert_with(Instant::now);
        Ok(latest)
    }

    /// The id of `schema` under `subject`. `origin` names the source's subject, whose order is kept.
    pub(super) fn register(
        &self,
        subject: &str,
        written: Written,
        schema: &Arc<Resolved>,
        origin: impl FnOnce() -> Option<Origin>,
    ) -> Result<u32, CodingError> {
        self.registered.get(&(subject.to_owned(), written), || {
            let (connection, subject, schema) = (self.connection.clone(), subject.to_owned(), schema.clone());
            let origin = origin();
            async move { Ok(versions::register(&connection, &subject, &schema.definition, origin).await?) }
        })
    }
}
