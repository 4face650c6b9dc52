//! Writes that the client would try again for ever, without a word.

use spouthost_tests::*;

use crate::support::*;

const TOKEN: &str = "the-token-of-this-run";

/// A run whose API can be asked.
struct Watched {
    spout: Spout,
    url: String,
}

impl Watched {
    fn start(pipeline: &Pipeline) -> Self {
        let spout = Spout::spawn(pipeline.command().args(["--listen", "127.0.0.1:0"]).env("SPOUT_TOKEN", TOKEN));
        Self { url: listening_on(&spout), spout }
    }

    fn is_sink_available(&self) -> bool {
        let metrics = request(&self.url, "GET", "/metrics", Some(TOKEN), "").1;
        metrics.lines().filter(|line| line.starts_with("spout_sink_available")).all(|line| line.ends_with(" 1"))
    }

    #[track_caller]
    fn wait_for_outage(&self, cause: &str) {
        let is_told = || self.spout.log_lines("is unavailable").iter().any(|line| line.contains(cause));
        self.spout.wait_until(cause, is_told);
        wait_until("the metric to fall", || !self.is_sink_available());
    }

    #[track_caller]
    fn wait_for_recovery(&self) {
        self.spout.wait_for_log("available again");
        wait_until("the metric to rise", || self.is_sink_available());
    }
}

#[test]
fn a_write_that_gets_no_answer_makes_the_sink_unavailable_until_it_does() {
    let (input, output) = (Kafka::shared().topic(1), Kafka::shared().topic(1));
    let proxy = Proxy::to_kafka(input.kafka());
    proxy.stall_requests(Api::Produce);
    input.fill(10);
    let sink = format!("type = 'kafka'\ntopic = '{output}'\nkafka.'bootstrap.servers' = '{}'", proxy.servers());
    let pipeline = Pipeline::reading(&input).with(format!("guarantee = 'at-most-once'\n[[sink]]\n{sink}"));

    let run = Watched::start(&pipeline);
    run.wait_for_outage(output.name());
    input.fill_with(10..20);
    holds_for(A_WHILE, "no more is committed", || pipeline.group().committed(&input) == [10]);
    proxy.heal();
    run.wait_for_recovery();
    output.wait_for_records(20);
    run.spout.stop();
    assert_each_once(&output.values(), 20);
}

#[test]
fn what_a_cluster_will_not_take_is_named_and_got_past_or_waited_for() {
    let mut cluster = Cluster::start_with(3, &["socket.request.max.bytes=200000"]);
    let kafka = &cluster.kafka().clone();
    std::thread::scope(|scope| {
        scope.spawn(|| large_requests_are_got_past(kafka, "at-least-once"));
        scope.spawn(|| large_requests_are_got_past(kafka, "exactly-once"));
        scope.spawn(|| at_most_once_names_the_size_of_batch(kafka));
    });
    too_few_replicas_are_waited_for(&mut cluster);
}

/// A batch of the records is too large for the broker, and so is one record by itself.
fn large_requests_are_got_past(kafka: &Kafka, guarantee: &str) {
    let (input, output, dead) = (kafka.topic(1), kafka.topic(1), kafka.topic(1));
    input.produce((0..30).map(|n| format!("{n} !inflate:10000")).chain(["30 !inflate:300000".into(), "31".into()]));
    let keys = format!("guarantee = '{guarantee}'\nretry.attempts = 1\nkafka.linger.ms = 100");
    let pipeline = scripted(&input, "").writing(&output).dead_letters(&dead).with(keys).bounded();

    pipeline.run().succeeds().logged("socket.request.max.bytes");
    let mut written = numbers(output.wait_for_transactions().values());
    written.dedup();
    assert_eq!(
        (written, numbers(dead.wait_for_transactions().values())),
        ((0..30).chain([31]).collect(), vec![30]),
        "{guarantee}"
    );
}

fn at_most_once_names_the_size_of_batch(kafka: &Kafka) {
    let (input, output) = (kafka.topic(1), kafka.topic(1));
    // The direct transport's first requests are small, and double.
    input.fill(90);
    let keys = "guarantee = 'at-most-once'\nkafka.linger.ms = 500";
    Watched::start(&scripted(&input, "inflate = 10000").writing(&output).with(keys)).wait_for_outage("`batch.size`");
}

/// One route's topic wants all three replicas. Its record holds up no other route, and can be skipped.
fn too_few_replicas_are_waited_for(cluster: &mut Cluster) {
    let (input, prefix) = (Kafka::shared().topic(1), unique("routed"));
    let open = cluster.kafka().topic_named(format!("{prefix}.open"), 1);
    let strict = cluster.kafka().missing_topic(format!("{prefix}.strict"));
    strict.create_with(1, &[("min.insync.replicas", "3")]);
    cluster.kill(2);
    let sink = format!("topic = '{prefix}.{{route}}'\nkafka.'bootstrap.servers' = '{}'", cluster.kafka().servers());
    let pipeline = scripted(&input, "route = '{key}'").with(format!("[[sink]]\ntype = 'kafka'\n{sink}"));
    let pipeline = pipeline.with(QUICK_COMMITS);
    let run = Watched::start(&pipeline);
    // Once this is written, the cluster knows that a broker is gone.
    input.produce([Record::new("first").key("open")]);
    pipeline.group().wait_for_commits(&input, &[1]);

    input.produce([Record::new("skipped").key("strict")]);
    run.wait_for_outage("min.insync.replicas");
    input.produce([Record::new("passes").key("open")]);
    open.wait_for_records(2);
    let unstick = ["unstick", pipeline.name(), input.name(), "0", "--skip"];
    Spout::spawn(Spout::command().args(unstick).env("SPOUT_SERVER", &run.url).env("SPOUT_TOKEN", TOKEN)).succeeds();
    input.produce([Record::new("after the skip").key("open")]);
    pipeline.group().wait_for_commits(&input, &[4]);

    input.produce([Record::new("waited for").key("strict")]);
    cluster.restart(2);
    pipeline.group().wait_for_commits(&input, &[5]);
    run.wait_for_recovery();
    assert_eq!(strict.values(), ["waited for"]);
}
