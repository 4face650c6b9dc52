//! What each sink writes, and how it waits for a receiver that is down.

mod bolt;
mod cheap_failures;
mod delivery;
mod http;
mod http_order;
mod outages;
