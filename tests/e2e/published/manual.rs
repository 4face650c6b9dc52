//! The commands and files in the README and under docs/, run as they are written.
//!
//! Only the addresses and names change, so that pages can run side by side on the test broker.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use regex::Regex;
use serde_json::json;
use spouthost_tests::{
    Answer, Endpoint, Kafka, Record, Registry, Schema, Serializer, Spout, Topic, deserialize_values, listening_on,
    plugin, root, unique,
};
use tempfile::TempDir;

/// Commands that are not Spout's own, or that run elsewhere: in `tests/run` itself, its install check, or storm.rs.
const ELSEWHERE: [&str; 8] = ["cargo ", "rustup ", "keytool ", "tests/", "cd docs/", "./build", "java ", "#"];

/// The pages with a test below.
const SCRIPTED: [&str; 19] = [
    "README",
    "api",
    "built-in-plugins",
    "dead-letters",
    "fleet",
    "hosting",
    "install",
    "jq",
    "kafka-properties",
    "lookups",
    "operations",
    "plugins",
    "positions",
    "revisions",
    "running",
    "schemas",
    "state",
    "swapping",
    "testing-plugins",
];

const ORDERS: &str = r#"
kafka = { bootstrap.servers = "localhost:9092" }
source = { topics = ["orders"] }
transform = [{ plugin = "redact.wasm", settings = { fields = "email" } }]
dead_letter = { topic = "orders.dead" }
"#;

pub(super) fn page_path(page: &str) -> PathBuf {
    root().join(if page == "README" { "README.md".into() } else { format!("docs/{page}.md") })
}

fn pages() -> impl Iterator<Item = String> {
    let files = root().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    files.filter_map(|file| file.strip_suffix(".md").map(String::from)).chain(["README".into()])
}

pub(super) fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page_path(page)).unwrap();
    let block = Regex::new(&format!(r"(?ms)^```{language}\n(.*?)^```")).unwrap();
    block.captures_iter(&text).map(|found| found[1].to_owned()).collect()
}

/// The lines of `sh` blocks, and those of `console` blocks that follow a prompt.
fn commands(page: &str) -> Vec<String> {
    let (prompted, script) = (blocks(page, "console").concat(), blocks(page, "sh").concat().replace("\\\n", ""));
    let lines = prompted.lines().filter_map(|line| line.strip_prefix("$ ")).chain(script.lines());
    let ours = |line: &&str| !line.is_empty() && !ELSEWHERE.iter().any(|start| line.starts_with(start));
    lines.filter(ours).map(String::from).collect()
}

/// Someone at a shell, with the example plugins and a topic of orders.
struct Reader {
    _home: TempDir,
    folder: PathBuf,
    environment: BTreeMap<String, String>,
    /// Follows `orders` and `billing` wherever they are written.
    suffix: String,
    orders: Topic,
    dead: Topic,
    background: Vec<Spout>,
}

impl Reader {
    fn new() -> Self {
        let reader = Self::with_no_orders();
        reader.order(10);
        reader
    }

    fn with_no_orders() -> Self {
        let (home, suffix) = (TempDir::new().unwrap(), unique("of"));
        let name = format!("orders-{suffix}");
        let [orders, dead] = [name.clone(), format!("{name}.dead")].map(|name| Kafka::shared().topic_named(name, 1));
        let tools = [Spout::binary().parent().unwrap().to_owned(), root().join("target/python-tools/bin")];
        let environment = [
            ("PATH", format!("{}:{}:{}", tools[0].display(), tools[1].display(), std::env::var("PATH").unwrap())),
            ("CARGO_TARGET_DIR", root().join("target").display().to_string()),
            ("PYTHONPATH", root().join("tests/bolts/libs").display().to_string()),
            ("KAFKA_PASSWORD", "a-password".into()),
            ("PG_PASSWORD", "a-password".into()),
            ("API_TOKEN", "a-token".into()),
            ("SPOUT_SECRET_HOOK", "a-token".into()),
        ];
        let environment = environment.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let reader =
            Self { folder: home.path().into(), _home: home, environment, suffix, orders, dead, background: vec![] };
        for example in ["redact", "debezium", "scripted"] {
            fs::copy(plugin(example), reader.folder.join(format!("{example}.wasm"))).unwrap();
        }
        reader.write("orders.toml", ORDERS);
        reader
    }

    fn order(&self, count: usize) {
        self.orders.produce((0..count).map(|_| Record::new(r#"{"email":"ada@example.com","total":250}"#)));
    }

    fn localise(&self, text: &str) -> String {
        let names = Regex::new(r"(^|[^-\w])(orders|billing)\b").unwrap();
        let text = names.replace_all(text, format!("${{1}}${{2}}-{}", self.suffix));
        let server = self.environment.get("SPOUT_SERVER").map_or("", String::as_str);
        let text = text.replace("http://localhost:8081", Registry::shared().url());
        text.replace("localhost:9092", Kafka::shared().servers()).replace("http://127.0.0.1:7070", server)
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.folder.join(self.localise(file)), self.localise(text)).unwrap();
    }

    fn shell(&self, line: &str) -> Spout {
        let mut command = Command::new("bash");
        command.envs(Spout::command().get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.args(["-o", "pipefail", "-c", &self.localise(line)]).current_dir(&self.folder).envs(&self.environment);
        Spout::spawn(command.stdin(std::process::Stdio::null()))
    }

    /// Leaves a server running, for the client commands that follow.
    fn serve(&mut self, line: &str) {
        let server = self.shell(&format!("exec {line}"));
        self.environment.insert("SPOUT_SERVER".into(), listening_on(&server));
        self.background.push(server);
    }

    fn run_orders_with_the_api(&mut self) {
        self.environment.insert("SPOUT_TOKEN".into(), unique("a-token-for-the-manual"));
        self.serve("spout run orders.toml --listen 127.0.0.1:0");
        self.background[0].wait_for_tuples(10);
    }

    /// Types one line, which must succeed, and returns what it printed.
    fn enter(&mut self, line: &str) -> String {
        println!("$ {line}");
        if let Some(folder) = line.strip_prefix("cd ") {
            self.folder.push(folder);
            self.write("pipeline.toml", &fs::read_to_string(self.folder.join("pipeline.toml")).unwrap());
        } else if line.starts_with("export ") {
            let variables = self.shell(&format!("{line}; env")).succeeds().stdout();
            let named = variables
                .lines()
                .filter_map(|it| it.split_once('='))
                .filter(|(name, _)| name.ends_with("_TOKEN") || name.ends_with("_SECRET"));
            self.environment.extend(named.map(|(name, value)| (name.into(), value.into())));
        } else if let Some(line) = line.strip_suffix(" &") {
            self.serve(line);
        } else if line.starts_with("spout run ") && !line.contains("--from") {
            let endless = self.shell(&format!("exec {line}"));
            // A stop ends the reading, so it waits until every order is printed.
            endless.wait_for_tuples(self.orders.ends()[0] as usize);
            return endless.stop().stdout();
        } else if line.starts_with("spout tap ") {
            let tap = self.shell(&format!("exec {line}"));
            tap.wait_until("samples", || {
                self.order(100);
                !tap.stdout().is_empty() || !tap.is_running() && tap.wait().success()
            });
        } else {
            let line = line
                .replace("--rehearse 30s", "--rehearse 1s")
                .replace("curl ", "curl --fail-with-body --noproxy '*' ");
            return crate::support::author::wait_for_build(self.shell(&line)).succeeds().stdout();
        }
        String::new()
    }

    fn follow(&mut self, page: &str) -> String {
        commands(page).iter().map(|line| self.enter(line)).collect()
    }

    /// Gives up one record, and leaves a pipeline that ends.
    fn make_a_dead_letter(&mut self) {
        self.orders.produce(["not JSON"]);
        self.write("orders.toml", &ORDERS.replace("source = {", "source = { end = 'latest',"));
        self.shell("spout run orders.toml").succeeds();
        assert_eq!(self.dead.read().len(), 1);
    }
}

#[test]
fn every_page_with_commands_has_a_test() {
    let untested: Vec<_> = pages().filter(|page| !commands(page).is_empty() && !SCRIPTED.contains(&&**page)).collect();
    assert_eq!(untested, [""; 0]);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    let mut broken = Vec::new();
    for path in pages().map(|page| page_path(&page)).chain([root().join("host/ARCHITECTURE.md")]) {
        for found in link.captures_iter(&fs::read_to_string(&path).unwrap()) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let has = |wanted: regex::Match<'_>| {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            if !target.exists() || !found.get(2).is_none_or(has) {
                broken.push(format!("{}: {}", path.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_readme_lists_every_page() {
    let readme = fs::read_to_string(page_path("README")).unwrap();
    let unlisted = pages().filter(|page| page != "README" && !readme.contains(&format!("(docs/{page}.md)")));
    assert_eq!(Vec::from_iter(unlisted), [""; 0]);
}

#[test]
fn every_pipeline_file_or_part_of_one_is_valid() {
    let reader = Reader::new();
    reader.write("geo.csv", "eu,1\n");
    let base: toml::Table = ORDERS.parse().unwrap();
    for block in pages().flat_map(|page| blocks(&page, "toml")).filter(|block| !block.starts_with("# host.toml")) {
        let mut file: toml::Table = block.parse().expect(&block);
        for key in ["kafka", "source"] {
            file.entry(key).or_insert_with(|| base[key].clone());
        }
        println!("{block}");
        reader.write("part.toml", &file.to_string());
        reader.shell("spout check part.toml").succeeds();
    }
}

#[test]
fn readme() {
    let printed = Reader::new().follow("README");
    assert!(printed.contains(r#"{"email":"***","total":250}"#) && printed.contains("ada@example.com"));
}

#[test]
fn schemas_and_the_readmes_file() {
    for page in ["README", "schemas"] {
        let mut reader = Reader::with_no_orders();
        let clean = Kafka::shared().topic_named(format!("{}.clean", reader.orders), 1);
        let schema = Schema::avro(r#"{"type":"record","name":"Order","fields":[{"name":"email","type":"string"}]}"#);
        reader.orders.produce(Serializer::values(&reader.orders, &schema).write([json!({"email": "ada@example.com"})]));
        assert!(reader.follow("schemas").contains(r#""value":{"email":"ada@example.com"}"#));

        let file = &blocks(page, "toml")[0];
        let kafka = if file.contains("bootstrap") { "" } else { "kafka.bootstrap.servers = 'localhost:9092'" };
        reader.write("orders.toml", &format!("{kafka}\n{file}"));
        let spout = reader.shell("exec spout run orders.toml");
        assert_eq!(deserialize_values(&clean.wait_for_records(1)), [json!({"email": "***"})]);
        spout.stop();
    }
}

#[test]
fn install() {
    assert!(Reader::new().follow("install").contains("A FLAKY RECORD"));
}

#[test]
fn plugins() {
    assert!(Reader::new().follow("plugins").contains("ada@example.com"));
}

#[test]
fn built_in_plugins() {
    assert_eq!(Reader::new().follow("built-in-plugins").matches("sku").count(), 2);
}

#[test]
fn jq() {
    assert_eq!(Reader::new().follow("jq").matches(r#""value":{"id":"#).count(), 2);
}

#[test]
fn running() {
    assert_eq!(Reader::new().follow("running").matches("***").count(), 30);
}

#[test]
fn bolts() {
    let reader = Reader::new();
    let sink = blocks("bolts", "toml").into_iter().find(|block| block.contains("shout.py")).unwrap();
    reader.write("shout.py", &blocks("bolts", "python")[0]);
    reader.write("orders.toml", &format!("{ORDERS}{sink}"));
    assert!(reader.shell("spout run orders.toml --from earliest").succeeds().stdout().contains("TOTAL"));
}

#[test]
fn positions() {
    let mut reader = Reader::new();
    let _matching = Kafka::shared().topic_named(format!("{}-eu", reader.orders), 1);
    let group = Kafka::shared().group(reader.localise("billing"));
    group.commit(&reader.orders, &[7]);
    reader.follow("positions");
    assert_eq!(group.committed(&reader.orders), [7]);
}

#[test]
fn kafka_properties() {
    let mut reader = Reader::new();
    reader.write("client.properties", "bootstrap.servers=localhost:9092\n");
    assert!(reader.follow("kafka-properties").contains("10"));
}

#[test]
fn dead_letters() {
    let mut reader = Reader::new();
    reader.make_a_dead_letter();
    // The page has its reader mend the pipeline before the redrive.
    reader.write("orders.toml", &ORDERS.replace("transform =", "# transform ="));
    assert!(reader.follow("dead-letters").contains("malformed JSON"));
}

#[test]
fn testing_plugins() {
    let mut reader = Reader::new();
    reader.make_a_dead_letter();
    assert!(reader.follow("testing-plugins").contains("malformed JSON"));
}

#[test]
fn swapping() {
    let mut reader = Reader::new();
    reader.run_orders_with_the_api();
    reader.follow("swapping");
    reader.background[0].wait_for_log("rolled back");
}

#[test]
fn api() {
    let mut reader = Reader::new();
    reader.run_orders_with_the_api();
    assert!(reader.follow("api").contains("swapped"));
}

#[test]
fn operations() {
    let mut reader = Reader::new();
    reader.order(1032);
    reader.orders.produce(["!hold"]);
    reader.write("orders.toml", &format!("{}retry.backoff.max = '1h'", ORDERS.replace("redact", "scripted")));
    reader.run_orders_with_the_api();
    reader.background[0].wait_for_log("offset 1042");
    reader.follow("operations");
    assert!(reader.background[0].wait_for_tuples(1043).iter().all(|tuple| tuple.offset != 1042));
}

#[test]
fn hosting() {
    let mut reader = Reader::new();
    let [orders, copy] =
        ["", ".copy"].map(|end| Kafka::shared().topic_named(format!("acme.{}{end}", reader.orders), 1));
    orders.fill(3);
    let files = blocks("hosting", "toml");
    reader.write("host.toml", &format!("listen = '127.0.0.1:0'\n{}", files[0]));
    reader.write("orders.toml", &files[1]);
    reader.follow("hosting");
    copy.wait_for_records(3);
}

#[test]
fn a_fleet_and_its_revisions() {
    let mut reader = Reader::with_no_orders();
    let [orders, copy] =
        ["", ".copy"].map(|end| Kafka::shared().topic_named(format!("acme.{}{end}", reader.orders), 1));
    let topics = ["", ".files", ".calls"].map(|end| Kafka::shared().missing_topic(format!("_{}{end}", reader.orders)));
    orders.fill(3);
    let host_file = blocks("fleet", "toml")[0].replace("_spout", topics[0].name());
    reader.write("host.toml", &format!("listen = '127.0.0.1:0'\n{host_file}"));
    let pipeline = &blocks("hosting", "toml")[1];
    reader.write("orders.toml", pipeline);
    assert!(reader.follow("fleet").contains("started as revision 1, on "));
    copy.wait_for_records(3);

    reader.write("orders.toml", &format!("retry.attempts = 9\n{pipeline}"));
    reader.enter("spout deploy orders.toml");
    assert!(reader.follow("revisions").contains("restarted as revision 3"));
}

#[test]
fn access() {
    let mut reader = Reader::with_no_orders();
    let orders = Kafka::shared().topic_named(format!("acme.{}", reader.orders), 1);
    orders.fill(1);
    let endpoint = Endpoint::start(|_| Answer::Status(200));
    let files = Vec::from_iter(
        blocks("access", "toml").iter().map(|it| it.replace("https://api.example.com", &endpoint.url())),
    );
    reader.write("host.toml", &format!("listen = '127.0.0.1:0'\n{}", files[0]));
    reader.write("orders.toml", &files[1]);
    let server = reader.shell("ACME_CI=ci ACME_SUPPORT=support ACME_HOOK=hook exec spout serve host.toml");
    reader.environment.insert("SPOUT_SERVER".into(), listening_on(&server));
    reader.shell("spout deploy orders.toml --token support").exits_with(2).logged("role deployer");
    reader.shell("spout deploy orders.toml --token ci").succeeds();
    server
        .wait_until("the secret", || endpoint.requests().iter().any(|it| it.header("authorization") == "Bearer hook"));
}

#[test]
fn state() {
    let mut reader = Reader::with_no_orders();
    reader.orders.produce((1..=10).chain([7]).map(|id| json!({ "id": id }).to_string()));
    reader.write(
        "orders.toml",
        &format!("{}\n{}", ORDERS.split("transform").next().unwrap(), blocks("state", "toml")[0]),
    );
    reader.run_orders_with_the_api();
    let _changelog = Kafka::shared().missing_topic(format!("{}.state", reader.orders));
    reader.background[0].wait_until("a commit", || reader.shell("spout state get orders 7").wait().success());
    assert!(reader.follow("state").contains("dedupe"));
}

#[test]
fn lookups() {
    let mut reader = Reader::new();
    reader.write(
        "orders.toml",
        &format!("{}\n{}", ORDERS.split("transform").next().unwrap(), blocks("lookups", "toml")[0]),
    );
    assert!(reader.follow("lookups").contains(r#"\"customer\":{\"name\":\"Ada\"}"#));
}
