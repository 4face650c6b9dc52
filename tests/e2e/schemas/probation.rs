//! A swap whose output does not fit the sink's schema.

use spouthost_tests::*;

use super::fixtures::*;

#[test]
fn a_version_on_probation_is_rolled_back_for_a_misfit_that_the_old_one_avoids() {
    let [input, output, dead] = topics();
    let records = order_records(&input, 1, 0..6);
    let old = "if .id == 1 then .spoilt = true end";
    let pipeline = decoding(&input).with(jq(old)).with(encoding(&output, "value = 'source'")).dead_letters(&dead);
    let watched = Watched::start(&pipeline);
    input.produce([records[0].clone()]);
    output.wait_for_records(1);

    let new = r#"if .id == 1 or .id == 4 then .spoilt = true else .email = "new" end"#;
    let swap = watched.call("swap", &["--jq", new, "--probation", "10m"]);
    watched.spout.wait_for_log("swapped");
    input.produce(records[1..].to_vec());

    watched.spout.wait_for_log("rolled back");
    pipeline.group().wait_until_caught_up(&input);
    drop(swap);
    let written = deserialize_values(&output.read());
    let versions: Vec<_> =
        written.iter().map(|order| (order["id"].as_i64().unwrap(), order["email"] == "new")).collect();
    assert_eq!(versions, [(0, false), (2, true), (3, true), (4, false), (5, false)]);
    assert_eq!(offsets_of(&dead.read()), [1]);
}
