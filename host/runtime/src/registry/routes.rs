//! The routes of Confluent's API that Spout uses. None of them remembers anything.

use std::collections::HashSet;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use spouthost_formats::limits::{MAX_REFERENCES, MAX_SCHEMA_BYTES};
use spouthost_formats::{Reference, SchemaId};

use super::CodingError;
use super::connection::{Connection, Failure, FailureKind, Request};
use super::schema::{Definition, Resolved};

/// One version of a subject.
#[derive(Deserialize)]
pub(super) struct Version {
    pub(super) id: u32,
    #[serde(flatten)]
    pub(super) definition: Definition,
}

/// A place where a schema is registered.
#[derive(Deserialize)]
pub(super) struct Use {
    pub(super) subject: String,
    pub(super) version: i32,
}

#[derive(Deserialize)]
struct Registered {
    id: u32,
}

impl Connection {
    pub(super) async fn schema(&self, id: SchemaId) -> Result<Resolved, CodingError> {
        let missing = || CodingError::invalid("the registry has no such schema");
        let route = match id {
            // A registry's ids are signed, and it does not answer for one that is out of range as for a missing one.
            SchemaId::Number(number) if i32::try_from(number).is_err() => return Err(missing()),
            SchemaId::Number(_) => "ids",
            SchemaId::Guid(_) => "guids",
        };
        match self.get(&["schemas", route, &id.to_string()], None).await {
            Ok(definition) => self.resolve(definition).await,
            Err(failure) if failure.kind == FailureKind::Missing => Err(missing()),
            Err(failure) if failure.kind == FailureKind::NoRoute && matches!(id, SchemaId::Guid(_)) => {
                // Damaged bytes can look like a GUID, and must not wait for ever if the address is right.
                self.get::<IgnoredAny>(&["schemas", "types"], None).await?;
                Err(CodingError::invalid("the registry does not know schemas by GUID"))
            }
            Err(failure) => Err(failure.into()),
        }
    }

    /// `version` is a number or `latest`.
    pub(super) async fn version(&self, subject: &str, version: &str) -> Result<Option<Version>, Failure> {
        // A schema may refer to a version that was deleted since.
        let query = (version != "latest").then_some("deleted=true");
        unless_missing(self.get(&["subjects", subject, "versions", version], query).await)
    }

    /// The subject's versions that are not deleted, the oldest first.
    pub(super) async fn versions(&self, subject: &str) -> Result<Vec<i32>, Failure> {
        let mut versions: Vec<i32> = unless_hidden(self.get(&["subjects", subject, "versions"], None).await)?;
        versions.sort_unstable();
        Ok(versions)
    }

    /// Where the schema is registered, as far as the registry tells this login.
    pub(super) async fn uses(&self, id: u32) -> Result<Vec<Use>, Failure> {
        unless_hidden(self.get(&["schemas", "ids", &id.to_string(), "versions"], None).await)
    }

    /// The schema's id, if the subject has it. This needs no right to write.
    pub(super) async fn look_up(&self, subject: &str, definition: &Definition) -> Result<Option<u32>, Failure> {
        unless_missing(self.post(&["subjects", subject], definition).await)
    }

    pub(super) async fn register(&self, subject: &str, definition: &Definition) -> Result<u32, Failure> {
        self.post(&["subjects", subject, "versions"], definition).await
    }

    /// Fetches what the definition refers to, each schema once, and before those that need it.
    pub(super) async fn resolve(&self, definition: Definition) -> Result<Resolved, CodingError> {
        let mut references = Vec::new();
        let mut met = HashSet::new();
        let mut bytes = 0;
        // Each schema on the path from the definition has the links that are still to be followed.
        let mut path = vec![(None, definition.links().to_vec())];
        while let Some((reference, links)) = path.last_mut() {
            let Some(link) = links.pop() else {
                references.extend(reference.take());
                path.pop();
                continue;
            };
            if !met.insert(link.name.clone()) {
                continue;
            }
            let version = if link.version < 0 { "latest".into() } else { link.version.to_string() };
            let Some(Version { definition, .. }) = self.version(&link.subject, &version).await? else {
                let subject = &link.subject;
                return Err(CodingError::invalid(format_args!(
                    "it refers to version {version} of {subject}, which is gone"
                )));
            };
            bytes += definition.schema.len();
            if met.len() > MAX_REFERENCES || bytes > MAX_SCHEMA_BYTES {
                let limits = format!("{MAX_REFERENCES} schemas or {} MiB", MAX_SCHEMA_BYTES >> 20);
                return Err(CodingError::invalid(format_args!("it refers to more than {limits}")));
            }
            let links = definition.links().to_vec();
            path.push((Some(Reference { name: link.name, text: definition.schema }), links));
        }
        Ok(Resolved::new(definition, references))
    }

    async fn get<T: DeserializeOwned>(&self, path: &[&str], query: Option<&str>) -> Result<T, Failure> {
        self.send(Request { path, query, body: None }).await
    }

    async fn post(&self, path: &[&str], definition: &Definition) -> Result<u32, Failure> {
        let body = serde_json::to_vec(definition).expect("a definition is only text and numbers");
        Ok(self.send::<Registered>(Request { path, query: None, body: Some(body) }).await?.id)
    }
}

fn unless_missing<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Err(failure) if failure.kind == FailureKind::Missing => Ok(None),
        result => result.map(Some),
    }
}

/// A schema's history only puts versions in order, so a login that may not read it is no reason to wait.
fn unless_hidden<T>(result: Result<Vec<T>, Failure>) -> Result<Vec<T>, Failure> {
    match result {
        Err(Failure { kind: FailureKind::Missing | FailureKind::NoRoute | FailureKind::Forbidden, .. }) => {
            Ok(Vec::new())
        }
        result => result,
    }
}
