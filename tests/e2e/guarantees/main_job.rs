//! The job that Spout exists for.

use spouthost_tests::{Kafka, Pipeline, plugin};

#[test]
fn a_million_records_through_a_plugin_survive_kill_9() {
    const RECORDS: u64 = 1_000_000;
    let (input, output) = (Kafka::shared().topic(6), Kafka::shared().topic(6));
    input.fill(RECORDS);
    let pipeline = Pipeline::reading(&input).transform(plugin("passthrough"), "").writing(&output).quick_rebalances();
    let committed = |pipeline: &Pipeline| pipeline.group().committed(&input).iter().sum::<i64>();

    // The rate keeps a fast machine from finishing before the kill.
    let pipeline = pipeline.with("source.rate = 100_000");
    let first = pipeline.start();
    first.wait_until("a tenth to be committed", || committed(&pipeline) > 100_000);
    first.kill();
    assert!(committed(&pipeline) < RECORDS as i64, "the kill came too late to show anything");

    let pipeline = pipeline.with("source.rate = 100_000_000").bounded();
    pipeline.run().succeeds();
    assert_eq!(pipeline.group().committed(&input), input.ends());

    let mut copies = vec![0; RECORDS as usize];
    for record in output.reader(&[]) {
        assert_eq!(record.key_text().strip_prefix('k'), Some(record.text()));
        copies[record.text().parse::<usize>().unwrap()] += 1;
    }
    assert_eq!(copies.iter().position(|copies| *copies == 0), None, "the first lost record");
    assert!(copies.iter().filter(|copies| **copies == 1).count() > 100_000, "what was committed was read again");
}
