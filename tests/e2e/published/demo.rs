//! `spout demo`.

use spouthost_tests::Spout;

#[test]
fn the_demo_shows_a_failure_the_rewind_and_the_commit() {
    let spout = Spout::spawn(Spout::command().arg("demo").env("PATH", ""));
    assert_eq!(spout.succeeds().values(), ["HELLO", "FROM KAFKA", "A FLAKY RECORD", "THROUGH A SANDBOX", "TO STDOUT"]);
    let log = spout.log();
    let rewind = log.find("rewinding to topic greetings partition 0 offset 2").expect(&log);
    assert!(log[rewind..].contains("committed topic greetings partition 0 offset 5"), "{log}");
}
