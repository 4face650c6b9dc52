//! One pipeline's registry, with what it has answered.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use spouthost_formats::SchemaId;

use super::CodingError;
use super::cache::{Cache, Cached};
use super::connection::Connection;
use super::schema::Resolved;
use super::versions::{self, Origin};
use crate::TopicPartition;
use crate::batch::Records;
use crate::config::SchemaRegistry;
use crate::model::io_runtime;

/// How long a worker waits for an answer before it turns to its other partitions.
const PATIENCE: Duration = Duration::from_secs(2);

/// How often a subject's latest version is asked for while values fit it.
const LATEST_LIFETIME: Duration = Duration::from_secs(30);

/// A schema that a subject has, with its id.
pub(super) type Versioned = (u32, Arc<Resolved>);

pub(crate) struct Registry {
    connection: Arc<Connection>,
    schemas: Cache<SchemaId, Arc<Resolved>>,
    latest: Cache<String, Versioned>,
    /// The id under a subject of a schema from the source, or else of a file's.
    registered: Cache<(String, Written), u32>,
    /// For each partition, the last batch that had a value which did not fit a latest version, and when that was found.
    doubts: Mutex<HashMap<TopicPartition, (RangeInclusive<i64>, Instant)>>,
}

/// Tells apart the schemas that are written under one subject.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Written {
    Source(SchemaId),
    /// The SHA-256 of a file's text.
    File([u8; 32]),
}

impl Cached for Arc<Resolved> {
    fn bytes(&self) -> usize {
        self.text_bytes()
    }
}

impl Cached for Versioned {
    fn bytes(&self) -> usize {
        self.1.text_bytes()
    }
}

impl Cached for u32 {
    fn bytes(&self) -> usize {
        0
    }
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
            doubts: Mutex::default(),
        }))
    }

    pub(super) fn schema(&self, id: SchemaId) -> Result<Arc<Resolved>, CodingError> {
        self.schemas.get(&id, None, || {
            let connection = self.connection.clone();
            async move { connection.schema(id).await.map(Arc::new) }
        })
    }

    /// With `since`, the answer is to a request that was sent no earlier.
    pub(super) fn latest(&self, subject: &str, since: Option<Instant>) -> Result<Versioned, CodingError> {
        self.latest.get(&subject.to_owned(), since, || {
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

    /// A time by which the record at `offset` of `batch` had been fetched.
    ///
    /// It stays the same for the whole batch and for its retries, so those share one request, however slow.
    pub(super) fn fetched_by(&self, batch: &Records, offset: i64) -> Instant {
        let mut doubts = self.doubts.lock();
        if let Some((_, time)) = doubts.get(batch.partition()).filter(|(offsets, _)| offsets.contains(&offset)) {
            return *time;
        }
        let (last, now) = (batch.offsets().last().map_or(offset, |&last| last), Instant::now());
        doubts.insert(batch.partition().clone(), (offset..=last, now));
        now
    }

    /// The id of `schema` under `subject`. `origin` names the source's subject, whose order is kept.
    pub(super) fn register(
        &self,
        subject: &str,
        written: Written,
        schema: &Arc<Resolved>,
        origin: impl Fn() -> Option<Origin>,
    ) -> Result<u32, CodingError> {
        self.registered.get(&(subject.to_owned(), written), None, || {
            let (connection, subject, schema) = (self.connection.clone(), subject.to_owned(), schema.clone());
            let origin = origin();
            async move { Ok(versions::register(&connection, &subject, &schema.definition, origin).await?) }
        })
    }
}
