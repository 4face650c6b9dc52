//! The local copy is only a cache: one that cannot be trusted is rebuilt.

use std::fs;
use std::path::PathBuf;

use spouthost_tests::{Pipeline, wait_until};

use super::Stateful;

fn files(it: &Pipeline) -> Vec<PathBuf> {
    let paths = it.folder().join("copy").read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "redb")).collect()
}

/// Counts to ten, saves the copy, counts to twenty, and puts the saved copy back.
fn with_old_copy(between: impl FnOnce(&Stateful)) -> Stateful {
    let it = Stateful::counting(1, "");
    it.feed(0..100);
    it.run_through();
    let saved = fs::read(&files(&it)[0]).unwrap();
    it.feed(100..150);
    it.run_through();
    between(&it);
    it.feed(150..200);
    it.run_through();
    fs::write(&files(&it)[0], saved).unwrap();
    it.feed(200..210);
    it
}

/// How many offsets of the changelog a log says that its restore has read.
fn replayed(log: &str) -> i64 {
    let (_, rest) = log.split_once("partition 0 from ").expect("a restore");
    rest.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_restart_replays_only_what_the_copy_has_missed() {
    let mut middle = 0;
    let it = with_old_copy(|it| middle = it.changelog.ends()[0]);
    let end = it.changelog.ends()[0];
    let log = it.run_through();
    assert!((end - middle..end - 10).contains(&replayed(&log)) && !log.contains("rebuilt"), "{log}");
    it.feed(210..220);
    assert!(replayed(&it.run_through()) <= 1, "only the last transaction's marker is left");
    assert_eq!(it.assert_exact().len(), 220);
}

#[test]
fn a_damaged_copy_is_rebuilt() {
    let it = Stateful::counting(1, "pad = 100");
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() / 3),
        |bytes| *bytes = b"not a database".into(),
        |bytes| (0..bytes.len() - 4).for_each(|at| bytes[at] += u8::from(&bytes[at..at + 4] == b"3   ")),
    ];
    it.feed(0..10);
    it.run_through();
    for (round, damage) in (1..).zip(damages) {
        let mut bytes = fs::read(&files(&it)[0]).unwrap();
        damage(&mut bytes);
        fs::write(&files(&it)[0], bytes).unwrap();
        it.feed(round * 10..round * 10 + 10);
        assert!(it.run_through().contains("is damaged, and is rebuilt"), "round {round}");
    }
    assert_eq!(it.assert_exact().len(), 40);
}

#[test]
fn a_copy_that_the_changelogs_start_has_passed_is_rebuilt() {
    let mut middle = 0;
    let it = with_old_copy(|it| middle = it.changelog.ends()[0]);
    // Kafka deletes records on request only under this policy. Every key has been written again since.
    it.changelog.configure(&[("cleanup.policy", "compact,delete")]);
    it.changelog.delete_records_before(0, middle);
    it.changelog.configure(&[("cleanup.policy", "compact")]);
    assert!(it.run_through().contains("is outside the changelog's offsets, and is rebuilt"));
    assert_eq!(it.assert_exact().len(), 210);
}

#[test]
fn a_copy_that_may_have_missed_tombstones_is_rebuilt() {
    let it = with_old_copy(|it| it.changelog.configure(&[("cleanup.policy", "compact"), ("delete.retention.ms", "1")]));
    assert!(it.run_through().contains("may have missed deletions, and is rebuilt"));
    assert_eq!(it.assert_exact().len(), 210);
}

#[test]
fn a_copy_of_another_changelog_is_not_used() {
    let it = Stateful::counting(1, "");
    it.feed(0..20);
    it.run_through();
    it.changelog.delete();
    it.feed(20..21);
    assert!(it.run_through().contains("is of another changelog, and is rebuilt"));
    assert_eq!(it.outputs().last().unwrap(), "20 #1");
}

#[test]
fn members_that_share_a_folder_have_a_file_each() {
    let it = Stateful::counting(2, "");
    it.feed(0..50);
    let members = [it.start(), it.start()];
    wait_until("two members", || it.group().members().len() == 2);
    it.feed(50..100);
    it.catch_up();
    assert_eq!(files(&it).len(), 2);
    members.iter().for_each(|member| _ = member.stop());
    assert_eq!(it.assert_exact().len(), 100);
}

/// The limit on a file's size makes writes fail, as they would on a disk that has filled up since it was looked at.
#[test]
fn a_copy_that_cannot_be_written_holds_the_pipeline_and_loses_nothing() {
    let it = Stateful::counting(1, "pad = 400000");
    it.feed(0..10);
    it.run_through();
    it.delete_copy();
    it.feed(10..30);
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", r#"trap '' XFSZ; ulimit -S -f 6000; exec "$0" run "$1""#])
        .arg(spouthost_tests::Spout::binary())
        .arg(it.path());
    let spout = spouthost_tests::Spout::spawn(&mut shell);
    spout.wait_until("two failures", || spout.log_lines("it is thrown away, and rebuilt").len() >= 2);
    assert_eq!(it.group().committed(&it.input), [10]);
    let pid = rustix::process::Pid::from_raw(spout.pid() as i32);
    rustix::process::prlimit(
        pid,
        rustix::process::Resource::Fsize,
        rustix::process::Rlimit { current: None, maximum: None },
    )
    .unwrap();
    it.catch_up();
    spout.stop();
    assert_eq!(it.assert_exact().len(), 30);
}
