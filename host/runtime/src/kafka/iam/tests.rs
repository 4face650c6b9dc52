//! The decisions of the login. None of these tests makes a connection.

use std::time::Duration;

use jiff::Timestamp;

use super::credentials::Credentials;
use super::source::Source;
use super::*;

fn login(servers: &str, variables: &[(&str, &str)]) -> Result<Login, String> {
    let variables = Variables(variables.iter().map(|&(name, value)| (name.into(), value.into())).collect());
    Login::new(&Properties::from_pairs([("bootstrap.servers", servers)]).unwrap(), variables)
}

/// Where the credentials would come from, in words, given these variables and this `config` file.
fn source(variables: &[(&str, &str)], config: &str) -> String {
    fn words(source: &Source) -> String {
        match source {
            Source::Keys(keys) => format!("keys {}", keys.id),
            Source::WebIdentity(role, file) => format!("{} by {file:?}", role.arn),
            Source::Container(url) => url.to_string(),
            Source::Process(command) => command.clone(),
            Source::Role(role, first) => format!("{} by {}", role.arn, words(first)),
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    let usual = [("AWS_REGION", "eu-west-1"), ("AWS_CONFIG_FILE", file.path().to_str().unwrap())];
    Source::of(&login("a", &[&usual, variables].concat()).unwrap()).map_or_else(|why| why, |source| words(&source))
}

#[test]
fn the_brokers_name_gives_the_region_before_the_environment_does() {
    for (servers, region) in [
        ("b-1.shop.x1.c2.kafka.eu-west-1.amazonaws.com:9098", "eu-west-1"),
        ("other:1,BOOT-x1.c3.kafka-serverless.US-EAST-2.amazonaws.com:9098", "us-east-2"),
        ("b-2.shop.x1.c2.kafka.cn-north-1.amazonaws.com.cn:9098", "cn-north-1"),
        ("kafka.internal.example.com:9098", "sa-east-1"),
    ] {
        assert_eq!(login(servers, &[("AWS_DEFAULT_REGION", "sa-east-1")]).unwrap().region, region);
    }
    assert!(login("a", &[("AWS_REGION", "example.com/")]).is_err_and(|why| why.contains("is not an AWS region")));
    let sts = |region| sts::endpoint(&login("a", &[("AWS_REGION", region)]).unwrap()).unwrap().to_string();
    assert_eq!(sts("eu-west-1"), "https://sts.eu-west-1.amazonaws.com/");
    assert_eq!(sts("cn-north-1"), "https://sts.cn-north-1.amazonaws.com.cn/");
}

#[test]
fn a_profile_may_assume_a_role_with_other_credentials() {
    let keys = "aws_access_key_id=id\naws_secret_access_key=sesame";
    for (default, expected) in [
        (
            "role_arn=a\nsource_profile=b\n[profile b]\nrole_arn=b\nsource_profile=c\n[profile c]\nKEYS",
            "a by b by keys id",
        ),
        ("role_arn=a\nsource_profile=default\nKEYS", "a by keys id"),
        ("role_arn=a\nweb_identity_token_file=t", "a by \"t\""),
        ("role_arn=a\nsource_profile=default", "is in a loop"),
        ("role_arn=a\nsource_profile=b", "\"b\" does not exist"),
        ("role_arn=a\ncredential_source=Ec2InstanceMetadata", "never asks for an EC2 instance's own role"),
        ("sso_session=work", "aws configure export-credentials"),
        ("region=eu-west-1", "there are no AWS credentials"),
    ] {
        let found = source(&[], &format!("[default]\n{}", default.replace("KEYS", keys)));
        assert!(found.contains(expected), "{default}: {found}");
    }
}

#[test]
fn a_containers_endpoint_is_local_or_encrypted_and_never_the_instances() {
    let relative = |path| source(&[("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", path)], "");
    assert_eq!(relative("/v2/a"), "http://169.254.170.2/v2/a");
    assert_eq!(relative("@example.com"), "http://169.254.170.2/@example.com");
    let full = |url| source(&[("AWS_CONTAINER_CREDENTIALS_FULL_URI", url)], "");
    for url in ["http://169.254.170.23/v1", "http://[fd00:ec2::23]/v1", "http://127.0.0.1:1/", "https://example.com/"] {
        assert_eq!(full(url), url);
    }
    assert!(full("http://example.com/").contains("must be an https URL"));
    for url in ["http://169.254.169.254/", "https://2852039166/", "https://[::ffff:169.254.169.254]/"] {
        assert!(full(url).contains("names the metadata service"), "{url}");
    }
}

#[test]
fn a_token_ends_with_its_credentials_and_is_renewed_halfway() {
    let now = Timestamp::from_second(1_800_000_000).unwrap();
    let times = |lifetime: Option<u64>| {
        let keys = Keys { id: "id".into(), secret: "sesame".into(), session_token: None };
        let credentials = Credentials { keys, expiry: lifetime.map(|seconds| now + Duration::from_secs(seconds)) };
        let token = tokens::sign(&credentials, "eu-west-1", now)?;
        Ok([tokens::renewal(Some(&token), now), token.expiry].map(|time| time.duration_since(now).as_secs()))
    };
    assert_eq!([None, Some(3600), Some(100)].map(times), [Ok([450, 900]), Ok([450, 900]), Ok([50, 100])]);
    assert!(times(Some(0)).is_err_and(|why: String| why.contains("expired")));
}
