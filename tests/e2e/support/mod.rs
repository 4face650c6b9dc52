//! Fixtures and assertions that the areas share. `use crate::support::*` brings those that most tests need.

pub(crate) mod author;
mod checks;
mod compaction;
pub(crate) mod dead_letters;
pub(crate) mod http;
mod pipelines;
pub(crate) mod rebalancing;
pub(crate) mod tenants;
mod watched;

pub(crate) use checks::*;
pub(crate) use compaction::*;
pub(crate) use pipelines::*;
pub(crate) use watched::*;
