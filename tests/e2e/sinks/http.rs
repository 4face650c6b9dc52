//! The `http` sink: what it sends, and what each answer means.

mod bad_records;

use std::collections::HashSet;
use std::time::Duration;

use spouthost_tests::{Answer, Endpoint, Kafka, Pipeline, Record, Spout, holds_for, key_file, plugin};

use crate::support::http::{OK, offsets, posting, switch};

#[test]
fn posts_each_tuple_with_a_key_that_lasts_across_attempts_and_runs() {
    let endpoint = Endpoint::start(|request| if request.attempt == 1 { Answer::Status(500) } else { OK });
    let (topic, pipeline) = posting(5, &endpoint, "headers = { Authorization = 'Bearer abc' }");
    let pipeline = pipeline.bounded();
    pipeline.run().succeeds();
    assert_eq!(pipeline.group().committed(&topic), [5]);
    assert_eq!(offsets(endpoint.accepted()), [0, 1, 2, 3, 4]);

    pipeline.group().commit(&topic, &[0]);
    pipeline.run().succeeds();
    let requests = endpoint.requests();
    let keys: HashSet<_> = requests.iter().map(|request| request.header("idempotency-key")).collect();
    assert_eq!((requests.len(), keys.len()), (15, 5));
    for request in &requests {
        assert_eq!(
            (request.header("authorization"), request.header("content-type")),
            ("Bearer abc", "application/json")
        );
        assert_eq!(request.tuple().text(), request.offset().to_string());
    }
}

#[test]
fn the_key_can_go_by_the_body_so_that_a_mended_plugin_s_request_is_new() {
    for (keys, distinct) in [("", 1), ("idempotency_key = 'body'", 2)] {
        let endpoint = Endpoint::start(|_| OK);
        let (topic, pipeline) = posting(1, &endpoint, keys);
        let pipeline = pipeline.transform(plugin("scripted"), "settings.inflate = '${SIZE}'").bounded();
        for size in ["5", "5", "9"] {
            pipeline.group().commit(&topic, &[0]);
            Spout::spawn(pipeline.command().env("SIZE", size)).succeeds();
        }
        let requests = endpoint.requests();
        let keys: HashSet<_> = requests.iter().map(|request| request.header("idempotency-key")).collect();
        assert_eq!((requests.len(), keys.len()), (3, distinct));
    }
}

#[test]
fn a_conflict_with_a_request_that_is_still_running_is_tried_again() {
    let endpoint = Endpoint::start(|request| Answer::Status([409, 409, 500, 200][request.attempt - 1]));
    let (topic, pipeline) = posting(1, &endpoint, "");
    let pipeline = pipeline.bounded();
    pipeline.run().succeeds();
    assert_eq!((offsets(endpoint.accepted()), pipeline.group().committed(&topic)), (vec![0], vec![1]));
}

#[test]
fn the_body_can_be_the_value_alone() {
    let endpoint = Endpoint::start(|_| OK);
    let (topic, pipeline) = posting(0, &endpoint, "body = 'value'\norder = 'partition'\nheaders.Content-Type = 'a/b'");
    topic.produce([Record::new(b"\xff\x00"), Record::tombstone()]);
    pipeline.bounded().run().succeeds();
    let requests = endpoint.requests();
    assert_eq!(requests.iter().map(|request| &request.body[..]).collect::<Vec<_>>(), [&b"\xff\x00"[..], b""]);
    assert_eq!(requests[0].headers.get_all("content-type").iter().collect::<Vec<_>>(), ["a/b"]);
}

#[test]
fn each_status_acks_retries_or_gives_up() {
    let endpoint = Endpoint::start(|request| {
        Answer::WithHeader(request.tuple().text().parse().unwrap(), "location", "/moved".into())
    });
    let (topic, pipeline) = posting(0, &endpoint, "statuses = { 409 = 'ack', 404 = 'fail' }");
    topic.produce(["204", "409", "500", "408", "404", "400", "307"]);
    let dead = Kafka::shared().topic(1);
    pipeline.dead_letters(&dead).with("retry.attempts = 3").bounded().run().succeeds();

    assert_eq!(offsets(endpoint.requests()), [0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 6]);
    let letters = dead.read();
    let mut attempts: Vec<_> =
        letters.iter().map(|each| (each.text(), each.header_text("spout.attempts").unwrap())).collect();
    attempts.sort_unstable();
    assert_eq!(attempts, [("307", "1"), ("400", "1"), ("404", "3"), ("408", "3"), ("500", "3")]);
    assert!(letters.iter().all(|each| each.header_text("spout.error").unwrap().contains(each.text())));
}

#[test]
fn silence_is_a_failure() {
    let endpoint = Endpoint::start(|_| Answer::NotYet);
    let (topic, pipeline) = posting(1, &endpoint, "");
    pipeline.with("retry.attempts = 2\nretry.timeout = '2s'").run().exits_with(1).logged(topic.name());
    assert_eq!(offsets(endpoint.requests()), [0, 0]);
}

#[test]
fn an_outage_costs_no_attempt_and_its_log_keeps_secrets() {
    let statuses = [429, 502, 503, 504, 401, 403, 404, 405, 407, 511];
    let endpoint = Endpoint::closed(move |request| Answer::Status(*statuses.get(request.attempt - 1).unwrap_or(&200)));
    let topic = Kafka::shared().topic(1);
    topic.fill(3);
    let url = endpoint.url().replace("//", "//user:hunter2@") + "/hunter2?token=hunter2";
    let pipeline = Pipeline::reading(&topic)
        .with(format!("[[sink]]\ntype = 'http'\nurl = '{url}'\nheaders.X-Token = 'hunter2'"))
        .with("retry = { attempts = 1, backoff = { first = '10ms', max = '50ms' } }")
        .bounded();
    let spout = pipeline.start();
    spout.wait_for_log("cannot connect");
    endpoint.open();
    spout.succeeds().never_logged("hunter2");
    assert_eq!(offsets(endpoint.accepted()), [0, 1, 2]);
    assert_eq!(endpoint.requests()[0].uri, "/hunter2?token=hunter2");
}

#[test]
fn a_wrong_set_up_is_loud() {
    let endpoint = Endpoint::start(|_| Answer::Status(401));
    let (_topic, pipeline) = posting(1, &endpoint, "");
    let line = pipeline.start().wait_for_log("401 Unauthorized: check the sink's `headers`");
    assert!(line.contains("WARN") || line.contains("ERROR"), "{line}");
}

#[test]
fn retry_after_is_honoured() {
    let endpoint = Endpoint::start(|request| match request.attempt {
        1 => Answer::WithHeader(429, "retry-after", "2".into()),
        _ => OK,
    });
    let (_topic, pipeline) = posting(1, &endpoint, "");
    pipeline.bounded().run().succeeds();
    let requests = endpoint.requests();
    assert!(requests[1].arrived - requests[0].arrived >= Duration::from_secs(2));
}

#[test]
fn an_endpoint_that_fails_everything_is_waited_for() {
    let (mend, is_mended) = switch();
    let endpoint = Endpoint::start(move |_| if is_mended() { OK } else { Answer::Status(500) });
    let (_topic, pipeline) = posting(40, &endpoint, "concurrency = 32");
    let pipeline = pipeline.with("retry.attempts = 4\nretry.backoff = { first = '200ms', max = '200ms' }").bounded();
    let spout = pipeline.start();
    spout.wait_for_log("answered 500");
    holds_for(Duration::from_secs(3), "no record is given up", || spout.is_running());
    mend();
    spout.succeeds();
    assert_eq!(offsets(endpoint.accepted()), Vec::from_iter(0..40));
}

#[test]
fn https_needs_a_certificate_that_is_trusted() {
    let endpoint = Endpoint::start_tls(|_| OK);
    let (_topic, pipeline) = posting(3, &endpoint, "");
    let pipeline = pipeline.with("commit.drain = '1s'").bounded();
    let distrustful = pipeline.start();
    distrustful.wait_for_log("certificate verify failed");
    distrustful.stop();
    assert!(endpoint.requests().is_empty());

    Spout::spawn(pipeline.command().env("SSL_CERT_FILE", key_file("ca.crt"))).succeeds();
    assert_eq!(offsets(endpoint.accepted()), [0, 1, 2]);

    let trusting = |file| posting(1, &endpoint, &format!("ca = '{}'", key_file(file).display()));
    let (_topic, pipeline) = trusting("ca.crt");
    pipeline.bounded().run().succeeds();
    assert_eq!(endpoint.accepted().len(), 4);
    trusting("ca.key").1.run().exits_with(2).logged("does not hold certificates");
}

#[test]
fn each_tuple_of_a_record_has_its_own_key() {
    let endpoint = Endpoint::start(|_| OK);
    let (_topic, pipeline) = posting(2, &endpoint, "");
    pipeline.transform(plugin("scripted"), "settings = { streams = 'a,b', copies = 2 }").bounded().run().succeeds();
    assert_eq!(endpoint.requests().iter().map(|request| request.attempt).collect::<Vec<_>>(), [1; 8]);
}

#[test]
fn loopback_is_never_proxied() {
    let (endpoint, proxy) = (Endpoint::start(|_| OK), Endpoint::start(|_| OK));
    let (_topic, pipeline) = posting(1, &endpoint, "");
    let pipeline = pipeline.bounded();
    let mut command = pipeline.command();
    command.env("http_proxy", proxy.url()).env("HTTP_PROXY", proxy.url()).env_remove("no_proxy").env_remove("NO_PROXY");
    Spout::spawn(&mut command).succeeds();
    assert_eq!((endpoint.requests().len(), proxy.requests().len()), (1, 0));
}

#[test]
fn at_most_once_commits_first_and_repeats_nothing() {
    let (release, is_released) = switch();
    let endpoint = Endpoint::start(move |request| match request.offset() {
        _ if !is_released() => Answer::NotYet,
        1 => Answer::Status(500),
        2 => Answer::Status(504),
        _ => OK,
    });
    let (topic, pipeline) = posting(50, &endpoint, "concurrency = 4");
    let pipeline = pipeline.with("guarantee = 'at-most-once'").bounded();
    let spout = pipeline.start();
    spout.wait_until("four requests", || endpoint.requests().len() == 4);
    let committed = pipeline.group().committed(&topic)[0];
    assert!((4..50).contains(&committed), "the commit covers what is sent and not much more, but is {committed}");
    release();
    spout.succeeds();
    assert_eq!(offsets(endpoint.requests()), Vec::from_iter(0..50));
}
