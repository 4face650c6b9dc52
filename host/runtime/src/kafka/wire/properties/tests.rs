use super::*;

fn properties(pairs: &[(&str, &str)]) -> Properties {
    Properties::from_pairs([("bootstrap.servers", "a:1, [::1]:2, b")].iter().chain(pairs).copied()).unwrap()
}

/// What the fetcher and the producer lack.
fn lacks(pairs: &[(&str, &str)]) -> [Option<String>; 2] {
    let properties = properties(pairs);
    [Scope::Consumer, Scope::Producer].map(|scope| {
        let mut reader = Reader::new(&properties, scope);
        let own =
            if scope == Scope::Consumer { reader.fetch_settings(None).err() } else { reader.produce_settings().err() };
        let lack = own.or_else(|| reader.connection_settings().err()).or_else(|| reader.refuse_unread().err());
        lack.map(|Lack(why)| why)
    })
}

#[test]
fn a_property_that_is_not_acted_on_is_named_for_the_clients_that_it_concerns() {
    for (pair, concerns) in [
        (("client.rack", "eu-1a"), [true, true]),
        (("debug", "broker"), [true, true]),
        (("broker.address.family", "v4"), [true, true]),
        (("topic.blacklist", "secret"), [true, true]),
        (("broker.address.family", "any"), [false, false]),
        (("session.timeout.ms", "9000"), [false, false]),
        (("ssl.crl.location", "unused.crl"), [false, false]),
    ] {
        assert_eq!(lacks(&[pair]).map(|lack| lack.is_some_and(|why| why.contains(pair.0))), concerns, "{pair:?}");
    }
    let [fetch, produce] = lacks(&[("compression.type", "lz4"), ("compression.level", "9")]);
    assert!(fetch.is_none() && produce.is_some_and(|why| why.contains("compression.level")));
}

#[test]
fn a_login_that_is_lacking_is_named_without_its_secret() {
    let scram = [("sasl.mechanism", "SCRAM-SHA-256"), ("sasl.username", "me"), ("sasl.password", "s\u{e9}same")];
    let unsigned = [
        ("sasl.mechanism", "OAUTHBEARER"),
        ("enable.sasl.oauthbearer.unsecure.jwt", "true"),
        ("sasl.oauthbearer.config", "principal=same"),
    ];
    for (login, word) in [(scram, "SCRAM"), (unsigned, "OAuth")] {
        let lacks = lacks(&[&login[..], &[("security.protocol", "sasl_plaintext")]].concat());
        assert!(lacks.iter().all(|lack| lack.as_ref().is_some_and(|why| why.contains(word) && !why.contains("same"))));
    }
}

#[test]
fn properties_become_settings() {
    let properties = properties(&[
        ("fetch.max.wait.ms", "7"),
        ("isolation.level", "read_uncommitted"),
        ("linger.ms", "0.5"),
        ("compression.type", "zstd"),
        ("compression.zstd.level", "9"),
        ("max.in.flight", "9"),
        ("reconnect.backoff.ms", "3000"),
    ]);
    let fetch = Reader::new(&properties, Scope::Consumer).fetch_settings(Some(64 << 20)).unwrap();
    assert_eq!((fetch.max_wait, fetch.reads_committed), (Duration::from_millis(7), false));
    assert_eq!(fetch.read.max_record_bytes, 64 << 20);

    let mut reader = Reader::new(&properties, Scope::Producer);
    let produce = reader.produce_settings().unwrap();
    assert_eq!((produce.linger, produce.max_in_flight), (Duration::from_micros(500), 5));
    assert_eq!(produce.compression, Some(Compression { codec: Codec::Zstd, level: Some(9) }));
    let connection = reader.connection_settings().unwrap();
    assert_eq!(Vec::from_iter(connection.servers.iter().map(Address::to_string)), ["a:1", "[::1]:2", "b:9092"]);
    assert_eq!(connection.reconnect.after(9), Duration::from_secs(3));
}
