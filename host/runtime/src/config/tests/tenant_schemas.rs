//! A tenant's registry, subjects and schema files.

use std::io::ErrorKind;

use super::coding::{AVRO, encode_of};
use super::{Folder, refusal};
use crate::config::{Bundle, EncodingSchema, Host, Pipeline, RegistryLogin, TenantRules};

const SHARED: &str = "schema_registry = { url = 'http://shared', user = 'all', password = 'sesame' }";

fn host(top: &str, tenants: &str) -> anyhow::Result<Host> {
    let acme = "[tenant.acme]\nread = ['.*']\nwrite = ['.*\\.acme']";
    let text = format!("kafka.bootstrap.servers = 'a:9092'\n{top}\n{acme}\n{tenants}");
    Host::load(&Folder::new().write("host.toml", text))
}

fn acme(top: &str) -> TenantRules {
    host(top, "").unwrap().tenants["acme"].clone()
}

fn text(top: &str, sink: &str) -> String {
    format!("source.topics = ['in']\n{top}\n[[sink]]\ntype = 'kafka'\ntopic = 'out.acme'\n{sink}")
}

fn parse(top: &str, sink: &str, rules: &TenantRules) -> anyhow::Result<Pipeline> {
    Pipeline::parse_for_tenant(&text(top, sink), "orders", rules)
}

#[test]
fn a_tenants_own_settings_lie_over_the_shared_ones() {
    let tenants = "[tenant.b]\nschema_registry.token = 'own'\n\
                   [tenant.c.kafka]\nschema.registry.url = 'http://own'\nbasic.auth.credentials.source = 'SASL_INHERIT'\n\
                   sasl = { username = 'c', password = 'own' }";
    let host = host(SHARED, tenants).unwrap();
    assert!(!format!("{host:?}").contains("sesame"));
    let basic = |user: &str, password: &str| RegistryLogin::Basic { user: user.into(), password: password.into() };
    for (tenant, url, login) in [
        ("acme", "http://shared", basic("all", "sesame")),
        ("b", "http://shared", RegistryLogin::Bearer("own".into())),
        ("c", "http://own", basic("c", "own")),
    ] {
        let registry = host.tenants[tenant].schema_registry.clone().unwrap();
        assert_eq!((registry.urls, registry.login), (vec![url.into()], login));
    }
}

#[test]
fn a_bad_table_stops_the_server_and_bad_properties_only_warn() {
    let error = host("", "schema_registry.url = 'own'").unwrap_err().to_string();
    assert!(error.contains("line 6: `tenant.acme.schema_registry.url`: the URL must start"), "{error}");
    let host = host("kafka.schema.registry.url = 'own'", "").unwrap();
    assert!(host.tenants["acme"].schema_registry.is_none() && host.warnings[0].contains("gets no schema registry"));
}

#[test]
fn a_pipeline_gets_the_servers_registry_and_names_none() {
    let rules = acme(SHARED);
    let decoding = parse("source.decode = 'value'\ntransform = [{ jq = '.' }]", "", &rules).unwrap();
    assert!(decoding.schema_registry.is_some() && decoding.schema_registry == rules.schema_registry);
    let plain = parse("", "", &rules).unwrap();
    assert_eq!((plain.schema_registry, plain.warnings), (None, vec![]));
    for own in [
        "schema_registry.url = 'http://own'",
        "schema_registry.ca = '/a'",
        "kafka.Schema.Registry.Url = 'http://own'",
        "kafka.value.converter.schema.registry.url = 'http://own'",
        "kafka.schema.registry.ssl.truststore.location = '/a'",
        "kafka.bearer.auth.issuer.endpoint.url = 'http://own'",
    ] {
        assert!(refusal(parse(own, "", &rules)).contains("the server supplies the schema registry"), "{own}");
    }
    assert!(refusal(parse("", "encode = 'latest'", &acme(""))).contains("this server has no schema registry"));
}

#[test]
fn a_subject_is_that_of_a_topic_that_the_tenant_may_write() {
    let rules = acme(SHARED);
    let with = |subject| parse("", &format!("encode.key = {{ schema = 'latest', subject = '{subject}' }}"), &rules);
    for subject in ["a.acme-key", "b.acme-value"] {
        assert!(with(subject).is_ok(), "{subject}");
    }
    for subject in ["a.other-value", "a.acme", "a.acme-Order", ":.other:a.acme-value", "other/a.acme-key"] {
        assert!(refusal(with(subject)).contains("line 6: `sink.encode.key.subject`: tenant acme may not"), "{subject}");
    }
}

#[test]
fn a_schema_travels_with_its_pipeline_and_is_never_the_servers_file() {
    let (folder, rules) = (Folder::new(), acme(SHARED));
    let schema = folder.write("order.avsc", AVRO);
    let encode = format!("encode = {{ key = 'latest', value = ' {} ' }}", schema.display());
    assert!(refusal(parse("", &encode, &rules)).contains("it is not among the uploaded files"));

    let bundle = Bundle::read(&folder.write("orders.toml", text("", &encode))).unwrap();
    folder.write("order.avsc", "changed since");
    let mut read = |path: &str| bundle.files.get(path).cloned().ok_or(ErrorKind::NotFound.into());
    let pipeline = Pipeline::parse_upload(&bundle.text, "orders", &rules, &mut read).unwrap();
    let encoding = encode_of(&pipeline).value.as_ref().unwrap();
    assert!(matches!(&encoding.schema, EncodingSchema::File { text, .. } if text == AVRO) && bundle.files.len() == 1);

    let watched = Folder::new().with("orders.toml", text("", &encode));
    let error = Bundle::read_inside(watched.0.path(), "orders.toml".as_ref(), drop).err().unwrap();
    assert!(error.to_string().contains("not a readable file inside the tenant's folder"), "{error}");
}

#[test]
fn schema_files_have_a_limit_together() {
    let sink = "[[sink]]\ntype = 'kafka'\ntopic = 'out.acme'\nencode = 'a.avsc'\n";
    let text = format!("source.topics = ['in']\n{}", sink.repeat(5));
    let mut read = |_: &str| Ok(format!("\"long\"{}", " ".repeat(3500 << 10)).into_bytes());
    assert!(refusal(Pipeline::parse_upload(&text, "a", &acme(SHARED), &mut read)).contains("may hold 16 MiB together"));
}
