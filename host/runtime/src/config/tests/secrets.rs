//! `${secret:NAME}`: its places, its escape, and what it becomes.

use super::host::{acme, in_file};
use super::{refusal, with_topic};
use crate::config::{Bundle, Host, Lookup, Pipeline, Secret, SinkKind, TenantRules};
use crate::transform::Setting;

const VALUE: &str = "hunter/2 &@";
const DROP: &str = "\n[[sink]]\ntype = 'drop'";

fn rules() -> TenantRules {
    acme(&format!("http = ['https://a.test']\npostgres = ['postgres://db/shop']\nsecrets.hook = \"{VALUE}\\n\""))
}

/// `text` starts on line 2.
fn upload(text: &str) -> anyhow::Result<Pipeline> {
    let text = format!("source.topics = ['acme.in']\n{text}");
    Pipeline::parse_upload(&text, "orders", &rules(), &mut |_| unreachable!())
}

fn sink(kind: &str, url: &str) -> String {
    format!("[[sink]]\ntype = '{kind}'\nurl = '{url}'\n{}", if kind == "postgres" { "table = 't'\n" } else { "" })
}

fn with_setting(value: &str) -> String {
    format!("[[transform]]\nplugin = 'builtin:filter'\nsettings.a = '{value}'{DROP}")
}

#[test]
fn a_secret_is_filled_in_where_a_credential_goes() {
    let url = "https://me:${secret:hook}@a.test/${secret: hook }/{key}?k=${secret:hook}";
    let pipeline = upload(&(sink("http", url) + "headers.Authorization = 'Bearer ${secret:hook}'")).unwrap();
    let SinkKind::Http(http) = &pipeline.sinks[0].kind else { panic!("{pipeline:?}") };
    assert_eq!(http.url.as_str(), "https://me:hunter%2F2%20%26%40@a.test/#/1?k=#".replace('#', "hunter/2%20%26%40"));
    assert_eq!(http.headers["authorization"], format!("Bearer {VALUE}"));
    assert!(!format!("{pipeline:?} {:?}", rules()).contains("hunter"));

    for text in [
        sink("postgres", "postgres://me:${secret:hook}@db/shop"),
        sink("postgres", "postgres://me@db/shop?password=${secret:hook}"),
        sink("postgres", "postgres://me@db/shop") + "password = '${secret:hook}'",
    ] {
        let SinkKind::Postgres(postgres) = upload(&text).unwrap().sinks.remove(0).kind else { panic!("{text}") };
        assert_eq!(postgres.database.client.get_password(), Some(VALUE.as_bytes()));
    }
}

#[test]
fn a_lookups_secrets_are_withheld_from_its_plugin() {
    let lookup = |key| {
        format!("[[transform]]\nlookup = {{ url = 'https://a.test/{{by}}', into = 'a', headers.k = '{key}' }}{DROP}")
    };
    let mut stage = upload(&lookup("${secret:hook}")).unwrap().transforms.remove(0);
    assert!(matches!(Lookup::of_stage(&stage), Some(Lookup::Http(http)) if http.headers["k"] == VALUE));
    assert_eq!(Lookup::withhold_secrets(&mut stage.settings).len(), 2);
    assert_eq!(stage.settings, [("lookup.into".into(), Setting::Text("a".into()))]);
    assert_eq!(Lookup::withhold_secrets(&mut upload(&lookup("plain")).unwrap().transforms[0].settings), []);
}

#[test]
fn a_secret_anywhere_else_is_refused_with_its_key_and_line() {
    let stage = |keys: &str| format!("[[transform]]\n{keys}{DROP}");
    let elsewhere = [
        (with_setting("${secret:hook}"), "line 4: `transform.settings.a`"),
        (stage("jq = '\"${secret:hook}\"'"), "line 3: `transform.jq`"),
        (stage("jq = { headers = '${secret:hook}' }"), "line 3: `transform.jq.headers`"),
        (stage("plugin = 'a'\nsettings.lookup.headers.a = '${secret:hook}'"), "`transform.settings.lookup.headers.a`"),
        (stage("lookup = { topic = '${secret:hook}', into = 'a' }"), "`transform.lookup.topic`"),
        ("[[sink]]\ntype = 'kafka'\ntopic = 'acme.${secret:hook}'".into(), "line 4: `sink.topic`"),
        (format!("kafka.'client.id' = '${{secret:hook}}'{DROP}"), "line 2: `kafka.client.id`"),
    ];
    let sites = ["@", "https://@/", "https://@.a.test/", "https://a.test:@/", "https://a.test@", "https://a.test/{@}"];
    let sites = sites.map(|url| sink("http", &url.replace('@', "${secret:hook}")));
    let databases = ["#@db/shop", "me@#/shop", "me@db/#", "me@db/shop?options=#", "me@db/shop?sslmode=#"];
    let databases =
        databases.map(|url| sink("postgres", &format!("postgres://{}", url.replace('#', "${secret:hook}"))));
    let urls = sites.into_iter().chain(databases).map(|text| (text, "line 4: `sink.url`"));
    for (text, place) in elsewhere.into_iter().chain(urls) {
        let error = refusal(upload(&text));
        assert!(error.contains(&format!("{place}: a secret may stand only")) && !error.contains("hunter"), "{error}");
        assert!(in_file(&text, Bundle::read).is_err_and(|it| it.to_string().contains("may stand only")), "{text}");
    }
}

#[test]
fn a_missing_or_misspelt_secret_is_refused() {
    let header = |value: &str| sink("http", "https://a.test") + &format!("headers.k = '{value}'");
    for (value, cause) in [
        ("${secret:hoook}", "line 5: `sink.headers.k`: the tenant has no secret `hoook`"),
        ("${secret:hoook}", "did you mean `hook`"),
        ("${secret:hook", "is not closed"),
        ("${secret:}", "a secret's name is"),
        (&"${secret:hook}".repeat(10_000), "64 KiB"),
    ] {
        assert!(refusal(upload(&header(value))).contains(cause), "{cause}");
    }
    assert!(refusal(with_topic(&header("${secret:not-set}"))).contains("the variable SPOUT_SECRET_NOT_SET"));
    for (keys, cause) in [
        ("secrets.a = ''", "`tenant.a.secrets.a`: a secret is one line"),
        ("secrets.a = \"hunter\\n2\"", "a secret is one line"),
        ("secrets.'a b' = 'hunter'", "a secret's name is"),
        ("secrets.a.file = 'missing'", "`tenant.a.secrets.a`: cannot read"),
        ("secrets.a = {}", "`file` is missing"),
        ("secrets = 'hunter'", "expected a table"),
    ] {
        let error = in_file(format!("kafka.'bootstrap.servers' = 'a'\n[tenant.a]\n{keys}"), Host::load).unwrap_err();
        assert!(error.to_string().contains(cause) && !error.to_string().contains("hunter"), "{error}");
    }
}

#[test]
fn the_escape_means_text_on_a_server_as_it_does_here() {
    for (written, meant) in [
        ("$${secret:hook}", "${secret:hook}"),
        ("$$${secret:hook} $${HOME}", "$${secret:hook} ${HOME}"),
        ("${UNSET:-$}{secret:hook}", "${secret:hook}"),
        ("${secret:-a default}", "a default"),
        ("$${secret:-a default}", "${secret:-a default}"),
    ] {
        let sent = in_file(with_setting(written), Bundle::read).unwrap().text;
        for pipeline in [upload(&sent), with_topic(&with_setting(written))] {
            assert_eq!(pipeline.unwrap().transforms[0].settings[0].1, Setting::Text(meant.into()), "{written}");
        }
    }
}

#[test]
fn a_secret_is_hidden_in_an_answer_even_if_that_is_cut_within_it() {
    let secret = Secret::new("é/hunter").unwrap();
    assert_eq!(secret.hide_in("no é/hunter, %C3%A9%2Fhunter or é", false), "no ********, ******** or é");
    assert_eq!(secret.hide_in("no key é/hunt", true), "no key ");
}
