use super::{parse, refusal, with_broker, with_topic};
use crate::config::Pipeline;

/// Each case is some text, and the start of its message after the file's name.
#[track_caller]
fn refuses(load: fn(&str) -> anyhow::Result<Pipeline>, cases: &[(&str, &str)]) {
    let wrong = cases.iter().filter_map(|(text, start)| {
        let message = refusal(load(text));
        (!message.starts_with(&format!("/etc/spout/orders.toml, line {start}"))).then_some(message)
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_misspelling_gets_the_nearest_key_or_value() {
    refuses(
        with_topic,
        &[
            ("[retry]\n\natempts = 3", "5: `retry.atempts`: unknown key; did you mean `attempts`?"),
            ("[[sinks]]", "3: `sinks`: unknown key; did you mean `sink`?"),
            ("[[sink]]\ntype = 'drop'\n[[sink]]\nTopic = 'a'", "6: `sink.Topic`: unknown key; did you mean `topic`?"),
            (
                "guarantee = 'exacty-once'",
                "3: `guarantee`: `exacty-once` is not allowed here; did you mean `exactly-once`?",
            ),
            ("commit.mode = 'x'", "3: `commit.mode`: `x` is not allowed here; use one of `async`, `sync`"),
            ("source.start = 'erliest'", "3: `source.start`: `erliest` is not a position; did you mean `earliest`?"),
            ("kafka.client.idd = 'x'", "3: `kafka.client.idd`: unknown property; did you mean `client.id`?"),
            ("[commit]\nguarantee = 'x'", "4: `commit.guarantee`: this key belongs at the top of the file"),
            ("[sink]\ntype = 'drop'", "3: `sink`: expected tables that each start with [[sink]]"),
            ("name = \u{201c}a\u{201d}", "3: `name`: "),
            ("name = '${SPOUT_UNSET}'", "3: `name`: the environment variable SPOUT_UNSET is not set"),
        ],
    );
}

#[test]
fn numbers_stay_in_range() {
    refuses(
        with_topic,
        &[
            ("retry.attempts = 0", "3: `retry.attempts`: expected a whole number from 1"),
            ("retry.timeout = 30", "3: `retry.timeout`: expected a duration with its unit"),
            ("retry.timeout = '-1s'", "3: `retry.timeout`: expected a duration"),
            ("commit.drain = '0s'", "3: `commit.drain`: expected a duration from 1ms to 7d"),
            ("commit.interval = '9999h'", "3: `commit.interval`: expected a duration from 0ms to 7d"),
            ("retry.backoff = { first = '2s', max = '1s' }", "3: `retry.backoff`: `first` is longer than `max`"),
            ("source.rate = nan", "3: `source.rate`: expected a number for each second"),
            ("source.rate = 0", "3: `source.rate`: expected a number for each second"),
            ("source.max_in_flight.bytes = '99999999PiB'", "3: `source.max_in_flight.bytes`: expected a size"),
            (
                "[[transform]]\nplugin = 'a'\nlimits.memory = '5GiB'",
                "5: `transform.limits.memory`: a plugin can use at most",
            ),
            ("kafka.session.timeout.ms = '30s'", "3: `kafka.session.timeout.ms`: expected a whole number"),
        ],
    );
}

#[test]
fn topics_are_legal_and_chosen_one_way() {
    refuses(
        with_broker,
        &[
            ("[source]", "2: `source`: give exactly one of"),
            ("[source]\ntopics = ['a']\npattern = 'a'", "2: `source`: give exactly one of"),
            ("source.topics = []", "2: `source.topics`: the list is empty"),
            ("source.topics = ['a',\n'b\u{a0}c']", "3: `source.topics`: `b\\u{a0}c` is not a legal topic name"),
            (
                "source.topics = ['__consumer_offsets']",
                "2: `source.topics`: `__consumer_offsets` is one of Kafka's internal",
            ),
            (
                "source.topics = ['a']\nsource.exclude = 'b'",
                "3: `source.exclude`: `exclude` works only beside `pattern`",
            ),
            ("source.pattern = '(?!a).*'", "2: `source.pattern`: bad topic pattern `(?!a).*`: look-ahead"),
            ("source.pattern = 'a'\nsource.exclude = '('", "3: `source.exclude`: bad topic pattern"),
            ("source.assign.a = [-1]", "2: `source.assign.a`: expected a whole number from 0"),
            ("source.assign.a = [0]\nkafka.auto.offset.reset = 'none'", "3: `kafka.auto.offset.reset`: "),
            (
                "source.pattern = 'a'\n[[sink]]\ntype = 'kafka'\ntopic = '{route}'",
                "5: `sink.topic`: this could be any topic",
            ),
            (
                "source.topics = 'a,a.b'\n[[sink]]\ntype = 'kafka'\ntopic = '{topic}.b'",
                "5: `sink.topic`: topic a.b is also a",
            ),
        ],
    );
    assert!(with_broker("source.topics = 'a.b'\nsink = [{ type = 'kafka', topic = '{topic}.b' }]").is_ok());
    assert!(refusal(parse("source.topics = 'a'")).contains("set `bootstrap.servers`"));
}

#[test]
fn keys_fit_together() {
    refuses(
        with_topic,
        &[
            ("[[sink]]\ntype = 'kafka'\ntopic = 'in'", "5: `sink.topic`: topic in is also a source"),
            ("[[sink]]\ntype = 'kafka'\ntopic = '{topic}'", "5: `sink.topic`: this writes each record back"),
            (
                "[[sink]]\ntype = 'kafka'\ntopic = 'in'\nkafka.bootstrap.servers = 'a:9092'",
                "5: `sink.topic`: topic in is",
            ),
            ("[[sink]]\ntype = 'kafka'\ntopic = 'a.{route}'", "5: `sink.topic`: only a plugin can set"),
            ("[[sink]]\ntype = 'drop'\n[[sink]]\ntype = 'kafka'", "5: `sink.topic`: `topic` is missing"),
            ("[[sink]]\ntopic = 'a'", "3: `sink`: `type` is missing"),
            ("[[sink]]\ntype = 'stdout'\nurl = 'a'", "5: `sink.url`: only an http or postgres sink has this key"),
            ("[[sink]]\ntype = 'drop'\nstreams = ['a']", "5: `sink.streams`: there is no stream `a`"),
            ("[[sink]]\ntype = 'bolt'\ncommand = 'python3 a.py'", "5: `sink.command`: expected a list"),
            (
                "[[sink]]\ntype = 'http'\nurl = 'http://a'\nstatuses.99 = 'ack'",
                "6: `sink.statuses.99`: expected a whole",
            ),
            ("[[sink]]\ntype = 'http'\nurl = 'http://a'\nbatch = 100", "6: `sink.batch`: expected a table"),
            ("[[sink]]\ntype = 'http'\nurl = 'http://a'\nbatch.bytes = '1GiB'", "6: `sink.batch.bytes`: a batch has"),
            (
                "[[sink]]\ntype = 'kafka'\ntopic = 'a'\ncreate.partition = 2",
                "6: `sink.create.partition`: unknown key; did you mean",
            ),
            ("[[sink]]\ntype = 'postgres'\nurl = 'postgres://a/b'", "3: `sink.table`: `table` is missing"),
            ("[[sink]]\ntype = 'postgres'\nurl = 'host=a dbname=b'", "5: `sink.url`: expected a URL such as"),
            (
                "[[sink]]\ntype = 'postgres'\nurl = 'postgres://a/b?ssl=true'",
                "5: `sink.url`: expected a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE (unknown option `ssl`)",
            ),
            ("[[sink]]\ntype = 'postgres'\nbatch.format = 'lines'", "5: `sink.batch.format`: only an http sink"),
            ("dead_letter.topic = 'in'", "3: `dead_letter.topic`: topic in is also a source"),
            ("retry.give_up = 'dead-letter'", "3: `retry.give_up`: add a [dead_letter] table"),
            ("source.end = 'earliest'", "3: `source.end`: an end of \"earliest\" leaves nothing"),
            ("source.start.offsets.other.0 = 1", "3: `source.start`: the position names topic other"),
            ("[[transform]]\nplugin = 'a'\n[[transform]]\nplugin = 'b/a'", "5: `transform`: two stages are called `a`"),
            (
                "[[transform]]\nplugin = 'a'\nsettings.'spout.a' = 1",
                "5: `transform.settings.spout.a`: names that start",
            ),
        ],
    );
}

#[test]
fn exactly_once_says_what_cannot_take_part() {
    let with_sink = |text: &str| {
        with_topic(&format!("guarantee = 'exactly-once'\n{text}\n[[sink]]\ntype = 'kafka'\ntopic = 'out'"))
    };
    refuses(
        with_sink,
        &[
            ("[[sink]]\ntype = 'http'\nurl = 'http://a'", "4: `sink`: exactly-once cannot use this http sink"),
            (
                "[[sink]]\ntype = 'kafka'\ntopic = 'b'\nkafka.bootstrap.servers = 'b:1'",
                "4: `sink`: exactly-once cannot write",
            ),
            ("kafka.isolation.level = 'READ_UNCOMMITTED'", "4: `kafka.isolation.level`: exactly-once cannot"),
            ("retry.mode = 'record'", "4: `retry.mode`: exactly-once needs \"rewind\""),
            ("commit.interval = '10s'", "4: `commit.interval`: exactly-once needs an interval shorter"),
        ],
    );
    refuses(
        with_topic,
        &[("guarantee = 'exactly-once'", "3: `guarantee`: exactly-once needs a [[sink]] of type kafka")],
    );
    let assigned = "guarantee = 'exactly-once'\nsource.assign.in = [0]\nsink = [{ type = 'kafka', topic = 'out' }]";
    refuses(with_broker, &[(assigned, "3: `source.assign`: exactly-once cannot use `assign`")]);
}

#[test]
fn no_error_repeats_a_secret() {
    for text in [
        "kafka.sasl.password = open-sesame",
        "kafka.sasl.password = \"open-sesame",
        "kafka.sasl.pasword = 'open-sesame'",
        "kafka.sasl.password = 'a${open-sesame}'",
        "kafka.sasl.jaas.config = 'PlainLoginModule required password=open-sesame;'",
        "[[sink]]\ntype = 'http'\nurl = 'ftp://a/open-sesame'",
        "[[sink]]\ntype = 'http'\nurl = 'http://a'\nheaders = 'Bearer open-sesame'",
        "[[sink]]\ntype = 'http'\nurl = 'http://a'\nheaders.a = \"open-sesame\\nx\"",
    ] {
        let message = refusal(with_topic(text));
        assert!(message.contains(", line ") && !message.contains("sesame"), "{message}");
    }
}

#[test]
fn deep_nesting_is_refused() {
    for text in [format!("a = {}", "[".repeat(100_000)), format!("{}b = 1", "a.".repeat(100_000))] {
        refusal(with_topic(&text));
        assert!(format!("{{ {text} }}").parse::<crate::config::Position>().is_err());
    }
}
