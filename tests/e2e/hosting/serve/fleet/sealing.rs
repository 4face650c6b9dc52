//! Only the fleet's servers can read its topics, and only what they write counts.

use std::fs;

use spouthost_tests::*;

use super::{Fleet, SECRET, wipe};
use crate::support::COMPACTED;

#[test]
fn no_tenant_reads_or_writes_the_fleets_topics_and_they_hold_nothing_in_the_clear() {
    let fleet = Fleet::new(1);
    let team = &fleet.team;
    let anything = fleet.host_file("a").replace(&format!("['{}\\..*']", team.name), "['.*']");
    let a = Server::start(&anything);
    for topic in [&fleet.topic, &fleet.files, &fleet.calls] {
        let [reading, writing] =
            [&team.input, &team.output].map(|own| team.copying("").replace(own.name(), topic.name()));
        team.deploy(&a, &reading).exits_with(2).logged("may not read");
        team.deploy(&a, &writing).exits_with(2).logged("may not write");
    }
    let pattern = format!("pattern = '{}.*|{}'", fleet.topic, team.input);
    let by_pattern = team.marking("a-mark-in-the-text").replace(&format!("topics = ['{}']", team.input), &pattern);
    team.deploy(&a, &by_pattern).succeeds();
    fleet.live_versions();
    assert_eq!(team.output.read().len(), 1);

    let records = [&fleet.topic, &fleet.files].map(Topic::read).concat();
    let values = records.into_iter().flat_map(|record| record.value.unwrap());
    let text = String::from_utf8_lossy(&Vec::from_iter(values)).into_owned();
    assert!(text.len() > 10_000 && !text.contains("a-mark") && !text.contains("revisions") && !text.contains("\0asm"));

    a.reload(&anything.replace(fleet.topic.name(), "another"));
    a.process().logged("joins or leaves a fleet only as it starts").never_logged(SECRET);
}

#[test]
fn forged_deleted_and_replayed_records_are_ignored_and_do_not_outlast_compaction() {
    let fleet = Fleet::new(1);
    fleet.topic.create_with(1, COMPACTED);
    let mut a = fleet.start("a");
    let key = format!("pipeline/{}/orders", fleet.team.name);
    let last = || fleet.topic.read().into_iter().rfind(|record| record.key_text() == key).unwrap();
    fleet.deploy(&a, "1").succeeds();
    let old = last();
    fleet.deploy(&a, "2").succeeds();
    let mut changed = last();
    *changed.value.as_mut().unwrap().last_mut().unwrap() ^= 1;

    let attempts =
        [(changed, Some("its signature is wrong")), (Record::tombstone().key(&key), Some("a tombstone")), (old, None)];
    for (record, complaint) in attempts {
        fleet.topic.produce([Record { timestamp: None, ..record.clone() }]);
        if let Some(words) = complaint {
            assert!(a.process().wait_for_log(words).contains("ERROR"));
        }
        wait_until("the true record to be written again", || last().value != record.value);
        assert_eq!(fleet.live_versions(), ["2"]);
    }
    wait_until("compaction", || {
        fleet.topic.produce([Record::new("junk").key("junk")]);
        fleet.topic.read().iter().filter(|record| record.key_text() == key).count() == 1
    });
    wipe(&mut a);
    assert_eq!(fleet.live_versions(), ["2"]);
}

#[test]
fn a_wrong_secret_does_not_start_and_a_list_rotates_it() {
    let fleet = Fleet::new(1);
    let with = |secrets: &str| fleet.host_file("a").replace(&format!("'{SECRET}'"), secrets);
    let (old, new) = (format!("'{SECRET}'"), "'another-secret-of-the-fleet'");
    let mut a = fleet.start("a");
    fleet.deploy(&a, "1").succeeds();
    fleet.deploy(&a, "2").succeeds();

    a.reload(&with(new));
    a.process().logged("leaves out a secret").stop();
    Spout::spawn(&mut a.command()).exits_with(2).logged("is not the secret of the fleet");

    let b = Server::start(&with(&old));
    b.reload(&with(&format!("[{new}, {old}]")));
    b.process().wait_for_log("sealed with the first");
    b.reload(&with(new));
    b.process().never_logged("not reloaded").stop();

    fs::remove_dir_all(a.folder().join("state")).unwrap();
    a.restart();
    fleet.team.spout(&a, "rollback orders").succeeds();
    assert_eq!((fleet.live_versions(), fleet.actions(&a).len()), (vec!["1".into()], 3));
    a.process().never_logged("is ignored").stop();
    let host_file = fs::read_to_string(b.folder().join("host.toml")).unwrap();
    b.write("host.toml", host_file.replace(new, &old));
    Spout::spawn(&mut b.command()).exits_with(2).logged("is not the secret of the fleet");
}
