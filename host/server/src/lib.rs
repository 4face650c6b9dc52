//! The server behind `spout serve` and `spout run --listen`. It is made for the `spout` command, and its Rust
//! interface may change with any release.
//!
//! A module imports only from the rows below its own, and only `api` and `console` know HTTP. tests/layers checks both.
//!
//! | Modules | Job |
//! |---|---|
//! | `hosting`, `single` | Put the parts together, for `spout serve` and for `spout run --listen` |
//! | `api` | The listener, tokens, routes, handlers and the OpenAPI document |
//! | `folder`, `follower`, `console` | Tenants' watched folders, the following of a fleet, and the web console's files |
//! | `server` | Which tenants and pipelines there are |
//! | `supervisor` | Keeps one pipeline running, and makes each change to it in turn |
//! | `pulling` | Tenants' plugins from OCI registries |
//! | `storage` | Files and histories, wherever they are kept |
//! | `fleet` | What servers share through Kafka |
//! | `store` | The state folder |
//! | `tenants`, `upload` | Each tenant's share of the server, and a pipeline on its way to the store |
//! | `history`, `log` | What was done to a pipeline, and what it has logged |
//! | `compile`, `descriptors`, `error`, `pipeline_id`, `poller`, `release`, `spool`, `unique` | What the others share |

pub mod api;
pub mod compile;
mod console;
mod descriptors;
mod error;
mod fleet;
mod folder;
mod follower;
mod history;
mod hosting;
pub mod log;
mod pipeline_id;
pub mod poller;
mod pulling;
mod release;
mod server;
mod single;
mod spool;
mod storage;
mod store;
mod supervisor;
mod tenants;
mod unique;
mod upload;

pub use hosting::{HostFile, Hosting};
pub use single::Single;
pub use store::check_name;
