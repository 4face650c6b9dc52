use super::*;

fn parse(text: &str) -> Result<Properties, String> {
    Properties::parse(text, Path::new("/etc/kafka"))
}

#[track_caller]
fn lines(text: &str) -> Vec<String> {
    parse(text).unwrap().iter().map(|(name, value)| format!("{name}={value}")).collect()
}

#[test]
fn librdkafka_knows_every_name_that_it_is_given() {
    for name in names::spellings().map(names::canonical) {
        if names::scope(&name).is_some_and(|scope| scope != Scope::Spout) {
            let error = Librdkafka::check_property(&name, "1").err().unwrap_or_default();
            assert!(!error.contains("No such") && !error.contains("not supported"), "{name}: {error}");
        } else {
            assert!(name == "sasl.jaas.config" || is_known(&name), "{name}");
        }
    }
}

#[test]
fn translates_java_names_and_values() {
    for (java, ours) in [
        ("max.fetch.wait.ms=50", "fetch.wait.max.ms=50"),
        ("Metadata.Broker.List = a:1 , PLAINTEXT://b:2 [::1]:3,", "bootstrap.servers=a:1,b:2,[::1]:3"),
        ("topic.compression.codec=ZSTD", "compression.type=zstd"),
        ("security.protocol=SASL_SSL", "security.protocol=sasl_ssl"),
        ("sasl.mechanisms=scram-sha-512", "sasl.mechanism=SCRAM-SHA-512"),
        ("session.timeout.ms=010000", "session.timeout.ms=10000"),
        ("ssl.endpoint.identification.algorithm=", "ssl.endpoint.identification.algorithm=none"),
        ("ssl.truststore.type=PEM\nssl.truststore.location=ca.pem", "ssl.ca.location=/etc/kafka/ca.pem"),
        (
            "ssl.keystore.key=-----BEGIN A----- \\\n b \\\n c -----END A-----",
            "ssl.key.pem=-----BEGIN A-----\nbc\n-----END A-----\n",
        ),
        (
            "partition.assignment.strategy=a.CooperativeStickyAssignor",
            "partition.assignment.strategy=cooperative-sticky",
        ),
        (
            "partition.assignment.strategy=a.RangeAssignor, a.CooperativeStickyAssignor",
            "partition.assignment.strategy=range",
        ),
        ("partition.assignment.strategy=a.StickyAssignor", "partition.assignment.strategy=cooperative-sticky"),
        ("partitioner.class=a.RoundRobinPartitioner", "partitioner=random"),
        ("max.poll.interval.ms=2147483647", "max.poll.interval.ms=86400000"),
        (
            "ssl.cipher.suites=TLS_AES_256_GCM_SHA384, TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,!aNULL",
            "ssl.cipher.suites=ECDHE-RSA-AES128-GCM-SHA256:!aNULL",
        ),
        ("linger.ms=1\nqueue.buffering.max.ms=2\nreceive.buffer.bytes=-1", "linger.ms=2"),
    ] {
        assert_eq!(lines(java), [ours]);
    }
}

#[test]
fn reads_a_file_as_people_write_it() {
    let text =
        "# a note\n! another\n  client.id : café  \n\nclient.rack  caf\\u00e9\nbootstrap.servers=a:1,\\ \n    b:2";
    assert_eq!(lines(text), ["bootstrap.servers=a:1,b:2", "client.id=café", "client.rack=café"]);
}

#[test]
fn translates_logins() {
    for login in [
        r#"org.apache.kafka.common.security.plain.PlainLoginModule required username="me" password="a \"b\";c=d";"#,
        "ScramLoginModule  REQUIRED\n username = me\n password = 'a \"b\";c=d'",
    ] {
        let properties = Properties::from_pairs([("sasl.jaas.config", login)]).unwrap();
        assert_eq!(properties.iter().collect::<Vec<_>>(), [("sasl.password", "a \"b\";c=d"), ("sasl.username", "me")]);
        assert_eq!(format!("{properties:?}"), r#"{"sasl.password": "[hidden]", "sasl.username": "me"}"#);
    }
    assert_eq!(
        lines("sasl.jaas.config=a.OAuthBearerLoginModule required clientId='a' clientSecret='b' extension_pool='c';"),
        ["sasl.oauthbearer.client.id=a", "sasl.oauthbearer.client.secret=b", "sasl.oauthbearer.extensions=pool=c"]
    );
}

#[test]
fn translates_the_iam_login_and_gives_librdkafka_only_oauthbearer() {
    let properties = parse(
        "security.protocol=SASL_SSL\nsasl.mechanism=aws_msk_iam\nsasl.jaas.config=a.IAMLoginModule required \
         awsRoleAccessKeyId=id awsRoleSecretAccessKey=sesame awsRoleSessionToken=sesame awsDebugCreds=true;",
    );
    let properties = properties.unwrap();
    assert_eq!(properties.get("sasl.aws.access.key.id"), Some("id"));
    assert_eq!(properties.secrets().collect::<Vec<_>>(), ["sesame"; 2]);
    let given: Vec<_> = properties.for_client(Scope::Producer).collect();
    assert_eq!(given, [("sasl.mechanism", "OAUTHBEARER"), ("security.protocol", "sasl_ssl")]);
}

#[test]
fn spout_acts_on_some_itself() {
    let properties = parse("value.deserializer=a.b.DoubleDeserializer\nauto.offset.reset=by_duration:PT2H").unwrap();
    assert_eq!(
        (properties.key_deserializer(), properties.value_deserializer()),
        (Deserializer::ByteArray, Deserializer::Double)
    );
    let Some(Position::Timestamp(start)) = properties.start() else { panic!("{properties:?}") };
    assert_eq!((jiff::Timestamp::now().as_millisecond() - start) / 3_600_000, 2);
    assert_eq!(properties.for_client(Scope::Consumer).count(), 0);
}

#[test]
fn warns_of_what_it_ignores() {
    let properties = parse("enable.auto.commit=true\nacks=all\nspecific.avro.reader=true").unwrap();
    assert_eq!(properties.iter().count(), 0);
    let [commit, registry] = properties.warnings() else { panic!("{:?}", properties.warnings()) };
    assert!(commit.starts_with("`enable.auto.commit` is ignored: auto commit is always off"), "{commit}");
    assert!(registry.contains("decoded to JSON"), "{registry}");
    let nearest = parse("compression.zstd.level=15").unwrap();
    assert_eq!(nearest.warnings(), ["`compression.zstd.level` is taken as `12`: the range here is 1 to 12"]);
    let quoted = parse("sasl.password=\"a\"").unwrap();
    assert_eq!(quoted.warnings(), ["`sasl.password`: in a .properties file, quotes are part of the value"]);
}

#[test]
fn refuses_with_the_way_round_and_no_secret() {
    for (text, cause) in [
        ("\nbootstrap.server=a:1", "line 2: `bootstrap.server`: unknown property; did you mean `bootstrap.servers`?"),
        ("bootstrap.servers=\"a:1\"", "quotes are part of the value"),
        ("bootstrap.servers=a:1;b:2", "not a broker's address"),
        ("bootstrap.servers=me:sesame@a:1", "no login in it"),
        ("session.timeout.ms=0", "outside allowed range"),
        ("session.timeout.ms=4294967297", "expected a whole number"),
        ("isolation.level=read_comitted", "did you mean `read_committed`?"),
        ("ssl.truststore.type=PKCS11", "use a PEM, PKCS12 or JKS file"),
        ("ssl.cipher.suites=TLS_NO_SUCH_SUITE", "OpenSSL has none of these"),
        ("compression.zstd.level=23", "from -131072 to 22"),
        ("linger.ms=-1", "outside allowed range"),
        ("partitioner.class=com.example.Mine", "use a sink's `partition` key"),
        ("sasl.oauthbearer.token.endpoint.url=file:///sesame", "cannot be read from a file"),
        ("interceptor.classes=a.B", "[[transform]]"),
        ("plugin.library.paths=a.so", "native code cannot be loaded"),
        ("value.deserializer=com.example.OrderDeserializer", "decode in a plugin"),
        ("sasl.jaas.config=IAMLoginModule required awsSecret=sesame;", "only awsProfileName, awsRoleArn"),
        ("sasl.jaas.config=IAMLoginModule required awsShouldUseFips=true;", "set AWS_ENDPOINT_URL_STS"),
        ("sasl.jaas.config=Krb5LoginModule required;", "Kerberos is not built in"),
        ("sasl.jaas.config=PlainLoginModule required username=a password=\"sesame;", "expected a login"),
        ("sasl.jaas.config=PlainLoginModule required username=a password=\u{201c}sesame\u{201d};", "expected a login"),
        ("sasl.password=\nopen/sesame+1", "line 2: unknown property"),
        ("ssl.ca.location=C:\\users\\sesame", "line 1: a backslash starts a bad escape"),
    ] {
        let error = parse(text).expect_err(text);
        assert!(error.contains(cause) && !error.contains("sesame"), "{error}");
    }
}
