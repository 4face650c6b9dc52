//! The plain data and small tools that every other module shares. It imports none of them.

mod background;
pub mod batch;
pub(crate) mod frames;
pub(crate) mod http;
mod invalid;
pub(crate) mod json;
pub(crate) mod letter;
pub(crate) mod oauth;
mod on_demand;
mod program;
mod rate;
mod reply;
mod text;
mod transform_error;

pub(crate) use background::{cpu_time, drop_in_background, io_runtime, wire_runtime};
pub use invalid::Invalid;
pub use on_demand::OnDemandThread;
pub(crate) use program::output_of;
pub use rate::LogThrottle;
pub(crate) use rate::RateLimit;
pub(crate) use reply::Reply;
pub use text::escape_invisible;
pub(crate) use text::printable;
pub use transform_error::TransformError;
