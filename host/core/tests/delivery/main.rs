//! The delivery rules, on virtual time: by scenario, against a naive model, and in a seeded simulation.

mod at_most_once;
mod batches;
mod bounds;
mod commits;
mod destinations;
mod fakes;
mod giving_up;
mod kept;
mod model;
mod order;
mod outages;
mod ownership;
mod pausing;
mod registries;
mod retries;
mod rig;
mod simulation;
mod unsticking;
