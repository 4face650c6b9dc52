//! Reading a pipeline's dead letters.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::{DeadLetter, PassedOver, Scope};
use crate::TopicPartition;
use crate::config::Pipeline;
use crate::kafka::{GroupOffsets, OffsetReader, Scanner};
use crate::registry::Decoder;
use crate::tenant::ThreadCpu;
use crate::transform::TransformError;

/// One for offsets, one for the group's commits, and a consumer, which counts twice.
const CLIENTS: usize = 4;
/// A tenant pays for a scan's CPU time after so many records.
const RECORDS_A_PAYMENT: u64 = 256;

/// For each partition of a dead-letter topic, the offset to read next. Any other is read from its start.
pub(super) type Progress = BTreeMap<i32, i64>;

/// Turns letters into lines of JSON, in which the records are what the pipeline's stages were given.
pub struct LetterWriter {
    decoder: Option<Decoder>,
}

/// Ends a scan early.
#[derive(Debug, thiserror::Error)]
#[error("enough was read")]
struct Enough;

/// Visits each dead letter that `pipeline` has now, with no group and no commits.
pub fn list(
    pipeline: &Pipeline,
    mut visit: impl FnMut(DeadLetter) -> anyhow::Result<()>,
) -> anyhow::Result<PassedOver> {
    let visit = |letter| visit(letter).map(ControlFlow::Continue);
    scan(pipeline, &Scope::default(), &mut Progress::new(), true, visit)
}

/// Visits the pipeline's own letters from `progress` on. If `visit` breaks, `progress` is left at that letter.
pub(super) fn scan(
    pipeline: &Pipeline,
    scope: &Scope,
    progress: &mut Progress,
    logs_unreadable: bool,
    mut visit: impl FnMut(DeadLetter) -> anyhow::Result<ControlFlow<()>>,
) -> anyhow::Result<PassedOver> {
    let _descriptors = scope.admit(pipeline, CLIENTS)?;
    let reader = OffsetReader::new(&pipeline.kafka)?;
    let partitions = reader.partitions(&[super::topic(pipeline)?])?;
    let redriven = GroupOffsets::new(&pipeline.kafka, &super::redrive_group(pipeline))?.committed(&partitions)?;
    let ends = reader.latest(&partitions)?;
    let range = |(partition, start): (TopicPartition, i64)| {
        let start = progress.get(&partition.partition).map_or(start, |&next| next.max(start));
        ends.get(&partition).map(|&end| (partition, start..end))
    };
    let ranges = reader.earliest(&partitions)?.into_iter().filter_map(range).collect();

    let (mut passed, mut count) = (PassedOver::default(), 0);
    let cpu = scope.tenant.clone().map(ThreadCpu::start);
    let scanned = Scanner::new(&pipeline.kafka)?.scan(ranges, |stored| {
        scope.check()?;
        count += 1;
        if let Some(cpu) = cpu.as_ref().filter(|_| count % RECORDS_A_PAYMENT == 0) {
            scope.sleep(cpu.pay())?;
        }
        let next = redriven.get(&TopicPartition::new(stored.topic, stored.partition));
        match DeadLetter::parse(stored) {
            Ok(letter) if scope.owns(&pipeline.name, &letter) => {
                let redriven = next.is_some_and(|&next| stored.offset < next);
                if visit(DeadLetter { redriven, ..letter })?.is_break() {
                    return Err(Enough.into());
                }
            }
            Ok(_) => passed.others += 1,
            Err(error) => {
                if logs_unreadable {
                    tracing::warn!("{error:#}");
                }
                passed.unreadable += 1;
            }
        }
        progress.insert(stored.partition, stored.offset + 1);
        Ok(())
    });
    cpu.as_ref().map(ThreadCpu::pay);
    scanned.or_else(|error| if error.is::<Enough>() { Ok(()) } else { Err(error) })?;
    Ok(passed)
}

impl LetterWriter {
    /// A writer that decodes if the pipeline does.
    pub fn new(pipeline: &Pipeline) -> anyhow::Result<Self> {
        let registry = pipeline.schema_registry.as_ref().filter(|_| pipeline.source.decode.any());
        Ok(Self { decoder: registry.map(|registry| Decoder::new(registry, pipeline.source.decode)).transpose()? })
    }

    /// A letter that cannot be decoded keeps its bytes. Once the registry has failed, so do all the later ones.
    pub fn write(&mut self, mut letter: DeadLetter) -> String {
        match self.decoder.as_ref().map(|decoder| letter.decode(decoder)) {
            None | Some(Ok(()) | Err(TransformError::Invalid(_))) => {}
            Some(Err(error)) => {
                tracing::warn!("from here on, the letters are shown as bytes: {error}");
                self.decoder = None;
            }
        }
        letter.to_json()
    }
}

impl DeadLetter {
    /// Makes the record in this copy of the letter what the stages were given. After an error it is as it was.
    #[doc(hidden)]
    pub fn decode(&mut self, decoder: &Decoder) -> Result<(), TransformError> {
        self.source = decoder.decode(&self.source)?;
        Ok(())
    }
}
