//! What each guarantee promises, through crashes and shutdowns.

mod at_most_once;
mod exactly_once;
mod main_job;
mod shutdown;
