//! Listing and redriving a hosted pipeline's dead letters, with only a token.

use serde_json::{Value, json};
use spouthost_tests::*;

use super::{Team, scripted, wasm};
use crate::support::http::{OK, switch};

const ROUTE: &str = "/v1/pipelines/orders/dead-letters";

/// A tenant with a dead-letter topic that it may write, and not read.
struct Owner {
    team: Team,
    dead: Topic,
}

impl Owner {
    fn new() -> Self {
        Self { team: Team::new(), dead: Kafka::shared().topic(2) }
    }

    fn rules(&self) -> String {
        self.team.to_string().replace("write = [", &format!("write = ['{}', ", self.dead))
    }

    /// The keys that send what is given up to its dead-letter topic, and then `more`.
    fn giving_up(&self, more: &str) -> String {
        format!("dead_letter.topic = '{}'\n{more}", self.dead)
    }

    /// Deploys `orders` with a plugin that refuses marked records, and waits until it has dealt with these.
    fn deploy_and_feed(&self, server: &Server, more: &str, records: impl IntoIterator<Item = impl Into<Record>>) {
        self.team.input.produce(records);
        let text = self.team.copying(&self.giving_up(&format!("{more}\n{}", scripted("header = 'version=1'"))));
        self.team.deploy(server, &text).succeeds();
        self.team.group("orders").wait_until_caught_up(&self.team.input);
    }

    fn mend(&self, server: &Server) {
        server.write("scripted.wasm", wasm("scripted"));
        self.team.spout(server, "swap orders scripted.wasm --set markers=false --set header=version=2").succeeds();
    }

    fn list(&self, server: &Server) -> String {
        self.team.spout(server, "dead-letters list orders").succeeds().stdout()
    }

    fn start_redrive(&self, server: &Server) -> Spout {
        Spout::spawn(server.client(&self.team.token).args(["dead-letters", "redrive", "orders"]))
    }
}

/// A letter of `orders` with no payload, for the first record of `source`.
fn forged(source: &Topic) -> Record {
    let headers = [
        ("topic", source.name()),
        ("partition", "0"),
        ("offset", "0"),
        ("pipeline", "orders"),
        ("stage", "mark"),
        ("attempts", "1"),
        ("error", "forged"),
        ("payload", "omitted"),
        ("format", "1"),
    ];
    headers
        .into_iter()
        .fold(Record::tombstone(), |record, (name, value)| record.header(&format!("spout.{name}"), value))
}

#[test]
fn a_token_lists_what_the_file_lists_and_redrives_through_the_swapped_plugin() {
    let owner = Owner::new();
    let (team, server) = (&owner.team, Server::start(&owner.rules()));
    owner.deploy_and_feed(&server, "", ["a !invalid", "good", "b !invalid", "c !quote", "d !invalid", "e !invalid"]);

    let listed = owner.list(&server);
    assert!(
        listed.starts_with("4 records, at mark: marked invalid\n")
            && listed.ends_with("5 in all, 5 not yet redriven\n")
    );
    let group = team.group("orders");
    let from_file = |flag: Option<&str>| {
        let line = ["dead-letters", "list", "orders.toml", "-b", Kafka::shared().servers(), "-g", group.id()]
            .map(String::from);
        server.spout("no token", line.into_iter().chain(flag.map(String::from))).succeeds().stdout()
    };
    assert_eq!(listed, from_file(None));
    let sorted = |text: &str| std::collections::BTreeSet::from_iter(text.lines().map(String::from));
    assert_eq!(
        sorted(&team.spout(&server, "dead-letters list orders --json").succeeds().stdout()),
        sorted(&from_file(Some("--json")))
    );

    let (mut values, mut after) = (Vec::new(), json!(""));
    while let Some(place) = after.as_str() {
        let page = server.get(&team.token, &format!("{ROUTE}?letters=2&after={place}"));
        let letters = page["letters"].as_array().unwrap();
        assert!((1..=2).contains(&letters.len()), "{page}");
        values.extend(letters.iter().map(|letter| letter["value"].as_str().unwrap()[..1].to_owned()));
        after = page["next"].clone();
    }
    values.sort();
    assert_eq!(values, ["a", "b", "c", "d", "e"]);

    let (status, body) = server.request("POST", &format!("{ROUTE}/redrive"), Some(&team.token), "{}");
    let answer: Value = serde_json::from_str(&body).unwrap();
    assert_eq!((status, &answer["failed"], &answer["delivered"]), (422, &json!(5), &json!(0)), "{body}");
    team.spout(&server, "dead-letters redrive orders").exits_with(1).logged("5 records failed again");

    team.spout(&server, "pause orders").succeeds();
    owner.mend(&server);
    team.spout(&server, "dead-letters redrive orders").succeeds().logged("5 tuples delivered");
    let versions = Vec::from_iter(team.output.read().iter().map(|it| it.header_text("version").unwrap().to_owned()));
    assert_eq!(versions, ["1", "2", "2", "2", "2", "2"]);
    assert!(owner.list(&server).ends_with("5 in all, 0 not yet redriven\n"));
    assert_eq!(team.status(&server)["state"], "paused");
    let committed = team.group("orders.redrive").committed(&owner.dead);
    assert_eq!(committed.iter().map(|offset| offset.max(&0)).sum::<i64>(), 15);
}

#[test]
fn a_shared_topic_gives_a_tenant_neither_anothers_letters_nor_anothers_records() {
    let (owner, other) = (Owner::new(), Team::new());
    let shared = |team: &Team| team.to_string().replace("write = [", &format!("write = ['{}', ", owner.dead));
    // The other tenant reads the owner's topic too, so only its letters' tenant tells them from the owner's.
    let others_rules = shared(&other).replace("read = [", &format!("read = ['{}', ", owner.team.input));
    let server = Server::start(&format!("{}{others_rules}", owner.rules()));
    other.input.produce(["the other's secret"]);
    let others_pipeline = other.copying(&owner.giving_up("[[transform]]\njq = 'error(\"theirs\")'"));
    other.deploy(&server, &others_pipeline.replace(other.input.name(), owner.team.input.name())).succeeds();
    owner.deploy_and_feed(&server, "", [r#""a !invalid""#, "7"]);
    owner.dead.wait_for_records(3);
    owner.dead.produce([forged(&other.input), Record::new("no letter")]);

    let answer = server.get(&owner.team.token, &format!("{ROUTE}?letters=10"));
    let counts = ["total", "others", "unreadable"].map(|name| answer["overview"][name].clone());
    assert_eq!((counts, answer["letters"].as_array().unwrap().len()), ([1, 3, 1].map(Value::from), 1), "{answer}");
    owner.mend(&server);
    let redrive = |flags| owner.team.spout(&server, &format!("dead-letters redrive orders{flags}"));
    redrive(" --skip-superseded").succeeds().logged("left out 3 dead letters");
    assert_eq!(owner.team.output.values(), ["7", r#""a !invalid""#]);

    server.reload(&format!("{}{others_rules}", owner.team));
    owner.team.wait_for_state(&server, "restarting");
    owner.team.spout(&server, "dead-letters list orders").exits_with(2).logged("may not write");
    redrive("").exits_with(2).logged("may not write");
}

#[test]
fn a_finished_pipeline_with_state_is_redriven_as_the_flags_say() {
    let owner = Owner::new();
    let (team, mut server) = (&owner.team, Server::start(&owner.rules()));
    team.output.configure(&[("cleanup.policy", "compact")]);
    let records =
        [("old", "1 !invalid"), ("only", "2 !invalid"), ("old", "3")].map(|(key, value)| Record::new(value).key(key));
    owner.deploy_and_feed(
        &server,
        "source.end = 'latest'\nsamples = false\ndead_letter.payload = false\n[state]",
        records,
    );
    team.wait_for_state(&server, "finished");
    owner.mend(&server);
    team.wait_for_state(&server, "finished");
    server.restart();

    let answer = server.get(&team.token, ROUTE);
    assert!(
        answer["has_state"] == true && answer["redrive_warnings"][0].to_string().contains("is compacted"),
        "{answer}"
    );
    team.spout(&server, "dead-letters list orders --json").exits_with(2).logged("`samples = false`");
    team.spout(&server, "dead-letters redrive orders").exits_with(2).logged("--state empty");
    let redrive = team.spout(&server, "dead-letters redrive orders --state empty --skip-superseded");
    redrive.succeeds().logged("passed over 1 dead letter whose").never_logged("may replace");
    assert_eq!(team.output.values(), ["3", "2 !invalid"]);
    team.spout(&server, "dead-letters redrive orders --state empty").succeeds().logged("may replace a newer record");
    assert_eq!(team.status(&server)["state"], "finished");
}

#[test]
fn one_redrive_runs_at_a_time_and_ends_with_its_caller_its_deployment_or_its_server() {
    let owner = Owner { team: Team::new(), dead: Kafka::shared().topic(1) };
    let ((mend, is_mended), (open, is_open)) = (switch(), switch());
    let endpoint = Endpoint::start(move |request| match request.offset() {
        _ if !is_mended() => Answer::Status(400),
        1 if !is_open() => Answer::Status(503),
        _ => OK,
    });
    let (team, mut server) = (&owner.team, Server::start(&format!("{}http = ['{}']", owner.rules(), endpoint.url())));
    let keys = owner.giving_up("commit.drain = '1s'\nretry.attempts = 1000000");
    let text = format!("{}\n{keys}\n{}\n{}", team.reading(), scripted(""), endpoint.sink("concurrency = 1"));
    team.deploy(&server, &text).succeeds();
    team.input.produce(["a", "b"]);
    owner.dead.wait_for_records(2);
    mend();
    let stuck_redrive = |server: &Server| {
        let starts = || server.process().log_lines("redriving the dead letters").len();
        let (earlier, redrive) = (starts(), owner.start_redrive(server));
        redrive.wait_until("the redrive's start", || starts() > earlier);
        let before = endpoint.requests().len();
        redrive.wait_until("a request", || endpoint.requests()[before..].iter().any(|it| it.offset() == 1));
        redrive
    };

    let first = stuck_redrive(&server);
    team.spout(&server, "dead-letters redrive orders").exits_with(1).logged("is being redriven");
    team.group("orders.redrive").wait_for_commits(&owner.dead, &[1]);
    first.kill();
    server.process().wait_for_log("as its caller hung up");

    let second = stuck_redrive(&server);
    owner.mend(&server);
    second.exits_with(1).logged("as the pipeline was changed");

    let third = stuck_redrive(&server);
    server.process().stop().logged("as the pipeline or its server was stopped");
    third.exits_with(1);

    server.restart();
    open();
    owner.start_redrive(&server).succeeds();
    assert_eq!(Vec::from_iter(endpoint.accepted().iter().map(Request::offset)), [0, 1]);
}

#[test]
fn bad_requests_say_what_is_wrong_and_a_missing_file_reaches_no_server() {
    let owner = Owner::new();
    let (team, server) = (&owner.team, Server::start(&owner.rules()));
    team.deploy(&server, &team.copying("")).succeeds();
    for verb in ["list", "redrive"] {
        team.spout(&server, &format!("dead-letters {verb} orders")).exits_with(2).logged("no [dead_letter] table");
    }
    team.spout(&server, "dead-letters list other").exits_with(2).logged("there is no pipeline");
    for line in ["list other.toml", "list some/orders", "redrive orders -g group"] {
        team.spout(&server, &format!("dead-letters {line}")).exits_with(2).logged("cannot read");
    }
    for query in
        ["letters=0", "letters=1001", "after=0-1", "letters=1&after=x", "letters=1&after=0-99999999999999999999"]
    {
        let (status, body) = server.request("GET", &format!("{ROUTE}?{query}"), Some(&team.token), "");
        assert!(status == 400 && body.contains("`after`"), "{query}: {body}");
    }
}

#[test]
fn run_lists_its_letters_and_leaves_a_redrive_to_the_file() {
    let Owner { team, dead } = Owner::new();
    team.input.produce(["!invalid"]);
    let pipeline = Pipeline::reading(&team.input).dead_letters(&dead).with("name = 'orders'");
    let pipeline = pipeline.property("group.id", &team.name).with(scripted(""));
    let spout = Spout::spawn(pipeline.command().args(["--listen", "0"]).env("SPOUT_TOKEN", &team.token));
    let url = listening_on(&spout);
    dead.wait_for_records(1);
    let call = |verb| Spout::run(["dead-letters", verb, "orders", "--server", &url, "--token", &team.token]);
    assert!(call("list").succeeds().stdout().starts_with("1 record, at mark"));
    call("redrive").exits_with(1).logged("the pipeline's file");
}
