//! Each tenant's share of the server, and who may see what.

mod account;
mod caller;

pub(crate) use account::{Account, MAX_UPLOADS, compile};
pub(crate) use caller::Caller;
