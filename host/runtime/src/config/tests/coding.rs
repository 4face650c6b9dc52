//! `decode` and `encode`.

use spouthost_formats::Format;

use super::{Folder, refusal, with_topic};
use crate::config::{Decode, Diff, Encode, Encoding, EncodingSchema, Flags, Overrides, Pipeline, Properties, SinkKind};

pub(super) const AVRO: &str =
    "{\"type\": \"record\", \"name\": \"Order\",\n\"fields\": [{\"name\": \"id\", \"type\": \"long\"}]}\n";
const PROTO: &str =
    "syntax = \"proto3\";\npackage shop;\nmessage Order { int64 id = 1; }\nmessage Line { string sku = 1; }\n";
const JSON: &str = "{\"type\": \"object\",\n\"required\": [\"id\"]}\n";

const REGISTRY: &str = "schema_registry.url = 'http://registry:8081'";

fn schemas() -> Folder {
    Folder::new().with("order.avsc", AVRO).with("order.proto", PROTO).with("order.json", JSON)
}

/// `top` is on line 4, and the sink's `encode` on line 8.
fn encoding(folder: &Folder, top: &str, encode: &str) -> anyhow::Result<Pipeline> {
    folder.with_topic(&format!("{REGISTRY}\n{top}\n[[sink]]\ntype = 'kafka'\ntopic = 'out'\nencode = {encode}"))
}

pub(super) fn encode_of(pipeline: &Pipeline) -> &Encode {
    let SinkKind::Kafka(sink) = &pipeline.sinks[0].kind else { panic!("{pipeline:?}") };
    &sink.encode
}

#[test]
fn decode_is_a_list_or_a_word_and_defaults_to_the_deserializers() {
    let avro = "kafka.value.deserializer = 'io.confluent.kafka.serializers.KafkaAvroDeserializer'";
    let proto = "kafka.key.deserializer = 'io.confluent.kafka.serializers.protobuf.KafkaProtobufDeserializer'";
    for (keys, key, value) in [
        ("", false, false),
        ("source.decode = 'Value'", false, true),
        ("source.decode = ['key']", true, false),
        ("source.decode = ['value', ' KEY', 'value']", true, true),
        ("source.decode = 'key, value'", true, true),
        (avro, false, true),
        (proto, true, false),
        (&format!("{avro}\nsource.decode = []"), false, false),
    ] {
        assert_eq!(
            with_topic(&format!("{REGISTRY}\n{keys}")).unwrap().source.decode,
            Decode::new(key, value),
            "{keys}"
        );
    }
}

#[test]
fn flags_decode_as_a_file_does() {
    let flags = Flags { topics: vec!["in".into()], ..Flags::default() };
    let mut overrides =
        Overrides { kafka: Properties::from_pairs([("bootstrap.servers", "a:1")]).unwrap(), group: None };
    overrides.kafka.set_decode("value".parse().unwrap());
    assert!(refusal(Pipeline::from_flags(&flags, &overrides)).contains("pass --schema-registry"));
    overrides.kafka.set("schema.registry.url", "http://registry").unwrap();
    let pipeline = Pipeline::from_flags(&flags, &overrides).unwrap();
    assert_eq!(
        (pipeline.source.decode, pipeline.schema_registry.unwrap().urls),
        (Decode::new(false, true), vec!["http://registry".into()])
    );
}

#[test]
fn encode_has_short_and_long_forms() {
    let folder = schemas();
    let encode = |text| encode_of(&encoding(&folder, "source.decode = 'key'", text).unwrap()).clone();
    let [source, latest] = [EncodingSchema::Source, EncodingSchema::Latest].map(|schema| Some(Encoding::new(schema)));
    assert_eq!(encode("{ key = ' Source', value = 'LATEST' }"), Encode { key: source, value: latest.clone() });
    assert_eq!(encode("'latest'"), Encode { key: None, value: latest });
    let schema = EncodingSchema::File { format: Format::Protobuf, text: PROTO.into() };
    assert_eq!(encode("'order.proto'").value, Some(Encoding::new(schema.clone())));
    assert_eq!(
        encode("{ value = { schema = 'order.proto', message = 'Line', subject = 'shop/line' } }").value,
        Some(Encoding { schema, message: Some("Line".into()), subject: Some("shop/line".into()) })
    );
}

#[test]
fn a_schema_file_is_the_same_however_it_was_saved() {
    let folder = Folder::new();
    for (name, format, text) in
        [("A.AVSC", Format::Avro, AVRO), ("a.Proto", Format::Protobuf, PROTO), ("a.b.JSON", Format::Json, JSON)]
    {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for bytes in [windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()] {
            folder.write(name, bytes);
            let pipeline = encoding(&folder, "", &format!("'{name}'")).unwrap();
            assert_eq!(
                encode_of(&pipeline).value,
                Some(Encoding::new(EncodingSchema::File { format, text: text.into() }))
            );
        }
    }
}

#[test]
fn a_bad_encode_is_refused_with_its_line() {
    let folder = schemas()
        .with("cut.avsc", &AVRO[..30])
        .with("cut.proto", &PROTO[..50])
        .with("none.proto", "syntax = \"proto3\";");
    for (encode, cause) in [
        ("'source'", "`sink.encode.value`: \"source\" is the schema that the value was decoded with"),
        ("{ value = 'lastest' }", "did you mean `latest`?"),
        ("{ value = 'order.avdl' }", "a file that ends in .avsc, .proto or .json"),
        ("{ vaule = 'latest' }", "did you mean `value`?"),
        ("{ value = { shema = 'latest' } }", "did you mean `schema`?"),
        ("{ value = { subject = 'a' } }", "`schema` is missing"),
        ("true", "expected text in quotes, or a table"),
        ("'missing.avsc'", "cannot read"),
        ("'cut.avsc'", "`sink.encode.value`: cut.avsc: "),
        ("'cut.proto'", "`sink.encode.value`: cut.proto: "),
        ("'none.proto'", "`sink.encode.value`: none.proto: "),
        ("{ value = { schema = 'order.proto', message = 'Ordr' } }", "`sink.encode.value.message`: order.proto: "),
        ("{ value = { schema = 'order.avsc', message = 'Order' } }", "only Protobuf has messages"),
        ("{ key = { schema = 'source', message = 'Order' } }", "the message that it came as"),
        ("{ value = { schema = 'latest', subject = '..' } }", "will not do as a subject"),
        ("{ value = { schema = 'latest', subject = '{topic}-value' } }", "it has no placeholders"),
    ] {
        let error = refusal(encoding(&folder, "source.decode = 'key'", encode));
        assert!(error.contains("line 8: ") && error.contains(cause), "{encode}: {error}");
    }
}

#[test]
fn keys_that_do_not_fit_together_are_refused() {
    for (text, cause) in [
        ("source.decode = 'value'", "line 3: `source.decode`: decoding needs a schema registry"),
        ("kafka.value.deserializer = 'KafkaJsonSchemaDeserializer'", "decoding needs a schema registry"),
        ("sink = [{ type = 'kafka', topic = 'a', encode = 'latest' }]", "encoding needs a schema registry"),
        ("sink = [{ type = 'stdout', encode = 'latest' }]", "only a kafka sink has this key"),
        ("source.decode = 'values'", "did you mean `value`?"),
        ("source.decode = 'avro'", "use one of `key`, `value`"),
        ("source.decode = true", "name the parts to decode"),
        ("decode = 'value'", "this key belongs under [source]"),
        (&format!("{REGISTRY}\nsource.decode = 'key'\nkafka.key.deserializer = 'Long'"), "a decoded key is JSON"),
    ] {
        let error = refusal(with_topic(text));
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn any_change_needs_a_restart() {
    let folder = schemas();
    let old = encoding(&folder, "", "'order.avsc'").unwrap();
    let restarts = |top| Diff::between(&old, &encoding(&folder, top, "'order.avsc'").unwrap()).needs_restart;
    assert_eq!(restarts(""), [""; 0]);
    assert_eq!(restarts("source.decode = 'key'"), ["[source]"]);
    assert_eq!(restarts("schema_registry.token = 'new'"), ["[schema_registry]"]);
    folder.write("order.avsc", AVRO.replace("long", "int"));
    assert_eq!(restarts(""), ["[[sink]]"]);
}

#[test]
fn a_serializers_properties_are_followed_or_answered() {
    let folder = schemas();
    let with = |property: &str, encode| encoding(&folder, &format!("kafka.{property}"), encode);
    let by_record = "'value.subject.name.strategy' = 'io.confluent.kafka.serializers.subject.RecordNameStrategy'";
    let serializer = "value.serializer = 'io.confluent.kafka.serializers.KafkaAvroSerializer'";
    for (property, cause) in [
        ("auto.register.schemas = false", "write `encode = { value = \"latest\" }`"),
        ("value.converter.use.latest.version = 'TRUE'", "`value.converter.use.latest.version` asks that no schema"),
        ("use.schema.id = 7", "name a file that holds the schema"),
        (by_record, "subject = ..."),
        ("value.schema.id.serializer = 'a.HeaderSchemaIdSerializer'", "ids are written in the prefix"),
    ] {
        let error = refusal(with(property, "'order.avsc'"));
        assert!(error.contains(cause), "{property}: {error}");
    }
    for (property, encode) in [
        ("auto.register.schemas = false", "'latest'"),
        ("auto.register.schemas = true", "'order.avsc'"),
        ("key.converter.auto.register.schemas = false", "'order.avsc'"),
        ("use.schema.id = -1", "'order.avsc'"),
        (by_record, "{ value = { schema = 'order.avsc', subject = 'Order' } }"),
        (serializer, "'latest'"),
    ] {
        assert_eq!(with(property, encode).unwrap().warnings, [""; 0], "{property}");
    }
    for (property, warning) in [
        (serializer, "write `encode = { value = \"source\" }`"),
        ("value.converter = 'io.confluent.connect.avro.AvroConverter'", "write `decode = [\"value\"]`"),
        ("use.latest.version = true\nsource.decode = 'value'", "decoded with the schema that it came with"),
    ] {
        let warnings = with(property, "{ key = 'latest' }").unwrap().warnings;
        assert!(matches!(&warnings[..], [only] if only.contains(warning)), "{warnings:?}");
    }
}

#[test]
fn another_cluster_brings_no_other_registry_or_login() {
    let with =
        |top, own| encoding(&schemas(), top, &format!("'order.avsc'\nkafka = {{ bootstrap.servers = 'b:1', {own} }}"));
    for own in ["schema.registry.url = 'http://other'", "basic.auth.user.info = 'other:login'"] {
        assert!(refusal(with("", own)).contains("a pipeline has one schema registry"), "{own}");
    }
    let same = "schema.registry.url = 'http://registry:8081/'";
    assert_eq!(with("", same).unwrap().warnings, [""; 0]);
    assert!(refusal(with("kafka.auto.register.schemas = false", same)).contains("asks that no schema be registered"));
}
