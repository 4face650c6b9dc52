//! Registers a schema under a sink's subject, after those that came before it in the source's.
//!
//! Records of two versions may be met in either order. If the newer were registered first, the older would be refused
//! as incompatible, or would become the subject's latest.

use spouthost_formats::SchemaId;

use super::Part;
use super::connection::{Connection, Failure, FailureKind};
use super::schema::Definition;

/// Where a schema was met.
pub(super) struct Origin {
    pub(super) topic: String,
    pub(super) part: Part,
    pub(super) id: SchemaId,
}

/// The id of `definition` under `subject`, where it is registered unless it is there already.
pub(super) async fn register(
    connection: &Connection,
    subject: &str,
    definition: &Definition,
    origin: Option<Origin>,
) -> Result<u32, Failure> {
    if let Some(id) = connection.look_up(subject, definition).await? {
        return Ok(id);
    }
    if let Some(origin) = origin {
        let mut missing =
            missing_before(connection, subject, definition, origin.id, &origin.part.subject(&origin.topic)).await?;
        if missing.is_none()
            && let Some(other) = other_subject(connection, subject, &origin).await?
        {
            missing = missing_before(connection, subject, definition, origin.id, &other).await?;
        }
        for earlier in missing.iter().flatten().rev() {
            match connection.register(subject, earlier).await {
                // No record needs that version yet. One that does will wait, and say why.
                Err(failure) if failure.kind != FailureKind::Refused => return Err(failure),
                _ => {}
            }
        }
    }
    connection.register(subject, definition).await
}

/// The versions of `source` before `definition`, the newest first, back to one that `subject` has.
///
/// There is no list if `source` lacks the definition.
async fn missing_before(
    connection: &Connection,
    subject: &str,
    definition: &Definition,
    id: SchemaId,
    source: &str,
) -> Result<Option<Vec<Definition>>, Failure> {
    let mut missing: Option<Vec<_>> = None;
    for number in connection.versions(source).await?.into_iter().rev() {
        let Some(version) = connection.version(source, &number.to_string()).await? else { continue };
        match &mut missing {
            None if id == SchemaId::Number(version.id) || version.definition.is_same(definition) => {
                missing = Some(Vec::new())
            }
            None => {}
            Some(_) if connection.look_up(subject, &version.definition).await?.is_some() => break,
            Some(missing) => missing.push(version.definition),
        }
    }
    Ok(missing)
}

/// The subject of a schema that the source topic's own lacks: one named after its record, or that of a copied topic.
async fn other_subject(connection: &Connection, subject: &str, origin: &Origin) -> Result<Option<String>, Failure> {
    let SchemaId::Number(id) = origin.id else { return Ok(None) };
    let uses = connection.uses(id).await?.into_iter().filter(|it| it.subject != subject);
    // Unrelated topics may share a schema, so among those the shortest history is the safest.
    let best = uses.min_by_key(|it| {
        let is_of_a_topic = it.subject.ends_with("-key") || it.subject.ends_with("-value");
        (is_of_a_topic, !it.subject.starts_with(&origin.topic), it.version)
    });
    Ok(best.map(|it| it.subject))
}
