//! The server behind `spout serve` and `spout run --listen`. It is made for the `spout` command, and its Rust
//! interface may change with any release.
//!
//! A module imports only from the rows below its own, and from those to its right:
//!
//! | Modules | Job |
//! |---|---|
//! | `hosting`, `single` | Put the parts together, for `spout serve` and for `spout run --listen` |
//! | `api`, `console` | HTTP, which no module below them knows |
//! | `folder` | Deploys the files of tenants' watched folders |
//! | `server` | Which tenants and pipelines there are |
//! | `supervisor` | Keeps one pipeline running, and makes each change to it in turn |
//! | `store`, `release`, `upload`, `spool` | What is deployed, and its way to the disk |
//! | `tenants` | Each tenant's share of the server, and who may see what |
//! | `compile`, `error`, `log`, `poller` | What the others share |

pub mod api;
pub mod compile;
mod console;
mod error;
mod folder;
mod hosting;
pub mod log;
pub mod poller;
mod release;
mod server;
mod single;
mod spool;
mod store;
mod supervisor;
mod tenants;
mod upload;

pub use hosting::{HostFile, Hosting};
pub use single::Single;
pub use store::check_name;
