//! Masking the credentials of a pipeline's text, and putting them back.

use crate::Invalid;
use crate::config::{is_credential_name, mask_credentials, unmask_credentials};

/// Each credential holds `hunter`, or is a number that starts with 4711.
pub(super) const WRITTEN_OUT: &str = r#"# A comment.
source.topics = ["in"]

[[transform]]
jq = { value = '.email |= hmac_sha256($settings.key)', key = ".id" }
settings = { key = "hunter1", salt = 47110, region = "eu", db = { Password = 'hunter2' }, use_token = true }

[[transform]]
plugin = "builtin:split"
settings.key = "id"

[[transform]]
plugin = "own.wasm"
files.secret = "secret.pem"
settings.store = "redis://me:hunter3@cache:6379/0"
settings.apiKeys = ["hunter4", "${secret:kept}"]
settings.private_key = '''
hunter5
hunter6'''

[[transform]]
lookup = { url = "https://a.test/{by}?id={by}&k=hunter7", into = "c", headers.X-Key = "hunter8" }

[[sink]]
type = "http"
url = 'https://me:hunter9@b.test/hooks/hunter0123456789ab/{key}?sig=hunter10&t=${secret:t}'  # Stays.
headers = { Authorization = "Bearer hunter11", X-Other = "Bearer ${secret:hook}", Content-Type = "text/csv" }

[[sink]]
type = "postgres"
url = "postgres://me:hun/ter@12@db/shop?sslmode=require&password=hunter13"
password = "hunter14${secret:rest}"
key = ["id"]
"#;

const MASKED: &str = r#"# A comment.
source.topics = ["in"]

[[transform]]
jq = { value = '.email |= hmac_sha256($settings.key)', key = ".id" }
settings = { key = "********", salt = "********", region = "eu", db = { Password = '********' }, use_token = true }

[[transform]]
plugin = "builtin:split"
settings.key = "id"

[[transform]]
plugin = "own.wasm"
files.secret = "secret.pem"
settings.store = "redis://me:********@cache:6379/0"
settings.apiKeys = ["********", "${secret:kept}"]
settings.private_key = """********\
\
"""

[[transform]]
lookup = { url = "https://a.test/{by}?id={by}&k=********", into = "c", headers.X-Key = "********" }

[[sink]]
type = "http"
url = 'https://me:********@b.test/hooks/********/{key}?sig=********&t=${secret:t}'  # Stays.
headers = { Authorization = "********", X-Other = "Bearer ${secret:hook}", Content-Type = "text/csv" }

[[sink]]
type = "postgres"
url = "postgres://me:********@db/shop?sslmode=require&password=********"
password = "********${secret:rest}"
key = ["id"]
"#;

fn sink(url: &str, token: &str, more: &str) -> String {
    format!("[[sink]]\ntype = 'http'\nurl = '{url}'\nheaders.X-Key = '{token}'\n{more}\n")
}

#[track_caller]
fn refusal(text: &str, deployed: &str) -> String {
    let error = unmask_credentials(text, deployed).expect_err("a refusal");
    assert!(Invalid::is_cause_of(&error) && !error.to_string().contains("hunter"), "{error}");
    error.to_string()
}

#[test]
fn credentials_are_masked_and_all_else_stays_however_the_text_is_saved() {
    assert_eq!(mask_credentials(WRITTEN_OUT), MASKED);
    assert_eq!(mask_credentials(MASKED), MASKED);
    assert_eq!(unmask_credentials(MASKED, WRITTEN_OUT).unwrap(), WRITTEN_OUT);
    for saved in [WRITTEN_OUT.replace('\n', "\r\n"), WRITTEN_OUT.replace('\n', "\r"), format!("\u{feff}{WRITTEN_OUT}")]
    {
        assert_eq!(mask_credentials(&saved).replace("\r\n", "\n").trim_start_matches('\u{feff}'), MASKED);
    }
}

#[test]
fn what_cannot_be_told_apart_is_masked_whole() {
    assert_eq!(mask_credentials("password = 'hunter\n\n[[sink]]"), "********\n\n********\n");
    assert_eq!(mask_credentials(&format!("{}a = 'hunter'", "a.".repeat(100_000))), "********\n");
    for url in [
        "host=db password=hunter",
        "https://me:hun/ter@a.test/",
        "https:///me:hunter@a.test",
        "postgres://me:h/u?nter@db/shop",
    ] {
        assert_eq!(mask_credentials(&format!("[[sink]]\nurl = '{url}'")), "[[sink]]\nurl = '********'");
    }
    assert_eq!(mask_credentials("sink.url = 'http://hunter:@a.test'"), "sink.url = 'http://********:@a.test'");
    assert_eq!(mask_credentials("sink.password = '$${secret:hunter}'"), "sink.password = '********'");
}

#[test]
fn names_tell_credentials_from_fields() {
    let credentials = "secret clientSecret DB_PASSWORD api-key apikey hmac_key key key2 salt pass access_tokens \
                       private_key_pem sasl.jaas.config lookup.headers lookup.url";
    for name in credentials.split_whitespace() {
        assert!(is_credential_name(name), "{name}");
    }
    for name in "fields region partition_key key_field token_field tokenize keyword author jq.key monkey".split(' ') {
        assert!(!is_credential_name(name), "{name}");
    }
}

#[test]
fn an_edited_copy_gets_its_credentials_back() {
    for (old, new) in [
        ("region = \"eu\"", "region = \"us\""),
        ("# A comment.", "[[transform]]\nplugin = 'builtin:redact'\nsettings.with = '********'"),
        ("/{key}?sig", "/{route}/more?sig"),
        ("sslmode=require", "sslmode=verify-full"),
        ("\"own.wasm\"", "\"build/own.wasm\""),
    ] {
        assert_eq!(unmask_credentials(&MASKED.replace(old, new), WRITTEN_OUT).unwrap(), WRITTEN_OUT.replace(old, new));
    }
    let rotated = unmask_credentials(&MASKED.replace("sig=********", "sig=new"), WRITTEN_OUT).unwrap();
    assert_eq!(rotated, WRITTEN_OUT.replace("hunter10", "new"));
    for text in ["no = 'mask'", "not TOML ********", "# ********"] {
        assert_eq!(unmask_credentials(text, "").unwrap(), text);
    }
}

#[test]
fn no_credential_goes_to_another_recipient() {
    for (old, new, key) in [
        ("@b.test/", "@c.test/", "line 27: `sink.headers.Authorization`"),
        ("https://me:********@b", "http://me:********@b", "`sink.headers.Authorization`"),
        ("https://a.test/", "https://a.test:8443/", "`transform.lookup.headers.X-Key`"),
        ("@db/shop", "@other/shop", "`sink.password`"),
        ("sslmode=require", "host=other", "`sink.password`"),
        ("postgres://me", "postgres://you", "`sink.password`"),
        ("@cache:", "@other:", "`transform.settings.store`"),
        ("own.wasm", "other.wasm", "`transform.settings.apiKeys[0]`"),
        ("Authorization = \"", "Authorization = \"Basic ", "`sink.headers.Authorization`"),
        ("Authorization", "X-Echo", "`sink.headers.X-Echo`"),
        ("?sig=", "?echo=", "`sink.url`"),
        ("/hooks/", "/", "`sink.url`"),
    ] {
        let error = refusal(&MASKED.replace(old, new), WRITTEN_OUT);
        assert!(error.contains(key), "{new}: {error}");
    }
    assert!(refusal(MASKED, "").contains("has no such value"));
}

#[test]
fn sinks_of_one_host_are_told_apart_or_refused() {
    let unmask = |sinks: &[&String], deployed: &str| {
        let text = String::from_iter(sinks.iter().map(|sink| sink.as_str()));
        assert_eq!(unmask_credentials(&mask_credentials(&text), deployed).unwrap(), text);
    };
    let [a, b] = [("a", "hunter1"), ("b", "hunter2")].map(|(path, token)| sink(&format!("http://h/{path}"), token, ""));
    unmask(&[&b, &a], &format!("{a}{b}"));
    assert!(
        refusal(&mask_credentials(&format!("{b}{a}").replace("h/a", "h/c")), &format!("{a}{b}")).contains("several")
    );

    let [x, y] =
        [("x", "hunter1"), ("y", "hunter2")].map(|(to, token)| sink("http://h", token, &format!("streams = '{to}'")));
    unmask(&[&y, &x], &format!("{x}{y}"));
    assert!(refusal(&mask_credentials(&format!("{y}{x}rate = 1")), &format!("{x}{y}")).contains("several"));

    let [one, twin] = ["hunter1", "hunter2"].map(|token| sink("http://h", token, ""));
    unmask(&[&one, &twin], &format!("{one}{twin}"));
    assert!(refusal(&mask_credentials(&twin), &format!("{one}{twin}")).contains("several"));
}
