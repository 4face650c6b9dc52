//! Plugins: writing them, running them in the sandbox, and swapping them.

mod authoring;
mod builtins;
mod chains;
mod examples;
mod jq;
mod oci;
mod sandbox;
mod swap;
