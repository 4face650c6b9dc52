//! The manual's table of ACLs, on a broker with an authorizer: its rows suffice, and each is needed and named.

use std::fs;
use std::thread;

use spouthost_tests::{AclBroker, Kafka, Pipeline, Record, Spout, Topic, User, plugin, root, unique};

const READING: &str = "Reading";
const GROUP: &str = "A group";
const SINK: &str = "A Kafka sink";
const CREATE: &str = "`create = true`";
const DEAD_LETTERS: &str = "Dead letters";
const EXACTLY_ONCE: &str = "Exactly-once";
const STATE: &str = "State";
const NEW_CHANGELOG: &str = "A changelog that is missing";
const TABLE: &str = "A lookup in a topic";
const LIST: &str = "`dead-letters list`";
const REDRIVE: &str = "`dead-letters redrive`";
const LOOK_UP: &str = "`offsets earliest`, `latest`, `at`";
const LAG: &str = "`offsets committed`, `lag`";
const RESET: &str = "`offsets reset`";

/// One row of the table.
#[derive(Clone, Debug, PartialEq)]
struct Row {
    purpose: String,
    operation: String,
    resource: String,
    name: String,
    is_prefix: bool,
}

fn rows() -> Vec<Row> {
    let page = fs::read_to_string(root().join("docs/acls.md")).unwrap();
    let row = |line: &str| {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        let [operation, resource, name, pattern] = [2, 3, 4, 5].map(|cell| cells[cell].replace('`', ""));
        Row { purpose: cells[1].into(), operation, resource, name, is_prefix: pattern == "PREFIXED" }
    };
    page.lines().filter(|line| line.starts_with("| ")).skip(1).map(row).collect()
}

/// One way to use Spout.
struct Use {
    title: &'static str,
    /// The rows that are granted, and then withheld one at a time.
    tried: &'static [&'static str],
    /// The rows that it also needs, which another use tries.
    granted: &'static [&'static str],
    start: fn(&Scene) -> Spout,
    /// What must be true once it has succeeded.
    check: fn(&Scene, &Spout),
}

const USES: &[Use] = &[
    Use {
        title: "a first run",
        tried: &[READING, GROUP, SINK],
        granted: &[],
        start: |scene| scene.run(scene.copying()),
        check: Scene::has_copied,
    },
    Use {
        title: "a group that has commits",
        tried: &[READING, GROUP],
        granted: &[SINK],
        start: |scene| scene.with_commits().run(scene.copying()),
        check: Scene::has_copied,
    },
    Use {
        title: "the newest group protocol",
        tried: &[READING, GROUP],
        granted: &[SINK],
        start: |scene| {
            scene.with_commits().run(scene.copying().property("group.protocol", Kafka::newest_group_protocol()))
        },
        check: Scene::has_copied,
    },
    Use {
        title: "at-most-once",
        tried: &[SINK],
        granted: &[READING, GROUP],
        start: |scene| scene.run(scene.copying().with("guarantee = 'at-most-once'")),
        check: Scene::has_copied,
    },
    Use {
        title: "exactly-once",
        tried: &[EXACTLY_ONCE, SINK],
        granted: &[READING, GROUP],
        start: |scene| scene.run(scene.copying().with("guarantee = 'exactly-once'")),
        check: Scene::has_copied,
    },
    Use {
        title: "state that is restored",
        tried: &[STATE],
        granted: &[READING, GROUP, EXACTLY_ONCE],
        start: |scene| {
            scene.remembering().run().succeeds();
            scene.source.produce(["more"]);
            scene.run(scene.remembering())
        },
        check: |_, spout| assert_eq!(spout.values(), ["more #3"]),
    },
    Use {
        title: "state that is new",
        tried: &[NEW_CHANGELOG],
        granted: &[READING, GROUP, EXACTLY_ONCE, STATE],
        start: |scene| scene.run(scene.remembering()),
        check: |_, spout| assert_eq!(spout.values().len(), 2),
    },
    Use {
        title: "a lookup",
        tried: &[TABLE],
        granted: &[READING, GROUP],
        start: |scene| {
            scene.output.create(1);
            scene.output.produce([Record::new("1").key("k")]);
            let lookup = format!("[[transform]]\nlookup = {{ topic = '{}', into = 'row' }}", scene.output);
            scene.source.recreate(1);
            scene.source.produce([Record::new("{}").key("k")]);
            scene.run(scene.reading().with(lookup))
        },
        check: |_, spout| assert_eq!(spout.values(), [r#"{"row":1}"#]),
    },
    Use {
        title: "create",
        tried: &[CREATE],
        granted: &[READING, GROUP, SINK],
        start: |scene| {
            let sink = format!("[[sink]]\ntype = 'kafka'\ntopic = '{}'\ncreate = true", scene.output);
            scene.run(scene.reading().with(sink))
        },
        check: Scene::has_copied,
    },
    Use {
        title: "a pattern",
        tried: &[],
        granted: &[READING, GROUP],
        start: |scene| scene.run(scene.pipeline("source.pattern = 'source-.*'").property("group.id", &scene.group)),
        check: Scene::has_printed,
    },
    Use {
        title: "assign, with no group",
        tried: &[READING],
        granted: &[],
        start: |scene| scene.run(scene.assigned()),
        check: Scene::has_printed,
    },
    Use {
        title: "assign, with a group",
        tried: &[GROUP],
        granted: &[READING],
        start: |scene| scene.with_commits().run(scene.assigned().property("group.id", &scene.group)),
        check: Scene::has_printed,
    },
    Use {
        title: "a replay from flags",
        tried: &[],
        granted: &[READING],
        start: |scene| scene.command(&format!("run -t {} --from earliest --to latest", scene.source)),
        check: Scene::has_printed,
    },
    Use {
        title: "dead letters",
        tried: &[DEAD_LETTERS],
        granted: &[READING, GROUP],
        start: |scene| scene.run(scene.giving_up()),
        check: |scene, _| assert_eq!(scene.dead.read().len(), 1),
    },
    Use {
        title: "listing dead letters",
        tried: &[LIST],
        granted: &[],
        start: |scene| scene.on_a_dead_letter("list", ""),
        check: |_, spout| assert!(spout.stdout().contains("1 in all")),
    },
    Use {
        title: "a redrive",
        tried: &[REDRIVE],
        granted: &[DEAD_LETTERS],
        start: |scene| scene.on_a_dead_letter("redrive", ""),
        check: |_, spout| assert_eq!(spout.values(), ["!invalid"]),
    },
    Use {
        title: "a redrive without payloads",
        tried: &[READING],
        granted: &[REDRIVE, DEAD_LETTERS],
        start: |scene| scene.on_a_dead_letter("redrive", "dead_letter.payload = false"),
        check: |_, spout| assert_eq!(spout.values(), ["!invalid"]),
    },
    Use {
        title: "offsets at",
        tried: &[LOOK_UP],
        granted: &[],
        start: |scene| scene.command(&format!("offsets at -1h -t {}", scene.source)),
        check: |scene, spout| assert!(spout.stdout().contains(scene.source.name())),
    },
    Use {
        title: "offsets lag",
        tried: &[LAG],
        granted: &[],
        start: |scene| scene.with_commits().command(&format!("offsets lag -t {} -g {}", scene.source, scene.group)),
        check: |scene, spout| assert!(spout.stdout().contains(scene.source.name())),
    },
    Use {
        title: "offsets reset",
        tried: &[RESET],
        granted: &[],
        start: |scene| {
            scene.command(&format!("offsets reset --to latest --execute -t {} -g {}", scene.source, scene.group))
        },
        check: |scene, _| assert_eq!(scene.source.kafka().group(&scene.group).committed(&scene.source), [2]),
    },
];

/// A user, with topics and a group of its own.
struct Scene {
    user: User,
    source: Topic,
    output: Topic,
    dead: Topic,
    group: String,
    folder: tempfile::TempDir,
}

impl Scene {
    /// The source has two records, and only the topics that `rows` let Spout use without creating them exist.
    fn new(broker: &AclBroker, rows: &[Row]) -> Scene {
        let [source, output, dead] =
            ["source", "output", "dead"].map(|name| broker.kafka().missing_topic(unique(name)));
        let is_used = |name: &str| rows.iter().any(|row| row.name == name);
        source.create(1);
        source.produce(["fine", "!invalid"]);
        if is_used("OUTPUT") && !rows.iter().any(|row| row.purpose == CREATE) {
            output.create(1);
        }
        if is_used("DEAD") {
            dead.create(1);
        }
        Scene {
            user: broker.user(),
            source,
            output,
            dead,
            group: unique("group"),
            folder: tempfile::tempdir().unwrap(),
        }
    }

    fn name(&self, row: &Row) -> String {
        let names = [
            ("SOURCE", self.source.name()),
            ("OUTPUT", self.output.name()),
            ("DEAD", self.dead.name()),
            ("TABLE", self.output.name()),
        ];
        names.iter().fold(row.name.replace("GROUP", &self.group), |name, (word, real)| name.replace(word, real))
    }

    fn allow(&self, operation: &str, row: &Row) {
        self.user.allow(operation, &row.resource, &(self.name(row) + if row.is_prefix { "*" } else { "" }));
    }

    fn with_commits(&self) -> &Scene {
        self.source.kafka().group(&self.group).commit(&self.source, &[0]);
        self
    }

    fn pipeline(&self, source: &str) -> Pipeline {
        Pipeline::new(self.source.kafka()).with(source).with(format!("name = '{}'", self.group)).bounded()
    }

    fn reading(&self) -> Pipeline {
        self.pipeline(&format!("source.topics = ['{}']", self.source))
    }

    fn assigned(&self) -> Pipeline {
        self.pipeline(&format!("source.assign = {{ {} = [0] }}", self.source))
    }

    fn copying(&self) -> Pipeline {
        self.reading().writing(&self.output)
    }

    fn remembering(&self) -> Pipeline {
        self.reading().transform(plugin("tally"), "").with("state.folder = 'copy'")
    }

    fn giving_up(&self) -> Pipeline {
        self.reading().dead_letters(&self.dead).transform(plugin("scripted"), "")
    }

    fn run(&self, pipeline: Pipeline) -> Spout {
        self.user.log_in(pipeline).start()
    }

    fn command(&self, line: &str) -> Spout {
        Spout::spawn(Spout::command().args(line.split(' ')).args(self.user.flags()).current_dir(&self.folder))
    }

    /// Makes a letter as a user who may do anything, and then runs `spout dead-letters VERB` with no plugin.
    fn on_a_dead_letter(&self, verb: &str, settings: &str) -> Spout {
        self.giving_up().with(settings).run().succeeds();
        let mended = self.reading().dead_letters(&self.dead);
        fs::copy(mended.path(), self.folder.path().join("mended.toml")).unwrap();
        self.command(&format!("dead-letters {verb} mended.toml"))
    }

    fn has_copied(&self, _: &Spout) {
        assert_eq!(self.output.wait_for_records(2).len(), 2);
    }

    fn has_printed(&self, spout: &Spout) {
        assert_eq!(spout.values(), ["fine", "!invalid"]);
    }
}

impl Use {
    fn rows(&self) -> Vec<Row> {
        let is_needed = |row: &Row| self.tried.iter().chain(self.granted).any(|purpose| *purpose == row.purpose);
        rows().into_iter().filter(is_needed).collect()
    }

    fn works_with_its_rows(&self, broker: &AclBroker) {
        let scene = Scene::new(broker, &self.rows());
        self.rows().iter().for_each(|row| scene.allow(&row.operation, row));
        let spout = (self.start)(&scene);
        (self.check)(&scene, spout.succeeds().never_logged("uthoriz"));
    }

    /// With Describe in its place, the refusal comes later, and from another request.
    fn names_the_missing(&self, broker: &AclBroker, missing: &Row, may_describe: bool) {
        let scene = Scene::new(broker, &self.rows());
        self.rows().iter().filter(|row| *row != missing).for_each(|row| scene.allow(&row.operation, row));
        if may_describe {
            scene.allow("Describe", missing);
        }
        let grant = format!("{} on {} {}", missing.operation, missing.resource, scene.name(missing));
        let line = (self.start)(&scene).wait_for_log(&grant);
        assert!(line.contains("PREFIXED") || !missing.is_prefix, "{line}");
    }
}

#[test]
fn the_listed_acls_suffice_and_each_is_named_when_it_is_missing() {
    let untried = rows().into_iter().find(|row| !USES.iter().any(|each| each.tried.contains(&&*row.purpose)));
    assert_eq!(untried, None);
    let broker = &AclBroker::start();
    for some in USES.chunks(4) {
        thread::scope(|scope| {
            for each in some {
                let named = thread::Builder::new().name(each.title.into());
                let trials = move || {
                    each.works_with_its_rows(broker);
                    for missing in each.rows().iter().filter(|row| each.tried.contains(&&*row.purpose)) {
                        each.names_the_missing(broker, missing, false);
                        if matches!(&*missing.operation, "Read" | "Write") {
                            each.names_the_missing(broker, missing, true);
                        }
                    }
                };
                named.spawn_scoped(scope, trials).unwrap();
            }
        });
    }
    goes_on_once_granted(broker);
    names_what_is_taken_from_a_running_pipeline(broker);
}

fn goes_on_once_granted(broker: &AclBroker) {
    let scene = Scene::new(broker, &[]);
    let (topic, group, user) = (scene.source.name(), &scene.group, &scene.user);
    user.allow("Describe", "Topic", topic).allow("Describe", "Group", group);
    let spout = scene.with_commits().run(scene.reading());
    spout.wait_for_log(&format!("grant Read on Group {group}"));
    user.allow("Read", "Group", group);
    spout.wait_for_log(&format!("grant Read on Topic {topic}"));
    user.allow("Read", "Topic", topic);
    scene.has_printed(spout.succeeds());
}

fn names_what_is_taken_from_a_running_pipeline(broker: &AclBroker) {
    let scene = Scene::new(broker, &rows());
    let (group, user) = (broker.kafka().group(&scene.group), &scene.user);
    scene.output.create(1);
    rows().iter().for_each(|row| scene.allow(&row.operation, row));
    let endless = || Pipeline::reading(&scene.source).property("group.id", group.id());

    let spout = scene.run(endless());
    group.wait_until_caught_up(&scene.source);
    user.deny("Read", "Group", group.id());
    scene.source.produce(["more"]);
    spout.wait_for_log(&format!("grant Read on Group {}", group.id()));
    user.revoke("Read", "Group", group.id()).allow("Read", "Group", group.id());
    group.wait_until_caught_up(&scene.source);
    spout.stop();

    let spout = scene.run(endless().writing(&scene.output).with("guarantee = 'exactly-once'"));
    spout.wait_for_log("assigned");
    user.deny("Write", "TransactionalId", "*");
    scene.source.produce(["more"]);
    spout.exits_with(1).logged(format!("grant Write on TransactionalId {}-", group.id()));
}
