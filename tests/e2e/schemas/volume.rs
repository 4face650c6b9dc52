//! Enough records that decoding, the stages and encoding each end their batches in different places.

use serde_json::json;
use spouthost_tests::*;

use super::fixtures::*;

const COUNT: i64 = 6000;

#[test]
fn every_record_keeps_its_own_schema_and_fate_through_a_chain() {
    let [input] = topics();
    let padded = |id, version| {
        let mut order = order(id, version);
        order["email"] = json!(format!("{id:0400}"));
        order
    };
    let version_of = |id: i64| 1 + u32::from(id % 7 < 3);
    let versions =
        [1, 2].map(|n| Serializer::values(&input, &orders(&input, n)).write((0..COUNT).map(|id| padded(id, n))));
    let (is_damaged, is_refused, is_misfit) = (|id| id % 1999 == 5, |id| id % 503 == 6, |id| id % 401 == 7);
    input.produce((0..COUNT).map(|id| match is_damaged(id) {
        true => Record::new("damaged"),
        false => versions[version_of(id) as usize - 1][id as usize].clone(),
    }));
    let is_given_up = |id: i64| is_damaged(id) || is_refused(id) || is_misfit(id);

    for_each(GUARANTEES, |guarantee| {
        let [output, dead] = topics();
        let first = jq("select(.id % 10 != 9 or .id % 503 == 6 or .id % 401 == 7)");
        let second = r#"if .id % 503 == 6 then error("refused") elif .id % 401 == 7 then .id = true else ., . end"#;
        let pipeline = decoding(&input).with(format!("guarantee = '{guarantee}'")).with(first).with(jq(second));
        pipeline.with(encoding(&output, "value = 'source'")).dead_letters(&dead).bounded().run().succeeds();

        let mut given_up = offsets_of(&dead.wait_for_transactions().read());
        given_up.sort_unstable();
        assert_eq!(given_up, (0..COUNT).filter(|&id| is_given_up(id)).map(|id| id as usize).collect::<Vec<_>>());
        // The program changes nothing, so each record must come out with the very bytes that it went in with.
        let kept = (0..COUNT).filter(|&id| id % 10 != 9 && !is_given_up(id));
        let expected = kept.flat_map(|id| [&versions[version_of(id) as usize - 1][id as usize].value; 2]);
        assert!(output.wait_for_transactions().read().iter().map(|record| &record.value).eq(expected));
    });
}
