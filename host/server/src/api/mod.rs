//! The HTTP API, which `spout serve` and `spout run --listen` share.
//!
//! A request passes `listener`, `auth` and `routes` to its handler. To add a route, write a handler over types from
//! [`bodies`], and list it in `routes`. `openapi` then describes it from its signature.

mod auth;
pub mod bodies;
mod changes;
mod connections;
mod dead_letter_bodies;
mod dead_letters;
mod deployments;
mod files;
mod fleet;
mod health;
mod history;
mod http;
mod listener;
mod logs;
mod metrics;
mod openapi;
mod query;
mod refusals;
mod rehearsals;
mod revision_bodies;
mod routes;
mod seek;
mod state;
mod status;
mod steering;
mod swaps;
mod tap;
mod unstick;
mod upload;
mod visibility;

pub use dead_letters::MAX_LETTERS;
pub use http::MAX_UPLOAD_BYTES;
pub(crate) use listener::{Certificate, Listener};
pub use tap::MAX_SAMPLES;
