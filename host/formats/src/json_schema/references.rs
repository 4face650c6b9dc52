//! Resolves `$ref` among a schema's references, and nowhere else.

use std::sync::atomic::{AtomicUsize, Ordering};

use jsonschema::{Draft, ReferencingError, Registry, Retrieve, Uri};
use serde_json::Value;

use crate::error::quoted;
use crate::format::Reference;
use crate::json::parse_schema;
use crate::limits::MAX_SCHEMA_BYTES;

/// The address of the schema itself, which its relative references start from unless it has an `$id`.
pub(super) const ROOT: &str = "registry:///(schema)";

/// The least that a retrieval counts for, which bounds their number.
const LEAST_BYTES: usize = 4096;

struct Documents {
    documents: Vec<Document>,
    /// A relative name can be reached at endlessly many addresses, and each gets a copy.
    bytes_copied: AtomicUsize,
}

struct Document {
    name: String,
    schema: Value,
    bytes: usize,
}

pub(super) fn registry<'a>(schema: &'a Value, draft: Draft, references: &[Reference]) -> Result<Registry<'a>, String> {
    let mut documents = Vec::new();
    for Reference { name, text } in references {
        let mut schema =
            parse_schema(text).map_err(|problem| format!("in the reference {}: {problem}", quoted(name)))?;
        settle_draft(&mut schema, draft);
        let name = name.trim_end_matches('#').trim_start_matches(['.', '/']).into();
        documents.push(Document { name, schema, bytes: text.len().max(LEAST_BYTES) });
    }
    let builder = Registry::new().retriever(Documents { documents, bytes_copied: AtomicUsize::new(0) }).draft(draft);
    builder.add(ROOT, draft.create_resource_ref(schema)).and_then(|builder| builder.prepare()).map_err(describe)
}

/// The draft that a schema names. One that is not known is removed, as it would have to be fetched.
pub(super) fn settle_draft(schema: &mut Value, default: Draft) -> Draft {
    match (default.detect(schema), schema.as_object_mut()) {
        (Draft::Unknown, Some(members)) => {
            members.remove("$schema");
            default
        }
        (draft, _) => draft,
    }
}

pub(super) fn describe(error: ReferencingError) -> String {
    match error {
        ReferencingError::Unretrievable { uri, source } => {
            format!("the $ref to {} {source}", quoted(uri.trim_start_matches("registry:///")))
        }
        error => error.to_string(),
    }
}

impl Retrieve for Documents {
    /// A reference is named as its `$ref` is written, so its name is the end of the address that the `$ref` leads to.
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let uri = uri.as_str();
        let is_named = |document: &&Document| {
            uri.strip_suffix(&document.name).is_some_and(|start| start.is_empty() || start.ends_with('/'))
        };
        let by_name = self.documents.iter().filter(is_named).max_by_key(|document| document.name.len());
        let document = by_name.or_else(|| self.documents.iter().find(|document| document.schema["$id"] == uri));
        let document = document.ok_or("is not among its references, and no file or URL is ever opened")?;
        if self.bytes_copied.fetch_add(document.bytes, Ordering::Relaxed) > 2 * MAX_SCHEMA_BYTES {
            return Err("leads to ever more addresses".into());
        }
        Ok(document.schema.clone())
    }
}
