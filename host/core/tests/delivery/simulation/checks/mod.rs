//! One check for each promise. They see only events, never the inside of a core.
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

mod conduct;
mod guarantees;
mod progress;
mod ranges;
mod routes;
mod settling;

use std::time::Instant;

use super::event::Event;
use super::ledger::Ledger;
use super::log::Log;
use super::plan::Plan;

/// How things stood just before an event.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) plan: &'a Plan,
    pub(super) logs: &'a [Log],
    pub(super) ledger: &'a Ledger,
    pub(super) now: Instant,
}

type Finding = Result<(), String>;

trait Check {
    fn judge(&mut self, event: &Event, context: Context) -> Finding;
}

pub(super) struct Checks(Vec<(&'static str, Box<dyn Check>)>);

impl Checks {
    pub(super) fn new() -> Self {
        fn new<C: Check + Default + 'static>() -> Box<dyn Check> {
            Box::new(C::default())
        }
        let mut checks = vec![
            ("rule 1", new::<settling::Settled>()),
            ("rule 2", new::<settling::CommitPoint>()),
            ("rule 3", new::<settling::Rewinds>()),
            ("rule 4", new::<settling::Verdicts>()),
            ("rule 5", new::<progress::Commits>()),
            ("rule 6", new::<progress::Drains>()),
            ("rule 7", new::<conduct::Bounds>()),
            ("rule 8", new::<conduct::Attempts>()),
            ("rule 9", new::<progress::Convergence>()),
            ("at-most-once", new::<guarantees::AtMostOnce>()),
            ("at-least-once", new::<guarantees::AtLeastOnce>()),
            ("exactly-once", new::<guarantees::ExactlyOnce>()),
            ("key order", new::<conduct::KeyOrder>()),
            ("other routes", new::<routes::OtherRoutesFlow>()),
            ("kept ranges", new::<ranges::KeptRanges>()),
            ("pauses", new::<conduct::Pauses>()),
            ("fresh instances", new::<conduct::Instances>()),
            ("exact timeouts", new::<progress::Wakeups>()),
        ];
        if let Ok(only) = std::env::var("SPOUT_CHECK") {
            checks.retain(|&(name, _)| name == only);
            assert!(!checks.is_empty(), "SPOUT_CHECK names no check");
        }
        Self(checks)
    }

    pub(super) fn judge(&mut self, event: &Event, context: Context) {
        for (name, check) in &mut self.0 {
            if let Err(finding) = check.judge(event, context) {
                panic!("{name} is broken: {finding}, at {event:?}");
            }
        }
    }
}
