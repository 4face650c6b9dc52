//! What names a pipeline on every server.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) struct PipelineId {
    /// It is empty for the pipeline of `spout run`.
    pub(crate) tenant: String,
    pub(crate) name: String,
}

impl PipelineId {
    pub(crate) fn new(tenant: &str, name: &str) -> Self {
        Self { tenant: tenant.into(), name: name.into() }
    }
}

/// Neither name can hold a slash.
impl fmt::Display for PipelineId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.tenant, self.name)
    }
}
