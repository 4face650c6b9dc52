//! The HTTP API, which `spout serve` and `spout run --listen` share.
//!
//! A request passes `listener`, `auth` and `routes` to its handler. What it and its answer hold is in [`bodies`].

mod auth;
pub mod bodies;
mod deployments;
mod health;
mod http;
mod listener;
mod logs;
mod metrics;
mod routes;
mod status;
mod steering;
mod swaps;
mod tap;
mod unstick;
mod upload;

pub use http::MAX_UPLOAD_BYTES;
pub(crate) use listener::{Certificate, Listener};
pub use tap::MAX_SAMPLES;
