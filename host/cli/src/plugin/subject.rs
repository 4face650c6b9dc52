//! What `spout plugin test` runs: a pipeline file's stages, those that flags give, or a topic provider.

use std::path::{Path, PathBuf};

use clap::Args;
use spouthost::config::{Overrides, Pipeline, Sink};
use spouthost::invalid;
use spouthost::sandbox::{PluginSpec, WasmProvider, WasmTransformer};
use spouthost::transform::{Chain, Transformer};

use super::decoding::SampleDecoder;
use crate::connection::Connection;
use crate::decode_args::DecodeArgs;
use crate::stage_args::StageArgs;

#[derive(Args)]
pub(super) struct SubjectArgs {
    /// A plugin's file, builtin:NAME, oci://HOST/NAME:TAG, or a pipeline file whose [[transform]] tables are run with their settings
    #[arg(value_name = "X.wasm")]
    path: Option<PathBuf>,

    #[command(flatten)]
    stages: StageArgs,

    #[command(flatten)]
    decoding: DecodeArgs,

    #[command(flatten)]
    connection: Connection,
}

pub(super) enum Subject {
    Stages(Box<Stages>),
    Provider(Box<WasmProvider>),
}

pub(super) struct Stages {
    pub(super) decoder: SampleDecoder,
    pub(super) chain: Chain,
    /// Whether errors must say whose they are.
    pub(super) are_several: bool,
    /// The names of the `lookup` stages.
    pub(super) lookups: Vec<String>,
    pub(super) sinks: Vec<Sink>,
}

impl SubjectArgs {
    pub(super) fn load(&self) -> anyhow::Result<Subject> {
        let is_toml = |path: &&Path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        match self.path.as_deref().filter(is_toml) {
            Some(file) => self.load_file(file),
            None => self.load_flags(),
        }
    }

    fn load_file(&self, file: &Path) -> anyhow::Result<Subject> {
        if !self.stages.is_empty() {
            return Err(invalid!(
                "a pipeline file has its own settings and stages: take out --set, --file, --plugin and --jq"
            ));
        }
        let mut kafka = self.decoding.properties(&self.connection)?;
        // No broker is called, so a file that leaves the brokers to the command line will do.
        kafka.set("bootstrap.servers", "localhost:9092")?;
        let pipeline = Pipeline::load(file, &Overrides { kafka, group: None })?;
        let decoder = SampleDecoder::new(pipeline.schema_registry.as_ref(), pipeline.source.decode)?;
        if pipeline.transforms.is_empty() && decoder.is_idle() {
            return Err(invalid!("{file:?} has no [[transform]]: name a .wasm file"));
        }
        stages(&pipeline.transforms, decoder, pipeline.sinks)
    }

    fn load_flags(&self) -> anyhow::Result<Subject> {
        let mut specs = self.stages.specs(self.path.as_deref())?;
        specs.iter_mut().try_for_each(PluginSpec::pin)?;
        let properties = self.decoding.properties(&self.connection)?;
        let decoder = SampleDecoder::new(properties.schema_registry()?.as_ref(), properties.decode())?;
        match &specs[..] {
            [] if decoder.is_idle() => Err(invalid!("say what to test: a plugin, a pipeline file, or --jq PROGRAM")),
            [spec] => match super::read(&spec.path)? {
                plugin if plugin.is_only_provider() => {
                    Ok(Subject::Provider(Box::new(WasmProvider::new(&plugin, spec)?)))
                }
                // While the plugin is held, it is not compiled again.
                _held => stages(&specs, decoder, Vec::new()),
            },
            _ => stages(&specs, decoder, Vec::new()),
        }
    }
}

fn stages(specs: &[PluginSpec], decoder: SampleDecoder, sinks: Vec<Sink>) -> anyhow::Result<Subject> {
    let load = |spec| Ok(Box::new(WasmTransformer::load(spec)?) as Box<dyn Transformer>);
    let chain = match specs.iter().map(|spec| spec.limits.output).max() {
        Some(limit) => Chain::new(specs.iter().map(load).collect::<anyhow::Result<_>>()?)?.output_limit(limit),
        None => Chain::new(vec![Box::new(decoder.default_transformer())])?,
    };
    let are_several = specs.len() > 1 || !decoder.is_idle();
    let lookups = specs.iter().filter(|spec| spec.builtin() == Some("lookup")).map(|spec| spec.name.clone()).collect();
    Ok(Subject::Stages(Box::new(Stages { decoder, chain, are_several, lookups, sinks })))
}
