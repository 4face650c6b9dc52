//! Key stores and trust stores, as OpenSSL and Java's keytool make them.

use std::fs;
use std::process::Command;

use spouthost::config::Properties;
use spouthost_tests::{Kafka, Security, Spout, key_file, numbers, root};

use super::{Client, trusting};

impl Client {
    /// Runs a shell line in the client's folder. `$KEYS` holds the broker's keys.
    #[track_caller]
    fn make(&self, line: &str) {
        let mut shell = Command::new("sh");
        let output = shell.args(["-c", line]).env("KEYS", key_file("")).current_dir(&self.folder).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn with_identity(&self, properties: &str) -> &Client {
        self.configure(Security::MutualTls, &(trusting("ca.crt") + properties))
    }

    #[track_caller]
    fn is_invalid(&self, cause: &str) {
        Spout::spawn(&mut self.offsets()).exits_with(2).logged(cause).never_logged("sesame");
    }
}

const EXPORT: &str = "openssl pkcs12 -export -in $KEYS/client.pem";
const TRUST: &str = "keytool -J-XX:TieredStopAtLevel=1 -importcert -noprompt -file $KEYS/ca.crt -storepass open-sesame";

#[test]
fn old_and_misnamed_key_stores_are_read() {
    let client = Client::new(Security::MutualTls, "");
    client.make(&format!("{EXPORT} -legacy -passout pass:open-sesame -out rc2.p12"));
    client.make(&format!("{EXPORT} -passout pass:open-sesame -out pkcs12.jks"));
    client.make(&format!("{EXPORT} -passout pass: -out open.pfx"));
    client.make(
        "openssl pkcs8 -topk8 -v1 PBE-MD5-DES -provider legacy -provider default -in $KEYS/client.key \
         -passout pass:open-sesame -out des.key",
    );
    let certificate = key_file("client.crt");
    for properties in [
        "ssl.keystore.location=rc2.p12\nssl.keystore.password=open-sesame".into(),
        "ssl.keystore.location=pkcs12.jks\nssl.keystore.password=open-sesame\nssl.keystore.type=JKS".into(),
        "ssl.keystore.location=open.pfx".into(),
        format!("ssl.keystore.location={}", key_file("client.pem").display()),
        format!(
            "ssl.key.location=des.key\nssl.key.password=open-sesame\nssl.certificate.location={}",
            certificate.display()
        ),
    ] {
        println!("{properties}");
        client.with_identity(&properties).works();
    }
}

#[test]
fn trust_stores_are_read_in_every_form() {
    let client = Client::new(Security::Tls, "");
    client.make(&format!("{TRUST} -keystore pkcs12.jks && {TRUST} -storetype JKS -keystore jks.p12"));
    client.make("openssl x509 -in $KEYS/ca.crt -outform DER -out ca.cer");
    let trusting = |rest: &str| client.configure(Security::Tls, &format!("ssl.truststore.location={rest}"));
    trusting("pkcs12.jks\nssl.truststore.password=open-sesame\nssl.truststore.type=JKS").works();
    trusting("ca.cer").works();
    trusting("pkcs12.jks").is_invalid("set `ssl.truststore.password`");
    trusting("jks.p12\nssl.truststore.password=open-sesame\nssl.truststore.type=PKCS12").works();
    trusting("jks.p12").works();
    trusting("jks.p12\nssl.truststore.password=wrong-sesame").is_invalid("check `ssl.truststore.password`");
}

/// Makes the stores of `tests/kafka/Stores.java`, in one run of Java.
fn with_java_stores() -> Client {
    let client = Client::new(Security::MutualTls, "");
    client.make(&format!("{EXPORT} -passout pass:open-sesame -out client.p12"));
    client.make(&format!("java -XX:TieredStopAtLevel=1 {}/tests/kafka/Stores.java $KEYS", root().display()));
    client
}

#[test]
fn javas_stores_load_as_they_are_on_both_transports() {
    let client = with_java_stores();
    let both = |file: &str, password: &str| {
        ["key", "trust"]
            .map(|it| format!("ssl.{it}store.location={file}\nssl.{it}store.password={password}\n"))
            .concat()
    };
    for properties in [
        both("both.jks", "open-sesame"),
        both("both.p12", "open-sesame"),
        both("own-password.jks", "s\\u00e9same-\\u4e00") + "ssl.key.password=key-sesame",
        both("both.jks", "open-sesame") + "ssl.truststore.location=unlocked.p12\nssl.truststore.password=changeit",
        both("both.jks", "open-sesame") + "ssl.truststore.location=unlocked.p12\nssl.truststore.password=",
    ] {
        println!("{properties}");
        let output = Kafka::shared().topic(1);
        let pipeline = client.configure(Security::MutualTls, &properties).pipeline(Security::MutualTls);
        pipeline.transport("direct").writing(&output).run().succeeds().never_logged("WARN");
        assert_eq!(numbers(output.values()), [0, 1, 2]);
    }

    let store = |file: &str, rest: &str| format!("ssl.keystore.location={file}\nssl.keystore.password={rest}");
    for (properties, cause) in [
        (store("both.jks", "wrong-sesame"), "check `ssl.keystore.password`"),
        (store("both.jks", ""), "set `ssl.keystore.password`"),
        (store("both.jks", "open-sesame\nssl.key.password=wrong-sesame"), "`ssl.key.password` does not open"),
        (store("own-password.jks", "s\\u00e9same-\\u4e00"), "set `ssl.key.password`"),
        (store("two-keys.jks", "open-sesame"), "holds several keys"),
        (store("trust.jks", "open-sesame"), "a trust store goes in `ssl.truststore.location`"),
        (store("both.jceks", "open-sesame"), "keytool -importkeystore"),
    ] {
        client.with_identity(&properties).is_invalid(cause);
    }
}

#[test]
fn no_damage_to_a_jks_store_goes_unnoticed_or_panics() {
    let client = with_java_stores();
    let (whole, path) =
        (fs::read(client.folder.path().join("both.jks")).unwrap(), client.folder.path().join("damaged"));
    let load = |bytes: &[u8], password_name: &str| {
        fs::write(&path, bytes).unwrap();
        let pairs = [("url", "https://localhost"), ("ssl.keystore.location", path.to_str().unwrap())];
        let pairs = pairs.into_iter().chain([(password_name, "open-sesame")]);
        let pairs = pairs.map(|(name, value)| (format!("schema.registry.{name}"), value));
        Properties::from_pairs(pairs).unwrap().schema_registry().is_ok()
    };
    assert!(load(&whole, "ssl.keystore.password") && load(&whole, "ssl.key.password"));
    for at in 0..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= 0xff;
        assert!(!load(&whole[..at], "ssl.key.password") && !load(&changed, "ssl.keystore.password"), "byte {at}");
        // Without the store's password nothing vouches for the bytes, so the damage reaches the key's parser.
        load(&changed, "ssl.key.password");
    }
}

#[test]
fn a_wrong_key_store_is_told_from_a_wrong_password() {
    let client = Client::new(Security::MutualTls, "");
    client.make(&format!("{EXPORT} -legacy -passout pass:open-sesame -out rc2.p12 && head -c 300 rc2.p12 > cut.p12"));
    client.make("openssl pkcs12 -export -nokeys -in $KEYS/ca.crt -passout pass:open-sesame -out trust.p12");
    client.make("openssl pkey -aes256 -in $KEYS/client.key -passout pass:open-sesame -out locked.key");
    client.make("cp $KEYS/client.crt $KEYS/client.key $KEYS/stranger.key .");
    let store = |file: &str, password: &str| format!("ssl.keystore.location={file}\nssl.keystore.password={password}");
    let key = |rest: &str| format!("ssl.certificate.location=client.crt\nssl.key.location={rest}");
    for (properties, cause) in [
        (store("rc2.p12", "wrong-sesame"), "check `ssl.keystore.password`"),
        (store("rc2.p12", ""), "set `ssl.keystore.password`"),
        (store("cut.p12", "open-sesame"), "cut.p12 is neither PEM text nor a JKS or PKCS#12 store"),
        (store("trust.p12", "open-sesame"), "a trust store goes in `ssl.truststore.location`"),
        (store("client.crt", ""), "does not hold a private key"),
        (key("locked.key"), "set `ssl.key.password`"),
        (key("locked.key\nssl.key.password=wrong-sesame"), "`ssl.key.password` does not open"),
        (key("rc2.p12"), "PKCS#12 file goes in `ssl.keystore.location`"),
        (key("stranger.key"), "belong together"),
        ("ssl.key.location=client.key".into(), "must both be given"),
    ] {
        client.with_identity(&properties).is_invalid(cause);
    }
}

#[test]
fn cipher_suites_have_javas_names() {
    let suites = "ssl.cipher.suites=TLS_AES_256_GCM_SHA384,TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384";
    let client = Client::new(Security::Tls, &(trusting("ca.crt") + suites));
    Spout::spawn(&mut client.offsets()).succeeds().logged("is taken as `ECDHE-ECDSA-AES256-GCM-SHA384`");
}
