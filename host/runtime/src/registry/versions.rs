//! Registers a schema under a sink's subject, after those that came before it in the source's.
//!
//! Records of two versions may be met in either order. If the newer were registered first, the older would be refused
//! as incompatible, or would become the subject's latest.

use spouthost_formats::SchemaId;

use super::connection::{Connection, Failure, FailureKind};
use super::schema::Definition;

/// Where a schema was met.
pub(super) struct Origin {
    pub(super) subject: String,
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
        for earlier in missing_before(connection, subject, definition, &origin).await?.iter().rev() {
            match connection.register(subject, earlier).await {
                // No record needs that version yet. One that does will wait, and say why.
                Err(failure) if failure.kind != FailureKind::Refused => return Err(failure),
                _ => {}
            }
        }
    }
    connection.register(subject, definition).await
}

/// The origin's versions before `definition`, the newest first, back to one that `subject` has.
async fn missing_before(
    connection: &Connection,
    subject: &str,
    definition: &Definition,
    origin: &Origin,
) -> Result<Vec<Definition>, Failure> {
    let mut missing = Vec::new();
    let mut is_before = false;
    for number in connection.versions(&origin.subject).await?.into_iter().rev() {
        let Some(version) = connection.version(&origin.subject, &number.to_string()).await? else { continue };
        if !is_before {
            is_before = origin.id == SchemaId::Number(version.id) || version.definition.is_same(definition);
        } else if connection.look_up(subject, &version.definition).await?.is_some() {
            break;
        } else {
            missing.push(version.definition);
        }
    }
    Ok(missing)
}
