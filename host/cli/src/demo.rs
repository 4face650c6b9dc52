//! `spout demo`

use std::path::Path;

use clap::Args;
use spouthost::Runner;
use spouthost::config::{Origin, Overrides, Pipeline};
use spouthost::kafka::InProcessBroker;
use spouthost::sandbox::{Plugin, PluginSpec, WasmTransformer};

/// Built from plugins/demo.
const PLUGIN: &[u8] = include_bytes!("demo.wasm");

const RECORDS: [(&str, &str); 5] = [
    ("ada", "hello"),
    ("bo", "from kafka"),
    ("cy", "a flaky record"),
    ("di", "through a sandbox"),
    ("ed", "to stdout"),
];

const PIPELINE: &str = r#"
[kafka]
"group.id" = "demo"

[source]
assign = { greetings = [0] }
end = "latest"

[retry]
backoff = { first = "500ms" }

[commit]
interval = "0s"
"#;

/// Show the whole path on a broker inside this process, with nothing else installed
#[derive(Args)]
#[command(after_help = "Example:\n  spout demo")]
pub(crate) struct DemoCommand;

impl DemoCommand {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let broker = InProcessBroker::with_records("greetings", &RECORDS)?;
        tracing::info!("topic greetings holds {} records, on a broker inside this process", RECORDS.len());
        tracing::info!("a WebAssembly plugin upper-cases them, and fails its first attempt at the third");
        let mut overrides = Overrides::default();
        overrides.kafka.set("bootstrap.servers", broker.address())?;
        let pipeline = Pipeline::parse(PIPELINE, &Origin::file(Path::new("demo.toml")), &overrides)?;
        let plugin = WasmTransformer::new(&Plugin::compile(PLUGIN)?, &PluginSpec::new("demo.wasm"))?;
        crate::run::run_to_end(Runner::new(pipeline).transformer(plugin).on_commit(|offsets, result| {
            for (partition, offset) in offsets.iter().filter(|_| result.is_ok()) {
                tracing::info!("committed {partition} offset {offset}: all before it is delivered");
            }
        }))
        .map(drop)
    }
}
