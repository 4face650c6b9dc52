//! One partition's lookups in a service that takes 20 ms, with no cache.

use std::time::Duration;

use spouthost_tests::{Answer, Endpoint, Kafka, Pipeline, Record, Spout};

use crate::shared::pipelines::run_command;

const RECORDS: usize = 30_000;
const LATENCY: Duration = Duration::from_millis(20);

/// Measures from the first request to the last answer, which leaves out joining the group.
pub(super) fn a_second() -> f64 {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    input.produce((0..RECORDS).map(|id| Record::new("{}").key(id.to_string())));
    let service = Endpoint::start(|_| Answer::After(LATENCY));
    let lookup =
        format!("[[transform]]\nlookup = {{ url = '{}/{{by}}', into = 'row', concurrency = 64 }}", service.url());
    let pipeline = Pipeline::reading(&input).writing(&output).with(lookup).bounded();
    Spout::spawn(&mut run_command(&pipeline)).succeeds();

    let requests = service.accepted();
    assert_eq!([requests.len(), output.read().len()], [RECORDS; 2], "each record is looked up and delivered once");
    let (end, _) = requests.iter().filter_map(|request| request.answered).max().expect("an answer");
    RECORDS as f64 / (end - requests[0].arrived).as_secs_f64()
}
