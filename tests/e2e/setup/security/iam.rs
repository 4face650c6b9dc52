//! MSK's IAM login. The real broker checks each token with `tests/kafka/IamValidator.java`, and AWS is a mock.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use reqwest::Url;
use serde_json::json;
use spouthost_tests::*;

use super::{Client, trusting};
use crate::support::assert_each_once;

const MODULE: &str = "sasl.mechanism = AWS_MSK_IAM
sasl.client.callback.handler.class = software.amazon.msk.auth.iam.IAMClientCallbackHandler
sasl.jaas.config = software.amazon.msk.auth.iam.IAMLoginModule required";

const OAUTH_MODULE: &str = "sasl.mechanism=OAUTHBEARER
sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler
sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler
sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required";

const HOUR: Duration = Duration::from_secs(3600);
const ROLE: &str = "arn:aws:iam::111122223333:role/a b+c";

/// A client, and a mock of STS and of a container's endpoint. The keys that it issues are named after the topic.
struct Account {
    client: Client,
    aws: Endpoint,
    is_down: Arc<AtomicBool>,
}

impl Account {
    /// The keys that the mock issues expire after `lifetime`.
    fn new(module: &str, lifetime: Duration) -> Account {
        let client = Client::new(Security::SaslTls, &format!("{}{module};", trusting("ca.crt")));
        let (name, issued, is_down) = (client.topic.to_string(), AtomicUsize::new(0), Arc::new(AtomicBool::new(false)));
        let refuses = is_down.clone();
        let aws = Endpoint::start(move |request| {
            if refuses.load(Ordering::Relaxed) {
                return Answer::WithBody(503, "<Code>Busy</Code><Message>sesame</Message>".into());
            }
            let id = format!("{name}-issued{}", issued.fetch_add(1, Ordering::Relaxed));
            let (secret, end) = (format!("sesame/{id}"), (Timestamp::now() + lifetime).to_string());
            if request.uri.path() == "/container" {
                return Answer::Json(
                    json!({ "AccessKeyId": id, "SecretAccessKey": secret, "Token": end, "Expiration": end }),
                );
            }
            let keys =
                [("AccessKeyId", &id), ("SecretAccessKey", &secret), ("SessionToken", &end), ("Expiration", &end)];
            let keys = keys.map(|(name, text)| format!("<{name}>\n  {text}\n</{name}>")).concat();
            Answer::WithBody(200, format!("<Response><Result><Credentials>{keys}</Credentials></Result></Response>"))
        });
        fs::create_dir(client.folder.path().join(".aws")).unwrap();
        Account { client, aws, is_down }
    }

    fn url(&self, path: &str) -> String {
        Url::parse(&self.aws.url()).unwrap().join(path).unwrap().into()
    }

    fn id(&self, name: &str) -> String {
        format!("{}-{name}", self.client.topic)
    }

    fn write(&self, file: &str, text: &str) -> String {
        let path = self.client.folder.path().join(file);
        fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    /// Keys as variables, and as the lines of a profile.
    fn variables(&self, name: &str) -> [(&'static str, String); 2] {
        [("AWS_ACCESS_KEY_ID", self.id(name)), ("AWS_SECRET_ACCESS_KEY", format!("sesame/{}", self.id(name)))]
    }

    fn lines(&self, name: &str) -> String {
        self.variables(name).map(|(variable, value)| format!("{variable} = {value} # mine\r\n")).concat()
    }

    /// `command` with `variables`, none of this machine's own, and the mock wherever AWS could be asked.
    fn isolate(&self, mut command: Command, variables: &[(&str, String)]) -> Command {
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.env("HOME", self.client.folder.path()).env("AWS_REGION", "eu-west-1");
        command.env("AWS_ENDPOINT_URL_STS", self.url("/")).env("AWS_EC2_METADATA_SERVICE_ENDPOINT", self.url("/"));
        command.envs(variables.iter().cloned());
        command
    }

    fn run(&self, variables: &[(&str, String)]) -> Spout {
        Spout::spawn(&mut self.isolate(self.client.offsets(), variables))
    }

    /// The key and the signed URL of each login that the broker has accepted.
    fn logins(&self) -> Vec<(String, String)> {
        let all = fs::read_to_string(key_file("iam-logins")).unwrap_or_default();
        let own = all.lines().filter_map(|line| line.strip_prefix(&self.id(""))?.split_once(' '));
        let url = |token| String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).unwrap_or_default()).unwrap();
        own.map(|(name, token)| (name.into(), url(token))).collect()
    }

    #[track_caller]
    fn logs_in_as(&self, name: &str, variables: &[(&str, String)]) {
        assert_eq!(self.run(variables).succeeds().log(), "");
        assert_eq!(self.logins().last().unwrap().0, name);
    }

    /// Checks that AWS's own code, given `variables`, makes the same of `url`.
    #[track_caller]
    fn is_signed_as_by_aws(&self, url: &str, variables: &[(&str, String)]) {
        let mut python = self.isolate(Command::new(root().join("target/python-tools/bin/python")), variables);
        let output = python.arg(root().join("tests/e2e/setup/security/real_signer.py")).arg(url).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let parts = |url: &str| {
            let parts = url.trim().split(['?', '&']).filter(|part| !part.starts_with("User-Agent="));
            parts.map(String::from).collect::<BTreeSet<_>>()
        };
        assert_eq!(parts(url), parts(&String::from_utf8_lossy(&output.stdout)));
    }
}

fn parameters(query: &str) -> BTreeMap<String, String> {
    Url::parse(&format!("http://localhost/?{query}")).unwrap().query_pairs().into_owned().collect()
}

#[test]
fn the_token_is_that_of_awss_own_signer() {
    let session = ("AWS_SESSION_TOKEN", "2100-01-01T01:00:00+01:00".to_owned());
    for (module, session) in [(MODULE, None), (OAUTH_MODULE, Some(session))] {
        let account = Account::new(module, HOUR);
        let variables: Vec<_> = account.variables("own").into_iter().chain(session).collect();
        account.logs_in_as("own", &variables);
        account.is_signed_as_by_aws(&account.logins()[0].1, &variables);
        assert!(account.aws.requests().is_empty());
    }
}

#[test]
fn credentials_come_from_each_place_in_its_turn() {
    let account = Account::new(MODULE, HOUR);
    let mut variables = vec![
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", account.url("/container")),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", account.write("pod", "pod-sesame\n")),
    ];
    account.logs_in_as("issued0", &variables);
    assert_eq!(account.aws.requests()[0].header("authorization"), "pod-sesame");

    let profiles =
        format!("\u{feff}[default]\r\n{}\r\n[ other ]\r\n{}", account.lines("default"), account.lines("other"));
    account.write(".aws/credentials", &profiles);
    account.logs_in_as("default", &variables);
    variables.push(("AWS_PROFILE", "other".into()));
    account.logs_in_as("other", &variables);

    variables.push(("AWS_WEB_IDENTITY_TOKEN_FILE", account.write("web", "web+sesame\n")));
    variables.push(("AWS_ROLE_ARN", ROLE.into()));
    account.logs_in_as("issued1", &variables);
    let form = parameters(str::from_utf8(&account.aws.requests()[1].body).unwrap());
    let sent = ["Action", "RoleArn", "WebIdentityToken"].map(|name| form[name].as_str());
    assert_eq!(sent, ["AssumeRoleWithWebIdentity", ROLE, "web+sesame"]);

    variables.extend(account.variables("own"));
    account.logs_in_as("own", &variables);
}

#[test]
fn the_options_of_javas_module_name_a_profile_and_a_role() {
    let options =
        format!("awsProfileName=\"tool\" awsRoleArn=\"{ROLE}\" awsRoleExternalId=x awsStsRegion=\"eu-north-1\"");
    let account = Account::new(&format!("{MODULE} {options}"), HOUR);
    let printed = json!({ "Version": 1, "AccessKeyId": account.id("tool"), "SecretAccessKey": format!("sesame/{}", account.id("tool")) });
    let file = account.write("keys.json", &printed.to_string());
    account.write(".aws/config", &format!("[profile tool]\ncredential_process = cat {file}\n"));
    account.logs_in_as("issued0", &account.variables("unused"));

    let uri = account.aws.requests()[0].uri.clone();
    let query = parameters(uri.query().unwrap());
    assert_eq!(["Action", "RoleArn", "ExternalId"].map(|name| query[name].as_str()), ["AssumeRole", ROLE, "x"]);
    account.is_signed_as_by_aws(&account.url(&uri.to_string()), &account.variables("tool"));
}

#[test]
fn what_stops_a_login_is_named_and_no_metadata_service_is_asked() {
    let account = Account::new(MODULE, HOUR);
    let fails = |variables: &[(&str, String)], code, cause| {
        account.run(variables).exits_with(code).logged(cause).never_logged("sesame");
    };
    fails(&[], 1, "there are no AWS credentials");
    fails(&[("AWS_REGION", String::new())], 2, "set `sasl.aws.region`");
    let [id, secret] = account.variables("own");
    fails(&[id.clone(), ("AWS_SECRET_ACCESS_KEY", "wrong-sesame".into())], 1, "their region and their IAM policy");
    fails(&[id, secret, ("AWS_REGION", "us-east-1".into())], 1, "their region and their IAM policy");

    let web = [("AWS_WEB_IDENTITY_TOKEN_FILE", account.write("web", "sesame")), ("AWS_ROLE_ARN", ROLE.into())];
    let pipeline = account.client.pipeline(Security::SaslTls);
    let mut check = Spout::command();
    check.arg("check").arg(pipeline.path());
    let run = pipeline.command();
    Spout::spawn(&mut account.isolate(check, &web)).succeeds();
    assert!(account.aws.requests().is_empty());

    account.is_down.store(true, Ordering::Relaxed);
    Spout::spawn(&mut account.isolate(run, &web)).exits_with(1).logged("STS answered Busy").never_logged("sesame");
}

/// The broker ends each session when its keys expire, so nothing moves for long on one token.
#[test]
fn logins_are_renewed_and_an_outage_that_outlasts_the_keys_loses_nothing() {
    let runs = [("direct", "at-least-once"), ("librdkafka", "exactly-once")].map(|(transport, guarantee)| {
        let (account, output) = (Account::new(MODULE, Duration::from_secs(6)), Kafka::shared().topic(1));
        let file = account.client.folder.path().join("client.properties");
        let pipeline = Pipeline::reading(&account.client.topic).transport(transport).writing(&output);
        let pipeline = pipeline.property("bootstrap.servers", Security::SaslTls.servers());
        let pipeline = pipeline.with(format!("guarantee = '{guarantee}'\nkafka_config = '{}'", file.display()));
        let container = [("AWS_CONTAINER_CREDENTIALS_FULL_URI", account.url("/container"))];
        (Spout::spawn(&mut account.isolate(pipeline.command(), &container)), account, output, pipeline)
    });
    let mut sent = 3;
    let mut send_until = |what: &str, is_so: &dyn Fn(&Spout, &Account) -> bool| {
        wait_until(what, || {
            runs.iter().for_each(|(_, account, ..)| account.client.topic.fill_with([sent]));
            sent += 1;
            runs.iter().all(|(spout, account, ..)| is_so(spout, account))
        });
        sent
    };
    let are_done = |count| {
        for (_, account, output, pipeline) in &runs {
            pipeline.group().wait_for_commits(&account.client.topic, &[count as i64]);
            assert_each_once(&output.values(), count);
        }
    };
    let set_down = |is_down| runs.iter().for_each(|(_, account, ..)| account.is_down.store(is_down, Ordering::Relaxed));

    let keys_used = |account: &Account| BTreeSet::from_iter(account.logins().into_iter().map(|(id, _)| id)).len();
    are_done(send_until("logins with three keys", &|_, account| keys_used(account) >= 3));
    set_down(true);
    let count = send_until("the keys to expire", &|spout, _| spout.log().contains("cannot log in with IAM"));
    set_down(false);
    are_done(count);
    for (spout, ..) in &runs {
        spout.stop().never_logged("sesame");
    }
}
