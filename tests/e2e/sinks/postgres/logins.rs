//! TLS, passwords, and the databases that a tenant may reach.

use spouthost_tests::*;

use super::{COUNT, ORDERS, UPSERTS, Writing, orders};
use crate::support::tenants::{ACME, GLOBEX, two_tenants_with};

/// Each row notes whether its own connection had TLS.
const WITH_TLS: &str = "
    CREATE FUNCTION has_tls() RETURNS boolean LANGUAGE sql
        AS 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()';
    CREATE TABLE orders (id bigint PRIMARY KEY, total int, tls boolean DEFAULT has_tls());
    GRANT ALL ON orders TO PUBLIC";

fn sink(url: &str, keys: &str) -> String {
    format!("[[sink]]\ntype = 'postgres'\nurl = '{url}'\n{UPSERTS}\n{keys}")
}

#[test]
fn each_way_to_log_in_works() {
    let role = unique("writer");
    let database = Database::with(&format!(
        r#"{WITH_TLS}; CREATE ROLE "{role}" LOGIN PASSWORD 'p@ss:w/rd%';
           DROP ROLE IF EXISTS client; CREATE ROLE client LOGIN"#
    ));
    let [ca, certificate, key] =
        ["ca.crt", "client.crt", "client.key"].map(|it| Database::key_file(it).display().to_string());
    let (url, place) = (database.url(), format!("{}/{}", database.address(), database.name()));
    let ways = [
        (format!("{url}?sslmode=disable"), String::new(), "f"),
        (url.clone(), String::new(), "t"),
        (format!("{url}?channel_binding=require"), format!("ca = '{ca}'"), "t"),
        (format!("{url}?sslmode=verify-ca&sslrootcert={ca}").replace("127.0.0.1", "localhost"), String::new(), "t"),
        (format!("postgresql://{role}:p@ss:w/rd%@{place}"), String::new(), "t"),
        (format!("postgres://{role}@{place}"), "password = 'p@ss:w/rd%'".into(), "t"),
        (
            format!(
                "postgres://client@{place}?sslmode=verify-full&sslrootcert={ca}&sslcert={certificate}&sslkey={key}"
            ),
            String::new(),
            "t",
        ),
    ];
    for (id, (url, keys, has_tls)) in (0..).zip(ways) {
        assert_eq!(Writing::with_sink(&sink(&url, &keys), orders([id])).run(), []);
        assert_eq!(database.sql(&format!("SELECT tls FROM orders WHERE id = {id}")), [has_tls], "{url}");
    }
}

#[test]
fn a_wrong_certificate_or_password_is_waited_for_and_no_password_is_logged() {
    let (database, ca) = (Database::with(ORDERS), |name| format!("ca = '{}'", Database::key_file(name).display()));
    let url = database.url();
    for (url, keys, cause) in [
        (url.clone(), ca("stranger.crt"), "certificate verify failed"),
        (url.replace("127.0.0.1", "localhost"), ca("ca.crt"), "certificate verify failed"),
        (format!("{url}?sslmode=verify-full"), String::new(), "certificate verify failed"),
        (url.replace(PASSWORD, "close-sesame"), String::new(), "28P01: password authentication failed"),
    ] {
        let writing = Writing::with_sink(&sink(&url, &keys), orders([1]));
        let spout = writing.pipeline.start();
        spout.wait_for_log(cause);
        spout.kill().never_logged("sesame");
        assert_eq!((database.sql(COUNT), writing.dead.read().len()), (vec!["0".into()], 0));
    }
}

#[test]
fn a_tenant_reaches_only_the_databases_that_the_host_file_lists_for_it() {
    let (own, other, topic) = (Database::with(ORDERS), Database::with(ORDERS), Kafka::shared().topic(1));
    let server = two_tenants_with(&format!("postgres = ['postgres://{}/{}']", own.address(), own.name()));
    let name = unique("orders");
    let deploy = |token, url: &str| {
        server.write(&format!("{name}.toml"), format!("source.topics = ['{topic}']\n{}", sink(url, "")));
        server.spout(token, ["deploy", &format!("{name}.toml")])
    };
    topic.produce(orders([1]));
    let with = |query: &str| format!("{}?{query}", own.url());
    for (token, url) in [
        (GLOBEX, own.url()),
        (ACME, other.url()),
        (ACME, with(&format!("dbname={}", other.name()))),
        (ACME, with("hostaddr=127.0.0.1")),
    ] {
        deploy(token, &url).exits_with(2).logged("may not write this database").never_logged(PASSWORD);
    }
    deploy(ACME, &with("sslrootcert=host.toml")).exits_with(2).logged("may name no file");
    deploy(ACME, &own.url()).succeeds();
    own.wait_for_rows(COUNT, &["1"]);
    let status = || server.get(ACME, &format!("/v1/pipelines/{name}"));
    assert!(!status().to_string().contains(PASSWORD));

    server.reload(&format!("[tenant.acme]\ntoken = '{ACME}'\nread = ['.*']"));
    server.process().wait_for_log("`postgres` in the host file allows: none");
    assert_eq!(other.sql(COUNT), ["0"]);
}
