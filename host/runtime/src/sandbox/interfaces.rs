//! What a plugin imports and exports.

use super::Plugin;
use crate::model::printable;

impl Plugin {
    /// Whether it can transform records.
    pub fn is_transformer(&self) -> bool {
        self.require("record-transformer", "transformer").is_ok()
    }

    /// Whether it can choose topics.
    pub fn is_provider(&self) -> bool {
        self.require("pattern-provider", "topic provider").is_ok()
    }

    /// Whether it chooses topics, and does not transform records.
    pub fn is_only_provider(&self) -> bool {
        self.is_provider() && !self.is_transformer()
    }

    /// The names of its imports, such as `wasi:io/poll@0.2.0`.
    pub fn imports(&self) -> Vec<String> {
        let kind = self.linked().component().component_type();
        kind.imports(&self.engine.wasmtime).map(|(name, _)| printable(name)).collect()
    }

    /// The names of its exports, such as `spout:plugin/record-transformer@1.0.0`.
    pub fn exports(&self) -> Vec<String> {
        let kind = self.linked().component().component_type();
        kind.exports(&self.engine.wasmtime).map(|(name, _)| printable(name)).collect()
    }
}
