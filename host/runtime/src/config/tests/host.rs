//! The host file, the rules for a tenant's pipeline, and bundles.

use std::time::Duration;

use super::refusal;
use crate::Invalid;
use crate::config::{Bundle, Host, Pipeline, Properties, TenantRules, Token, listen_address};

const BROKER: &str = "kafka.'bootstrap.servers' = 'a:9092'\n";
const DROP: &str = "[[sink]]\ntype = 'drop'\n";

pub(super) fn in_file<T>(text: impl AsRef<[u8]>, read: impl FnOnce(&std::path::Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.toml"), text).unwrap();
    read(&folder.path().join("a.toml"))
}

pub(super) fn acme(keys: &str) -> TenantRules {
    let text = format!("{BROKER}[tenant.acme]\nread = ['acme\\..*']\nwrite = ['acme\\..*', 'shared']\n{keys}");
    in_file(text, Host::load).unwrap().tenants["acme"].clone()
}

fn parse(text: &str, rules: &TenantRules) -> anyhow::Result<Pipeline> {
    Pipeline::parse_for_tenant(&format!("source.topics = ['acme.in']\n{text}\n{DROP}"), "orders", rules)
}

#[test]
fn a_host_file_has_safe_defaults_however_it_is_saved() {
    let text = format!("\u{feff}{BROKER}[tenant.acme]\ntoken = ' hunter '\nkafka.'sasl.username' = 'acme'\n");
    let host = in_file(text.replace('\n', "\r\n"), Host::load).unwrap();
    let tenant = &host.tenants["acme"];
    assert_eq!((host.listen.to_string(), &host.admin_token), ("127.0.0.1:7070".into(), &None));
    assert!(!tenant.read.matches("any") && !tenant.write.matches("any") && tenant.http.is_empty());
    assert_eq!(Vec::from_iter(tenant.kafka.iter()), [("bootstrap.servers", "a:9092"), ("sasl.username", "acme")]);
    assert!(tenant.token == Token::new("hunter").ok() && tenant.token != Token::new("Hunter").ok());
    assert!(!format!("{host:?}").contains("hunter") && host.warnings.len() == 2);
    for text in ["80", ":80", "LocalHost:80", " 127.0.0.1:80"] {
        assert_eq!(listen_address(text).unwrap().to_string(), "127.0.0.1:80");
    }
}

#[test]
fn a_bad_host_file_is_refused_with_its_line() {
    for (text, cause) in [
        ("", "1 to 1000 tenants"),
        ("[tenant.'a.b']", "a tenant's name"),
        ("[tenants.a]", "did you mean `tenant`"),
        ("[tenant.a]\ntoken = ''", "line 3: `tenant.a.token`: a token is"),
        ("admin_token = 'same'\n[tenant.a]\ntoken = 'same'", "the admin's token too"),
        ("[tenant.a]\ntoken = 'same'\n[tenant.b]\ntoken = 'same'", "line 5: `tenant.b.token`: this is tenant a's"),
        (
            "[tenant.a]\ntoken = 'same'\ntokens.ci = 'same'",
            "line 4: `tenant.a.tokens.ci`: this is tenant a's token too",
        ),
        ("[tenant.a]\ntokens.x = 'same'\n[tenant.b]\ntokens.x.token = ' same'", "tenant a's token `x` too"),
        ("admin_token = 'same'\n[tenant.a]\ntokens.x = 'same'", "the admin's token too"),
        ("[tenant.a]\ntokens.Admin = 'x'", "no token may be called"),
        ("[tenant.a]\ntokens = { token = 'x', role = 'viewer' }", "no token may be called"),
        ("[tenant.a]\ntokens.'a b' = 'x'", "a token's name"),
        ("[tenant.a]\ntokens.x.role = 'viewer'", "`token` is missing"),
        ("[tenant.a]\ntokens.x = { token = 'x', role = 'veiwer' }", "did you mean `viewer`"),
        ("[tenant.a]\ntokens.x = { token = 'x', roles = 'viewer' }", "did you mean `role`"),
        ("[tenant.a]\ntokens = ['x']", "expected a table"),
        ("[tenant.a]\nread = ['a)|(.*']", "bad topic pattern"),
        ("[tenant.a]\nhttp = ['https://*.example.com']", "wildcard"),
        ("[tenant.a]\ncpu = 0", "expected cores"),
        ("[tenant.a]\nkafka.'group.id' = 'x'", "its own `group.id`"),
        ("[tenant.a]\npipelines = '.'", "keep the host file and state out"),
        ("[tenant.a]\npipelines = 'state/tenants'", "keep the host file and state out"),
        ("[tenant.a]\npipelines = 'x'\n[tenant.b]\npipelines = 'x/y'", "overlaps tenant a's"),
        ("listen = 'everywhere'\n[tenant.a]", "an IP address and a port"),
        ("tls.key = 'k'\n[tenant.a]", "`certificate` is missing"),
    ] {
        let error = in_file(format!("{BROKER}{text}"), Host::load).unwrap_err();
        assert!(Invalid::is_cause_of(&error) && error.to_string().contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_tenant_tunes_within_bounds_and_its_ids_are_prefixed() {
    let rules =
        acme("kafka = { 'linger.ms' = 1, 'sasl.username' = 'acme' }\nlimits = { time = '1ms', memory = '1GiB' }");
    let ids = "guarantee = 'exactly-once'\nkafka = { group.id = 'g', transactional.id = 't', client.id = 'c', \
               'Queue.Buffering.Max.Ms' = 20, bootstrap.servers = ' a:9092' }\n[[transform]]\nplugin = 'a.wasm'";
    let pipeline = parse(ids, &rules).unwrap();
    let values = ["transactional.id", "client.id", "linger.ms", "sasl.username"].map(|name| pipeline.kafka.get(name));
    assert_eq!((pipeline.group.as_deref(), values), (Some("acme.g"), ["acme.t", "acme.c", "20", "acme"].map(Some)));
    let limits = pipeline.transforms[0].limits;
    assert_eq!((limits.time, limits.memory), (Duration::from_millis(1), 128 << 20));
    let plain = parse("source.refresh = '10ms'", &rules).unwrap();
    assert_eq!((plain.group.as_deref(), plain.source.refresh), (Some("acme.orders"), Duration::from_secs(1)));
}

#[test]
fn a_small_budget_shrinks_what_is_fetched_ahead() {
    let rules = acme("memory = '32MiB'");
    let kafka = parse("", &rules).unwrap().kafka;
    assert_eq!([kafka.get("fetch.max.bytes"), kafka.get("queued.max.messages.kbytes")], ["2097152", "2048"].map(Some));
    assert!(refusal(parse("kafka.'queued.max.messages.kbytes' = 8193", &rules)).contains("from 1 to 8192"));
}

#[test]
fn a_tenant_sets_no_path_secret_or_other_property() {
    let others =
        ["plugin.library.paths", "ssl.providers", "group.instance.id", "debug", "topic.sasl.username", "made.up"];
    for name in Properties::path_names().chain(Properties::secret_names()).chain(others) {
        let error = refusal(parse(&format!("kafka.'{name}' = 'hunter2'"), &acme("")));
        assert!(error.contains("may not set this property") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_tenants_pipeline_is_held_to_its_rules() {
    let rules = acme("http = ['https://example.com/']");
    let http = |keys| format!("[[sink]]\ntype = 'http'\nurl = 'https://example.com'\n{keys}");
    for (text, cause) in [
        ("kafka.'metadata.broker.list' = 'b:9092'", "the server supplies the brokers"),
        ("kafka.'queued.max.messages.kbytes' = 2097151", "from 1 to 65536"),
        ("kafka.'fetch.max.wait.ms' = 0", "from 10 to"),
        ("name = 'other'", "not the name"),
        ("commit.drain = '1h'", "60s at most"),
        ("[[transform]]\nplugin = 'a'\nlimits.memory = '129MiB'", "128.0 MiB at most"),
        ("[[transform]]\nplugin = 'a'\nworkers = 17", "16 at most"),
        ("[[sink]]\ntype = 'Stdout'", "kafka, http, postgres or drop"),
        ("[[sink]]\ntype = 'kafka'\ntopic = 'shared2'", "line 4: `sink.topic`: tenant acme may not write"),
        ("[[sink]]\ntype = 'kafka'\ntopic = 'shared'\nkafka_config = '/a'", "the server's cluster only"),
        (&http("ca = '/a'"), "the server's authorities only"),
        (&http("headers.HOST = 'other'"), "may not set `Host`"),
        (&http("concurrency = 257"), "256 at most"),
    ] {
        let error = refusal(parse(text, &rules));
        assert!(error.contains(cause), "{text}: {error}");
    }
    let provider = format!("source.provider = {{ plugin = 'a', limits.time = '2s' }}\n{DROP}");
    assert!(refusal(Pipeline::parse_for_tenant(&provider, "orders", &rules)).contains("1s at most"));
}

#[test]
fn url_prefixes_are_compared_part_by_part() {
    let rules = acme("http = ['https://hooks.example.com/acme', 'http://plain.example.com']");
    let may_post = |url: &str| rules.may_post(&url.parse().unwrap());
    for url in
        ["https://HOOKS.example.com:443/acme", "https://hooks.example.com/acme/a?b", "http://plain.example.com/a"]
    {
        assert!(may_post(url), "{url}");
    }
    let paths =
        ["acme2", "acme/../b", "acme/%2E%2e/b", "acme/..%2Fb", "acme\\..\\b", "acme/..;/b", "b?/acme", "acme/%252e"];
    let hosts = [
        "plain.example.com.other.test",
        "plain.example.com@other.test",
        "plain.example.com:81",
        "hooks.example.com/acme",
    ];
    let urls = paths.map(|path| format!("https://hooks.example.com/{path}")).into_iter();
    for url in urls.chain(hosts.map(|host| format!("http://{host}"))) {
        assert!(!may_post(&url), "{url}");
    }
}

#[test]
fn a_bundle_has_its_variables_filled_in_and_keeps_its_lines() {
    let text = "# ${UNSET}\n[[transform]]\nplugin = ' a.toml'\n\
                settings = { a = '${UNSET:-\"q\" \\}', b = ['$${x}'] }\nname = '''\n${UNSET:-one}\n two\"'''\n[retry]";
    let bundle = in_file(text, Bundle::read).unwrap();
    let plugin = &bundle.text.parse::<toml::Table>().unwrap()["transform"][0];
    let values = [&plugin["settings"]["a"], &plugin["settings"]["b"][0], &plugin["name"]].map(|value| value.as_str());
    assert_eq!(values, ["\"q\" \\", "${x}", "one\n two\""].map(Some));
    assert_eq!((bundle.text.lines().count(), &*bundle.name), (text.lines().count(), "a"));
    assert_eq!(bundle.files, [("a.toml".into(), text.into())].into());
}
