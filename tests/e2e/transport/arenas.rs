//! glibc's arenas: few save memory on the direct transport, and would make librdkafka's threads queue for them.

use spouthost_tests::{Kafka, Pipeline, Server, Spout};

use crate::support::tenants::ACME;

/// The most that Spout allows where it sets a limit.
const FEW: usize = 4;

/// Each arena but the first is a region of 64 MiB at a multiple of that, of which only the start may be touched.
fn arenas(process: &Spout) -> usize {
    const REGION: u64 = 64 << 20;
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", process.pid())).unwrap();
    let mappings = Vec::from_iter(maps.lines().map(|line| {
        let words = Vec::from_iter(line.split(['-', ' ']).take(2).map(|word| u64::from_str_radix(word, 16).unwrap()));
        (words[0], words[1], line.contains(" ---p "))
    }));
    let is_arena = |pair: &&[(u64, u64, bool)]| match **pair {
        [(start, used, false), (unused, end, true)] => start % REGION == 0 && used == unused && end == start + REGION,
        _ => false,
    };
    1 + mappings.windows(2).filter(is_arena).count()
}

fn arenas_of_run(configure: impl FnOnce(Pipeline) -> Pipeline, limit: Option<&str>) -> usize {
    let [input, output] = [(); 2].map(|()| Kafka::shared().topic(1));
    input.fill(1);
    let pipeline = configure(Pipeline::reading(&input).writing(&output));
    let mut command = pipeline.command();
    command.env_remove("MALLOC_ARENA_MAX").envs(limit.map(|limit| ("MALLOC_ARENA_MAX", limit)));
    let spout = Spout::spawn(&mut command);
    output.wait_for_records(1);
    arenas(&spout)
}

#[test]
fn a_run_has_few_unless_librdkafka_fetches_or_the_user_says() {
    let cores = std::thread::available_parallelism().unwrap().get();
    assert_eq!(arenas_of_run(|it| it.transport("auto"), None), (cores / 2).clamp(1, FEW));
    assert!(arenas_of_run(|it| it.transport("librdkafka"), None) > FEW);
    assert!(arenas_of_run(|it| it.transport("auto").property("client.rack", "eu-1a"), None) > FEW);
    assert_eq!(arenas_of_run(|it| it.transport("direct"), Some("6")), 6);
}

#[test]
fn a_server_has_few_unless_librdkafka_fetches_for_every_tenant() {
    let topic = Kafka::shared().topic(1);
    let arenas_of_server = |settings: &str| {
        let mut server = Server::start(&format!("{settings}\n[tenant.acme]\ntoken = '{ACME}'\nread = ['{topic}']\n"));
        server.restart_with(server.command().env_remove("MALLOC_ARENA_MAX"));
        let file = server.write("orders.toml", format!("source.topics = ['{topic}']\n[[sink]]\ntype = 'drop'\n"));
        server.spout(ACME, ["deploy".as_ref(), file.as_os_str()]).succeeds();
        server.process().wait_for_log("assigned");
        arenas(server.process())
    };
    assert!(arenas_of_server("transport = 'auto'") <= FEW);
    assert!(arenas_of_server("transport = 'librdkafka'") > FEW);
}
