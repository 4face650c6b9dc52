//! One check for each promise. They see only events, never the inside of a member.
//!
//! `SPOUT_CHECK=NAME` runs one of them alone.

/// Fails the check, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

mod batches;
mod conduct;
mod guarantees;
mod losses;
mod membership;
mod progress;
mod ranges;
mod routes;
mod settling;
mod state;

use std::time::Instant;

use super::event::Event;
use super::fates::Fates;
use super::kafka::log::Log;
use super::ledger::Ledger;
use super::plan::Plan;

/// How things stood just before an event.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) plan: &'a Plan,
    pub(super) logs: &'a [Log],
    pub(super) ledger: &'a Ledger,
    pub(super) fates: &'a Fates,
    pub(super) now: Instant,
}

type Finding = Result<(), String>;

trait Check {
    fn judge(&mut self, event: &Event, context: Context) -> Finding;
}

/// Makes [`Checks`]. They are fields and not a list, as most events concern few of them, and then cost next to nothing.
macro_rules! checks {
    ($($field:ident: $check:ty = $name:literal,)+) => {
        pub(super) struct Checks {
            only: Option<String>,
            $($field: $check,)+
        }

        impl Checks {
            pub(super) fn new() -> Self {
                let only = std::env::var("SPOUT_CHECK").ok();
                assert!(only.as_deref().is_none_or(|only| [$($name),+].contains(&only)), "SPOUT_CHECK names no check");
                Self { only, $($field: Default::default(),)+ }
            }

            pub(super) fn judge(&mut self, event: &Event, context: Context) {
                $(if self.only.as_deref().is_none_or(|only| only == $name)
                    && let Err(finding) = self.$field.judge(event, context)
                {
                    panic!("in seed {}, {} is broken: {finding}, at {event:?}", context.plan.seed, $name);
                })+
            }
        }
    };
}

checks! {
    settled: settling::Settled = "rule 1",
    commit_point: settling::CommitPoint = "rule 2",
    rewinds: settling::Rewinds = "rule 3",
    verdicts: settling::Verdicts = "rule 4",
    commits: progress::Commits = "rule 5",
    drains: progress::Drains = "rule 6",
    bounds: conduct::Bounds = "rule 7",
    attempts: conduct::Attempts = "rule 8",
    convergence: progress::Convergence = "rule 9",
    at_most_once: guarantees::AtMostOnce = "at-most-once",
    at_least_once: guarantees::AtLeastOnce = "at-least-once",
    exactly_once: guarantees::ExactlyOnce = "exactly-once",
    no_repeats: guarantees::NoRepeats = "no repeats",
    true_reports: losses::TrueReports = "true reports",
    timely_reports: losses::TimelyReports = "timely reports",
    rebalances: membership::Rebalances = "rebalances",
    endings: membership::Endings = "endings",
    renewals: membership::Renewals = "renewals",
    key_order: conduct::KeyOrder = "key order",
    batches: batches::Batches = "batches",
    other_routes_flow: routes::OtherRoutesFlow = "other routes",
    kept_ranges: ranges::KeptRanges = "kept ranges",
    state: state::ExactState = "exact state",
    pauses: conduct::Pauses = "pauses",
    instances: conduct::Instances = "fresh instances",
    wakeups: progress::Wakeups = "exact timeouts",
}
