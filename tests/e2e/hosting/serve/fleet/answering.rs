//! Any server answers for the whole fleet.

use serde_json::{Value, json};
use spouthost_tests::*;

use super::super::{scripted, wasm};
use super::{Fleet, partition_of};

#[test]
fn status_logs_seek_and_unstick_reach_the_other_servers_partitions() {
    let fleet = Fleet::new(2);
    let (team, a, b) = (&fleet.team, fleet.start("a"), fleet.start("b"));
    fleet.deploy(&a, "1").succeeds();
    let theirs = partition_of(&fleet.wait_for_readers(&a, &["a", "b"]), "b");
    let servers = team.spout(&a, "fleet").succeeds().stdout();
    assert!(servers.lines().skip(1).map(|line| &line[..12]).eq(["a       live", "b       live"]), "{servers}");

    team.spout(&a, "pause orders").succeeds();
    team.input.fill(10);
    wait_until_eq("the total lag", || team.status(&a)["live"]["lag"].clone(), 10);
    team.spout(&a, "seek orders latest").succeeds();
    assert_eq!(team.group("orders").committed(&team.input), [5, 5]);
    team.spout(&a, &format!("seek orders earliest --partition {theirs}")).succeeds();
    team.spout(&a, "seek orders earliest --partition 7").exits_with(1).logged("the fleet reads no such partition");
    team.spout(&a, "resume orders").succeeds();
    team.group("orders").wait_until_caught_up(&team.input);
    assert!(numbers(team.output.values()).into_iter().eq((0..10).filter(|number| number % 2 == theirs as u64)));

    let follower = Spout::spawn(a.client(&team.token).args(["logs", "orders", "--follow"]));
    team.input.produce([Record::new("!invalid").partition(theirs), Record::new("behind").partition(theirs)]);
    let is_theirs = |line: &str| line.contains("[b]") && line.contains("marked invalid");
    follower.wait_until("the other server's line", || follower.stdout().lines().any(is_theirs));
    wait_until("the blocker", || team.spout(&a, "status orders").stdout().contains("spout unstick"));
    team.spout(&a, &format!("unstick orders {} {theirs} --skip --offset 4", team.input)).exits_with(1);
    team.spout(&a, &format!("unstick orders {} 7 --skip", team.input)).exits_with(1).logged("no server reads");
    team.spout(&a, &format!("unstick orders {} {theirs} --skip", team.input)).succeeds();
    team.group("orders").wait_until_caught_up(&team.input);
    assert_eq!(fleet.actions(&b).join(" "), "deploy pause seek seek resume unstick");
    assert!(follower.log().is_empty() && follower.stdout().contains("[a]"));
}

#[test]
fn taps_rehearsals_and_state_cover_the_other_servers_records() {
    let fleet = Fleet::new(2);
    let (team, a, _b) = (&fleet.team, fleet.start("a"), fleet.start("b"));
    let text = |version: &str| {
        let stage = scripted(&format!("header = 'version={version}'"));
        team.copying(&format!("{stage}[[transform]]\nplugin = 'builtin:dedupe'\nsettings.within = '1h'\n[state]"))
    };
    team.deploy(&a, &text("1")).succeeds();
    let theirs = partition_of(&fleet.wait_for_readers(&a, &["a", "b"]), "b");
    let producer = Kafka::shared().producer(&[]);
    // Only the other server gets records, so an answer with any has come from there.
    let while_records_flow = |request: &(dyn Fn() -> Value + Sync)| {
        std::thread::scope(|scope| {
            let asking = scope.spawn(request);
            wait_until("the answer", || {
                producer.send(&team.input, [Record::new("order").key(unique("key")).partition(theirs)]);
                asking.is_finished()
            });
            asking.join().unwrap()
        })
    };
    let post = |path: &str, body: &[u8]| {
        let (status, answer) = a.request("POST", &format!("/v1/pipelines/orders/{path}"), Some(&team.token), body);
        assert_eq!(status, 200, "{answer}");
        serde_json::from_str::<Value>(&answer).unwrap()
    };

    let tap = || while_records_flow(&|| a.get(&team.token, "/v1/pipelines/orders/tap?limit=2&for=5s"));
    wait_until_eq("the other server's samples", || tap()["samples"][1]["partition"].clone(), theirs);

    // A custom section makes it a file that the other server has never had.
    let unknown = [&wasm("scripted")[..], b"\0\x02\x01x"].concat();
    let files = a.get(&team.token, "/v1/pipelines/orders/file")["files"].clone();
    let edited = json!({ "pipeline": text("2"), "stored": files }).to_string().into_bytes();
    for (path, body) in [("rehearse?for=1s&stage=mark&set=header=version=2", unknown), ("rehearse-file?for=1s", edited)]
    {
        let report = wait_for("a rehearsal that saw records", || {
            Some(while_records_flow(&|| post(path, &body))).filter(|report| report["records"] != 0)
        });
        assert_eq!((&report["changed"], &report["samples"][0]["partition"]), (&report["records"], &json!(theirs)));
    }
    assert_eq!(fleet.live_versions(), ["1"]);

    let key = theirs.to_string();
    let remembered = || a.get(&team.token, &format!("/v1/pipelines/orders/state?key={key}"))["entries"][0].clone();
    wait_until_eq("the other server's state", || remembered()["partition"].clone(), theirs);
}

#[test]
fn the_partitions_that_a_silent_server_still_holds_are_trouble_and_make_the_lag_unknown() {
    let fleet = Fleet::new(2);
    let (team, a, b) = (&fleet.team, fleet.start("a"), fleet.start("b"));
    team.deploy(&a, &team.copying("").replace("= 6000", "= 300000")).succeeds();
    fleet.wait_for_readers(&a, &["a", "b"]);
    b.process().kill();
    let line = wait_for("the trouble", || Some(team.spout(&a, "status").stdout()).filter(|it| it.contains("silent")));
    assert!(line.contains("waiting") && line.contains("no other reads 1 of the 2 partitions"), "{line}");
    assert!(team.status(&a)["live"]["lag"].is_null());
}
