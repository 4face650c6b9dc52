//! What each sink writes, and how it waits for a receiver that is down.

mod bolt;
mod cheap_failures;
mod delivery;
mod http;
mod http_batches;
mod http_order;
mod http_urls;
mod new_topics;
mod outages;
mod postgres;
