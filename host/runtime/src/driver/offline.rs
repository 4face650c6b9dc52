//! A pipeline's clients and sinks, made as a run makes them but with nothing to connect to.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::fs::Access;

use crate::batch::Stream;
use crate::config::{BoltSink, Pipeline, SinkKind};
use crate::invalid;
use crate::kafka::{
    ClientSetup, ConsumerFactory, DefaultConsumerFactory, GroupOffsets, OffsetReader, ProducerFactory, SourceClients,
    TopicCreation,
};
use crate::registry::Registry;
use crate::sink::{SinkSetup, Sinks};

/// A consumer with no broker closes at once.
const CLOSE: Duration = Duration::from_secs(1);

/// Fails as a run would before it first hears from a broker. It opens no connection, and starts no bolt.
pub(super) fn try_clients(mut pipeline: Pipeline, streams: &[Stream]) -> anyhow::Result<()> {
    pipeline.kafka.go_offline();
    for sink in &mut pipeline.sinks {
        match &mut sink.kind {
            SinkKind::Kafka(kafka) => kafka.kafka.iter_mut().for_each(|properties| properties.go_offline()),
            SinkKind::Bolt(bolt) => {
                find_program(bolt)?;
                sink.kind = SinkKind::Drop;
            }
            SinkKind::Stdout | SinkKind::Http(_) | SinkKind::Postgres(_) | SinkKind::Drop => {}
        }
    }
    let mut member = pipeline.kafka.clone();
    if let Some(group) = &pipeline.group {
        GroupOffsets::new(&pipeline.kafka, group)?;
        member.set("group.id", group)?;
    }
    let clients = ClientSetup { transport: pipeline.transport, meter: None, memory: None, waker: Arc::new(|| {}) };
    let factory = DefaultConsumerFactory::new(member);
    SourceClients::new(Box::new(factory.clone()), factory.create()?, clients.clone())?.close(Instant::now() + CLOSE);
    OffsetReader::new(&pipeline.kafka)?;
    pipeline.schema_registry.as_ref().map(Registry::new).transpose()?;
    let identity = pipeline.group.as_ref().unwrap_or(&pipeline.name);
    let creation = TopicCreation { source_partitions: Arc::new(|_| Ok(1)), tenant: None };
    let mut producers = ProducerFactory::new(&pipeline, identity, creation, clients);
    let setup = SinkSetup {
        pipeline: &pipeline,
        tenant: None,
        streams,
        identity,
        is_redrive: false,
        producers: &mut |cluster| producers.producer(cluster),
        report: Arc::new(|_, _| {}),
    };
    Sinks::start(setup, None)?;
    Ok(())
}

/// Looks for a bolt's program where starting it would.
fn find_program(bolt: &BoltSink) -> anyhow::Result<()> {
    let program = bolt.command.first().map_or("", String::as_str);
    let can_run = |path: &Path| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    let search_path = std::env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    if program.contains('/') && !can_run(&bolt.folder.join(program)) {
        return Err(invalid!("the bolt {program:?} is not an executable file"));
    }
    let is_in = |folder: PathBuf| can_run(&bolt.folder.join(folder).join(program));
    if !program.contains('/') && !std::env::split_paths(&search_path).any(is_in) {
        return Err(invalid!("the bolt {program:?} is not on the PATH"));
    }
    Ok(())
}
