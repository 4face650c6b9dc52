//! The route that taps a pipeline.

use std::thread;
use std::time::{Duration, Instant};

use spouthost_tests::*;

use super::Team;

#[test]
fn a_waiting_tap_is_woken_by_the_end_of_its_pipeline() {
    let team = Team::new();
    let server = Server::start(&team.to_string());
    team.deploy(&server, &team.marking("1")).succeeds();
    let tap = |query: &str| server.request("GET", &format!("/v1/pipelines/orders/tap?{query}"), Some(&team.token), "");
    let taps_run_out = Instant::now() + Duration::from_secs(60);
    thread::scope(|scope| {
        // A pipeline takes eight taps, so the one that is refused shows that the others are waiting.
        let taps: Vec<_> = (0..9).map(|_| scope.spawn(|| tap("for=60s"))).collect();
        wait_until("a tap too many", || taps.iter().any(|tap| tap.is_finished()));
        team.spout(&server, "remove orders").succeeds();
        let mut statuses: Vec<_> = taps.into_iter().map(|tap| tap.join().unwrap().0).collect();
        statuses.sort();
        assert_eq!(statuses, [400, 409, 409, 409, 409, 409, 409, 409, 409]);
    });
    assert!(Instant::now() < taps_run_out, "nothing woke the taps");
}
