//! Reading a pipeline's dead letters.

use super::{DeadLetter, PassedOver};
use crate::TopicPartition;
use crate::config::Pipeline;
use crate::kafka::{GroupOffsets, OffsetReader, Scanner};
use crate::registry::Decoder;
use crate::transform::TransformError;

/// Visits each dead letter that `pipeline` has now, with no group and no commits.
pub fn list(
    pipeline: &Pipeline,
    mut visit: impl FnMut(DeadLetter) -> anyhow::Result<()>,
) -> anyhow::Result<PassedOver> {
    let mut passed = PassedOver::default();
    scan(pipeline, |letter| {
        match letter {
            Ok(letter) if letter.pipeline == pipeline.name => visit(letter)?,
            Ok(_) => passed.others += 1,
            Err(error) => {
                tracing::warn!("{error:#}");
                passed.unreadable += 1;
            }
        }
        Ok(())
    })?;
    Ok(passed)
}

/// Visits what each record of the pipeline's dead-letter topic holds.
pub(super) fn scan(
    pipeline: &Pipeline,
    mut visit: impl FnMut(anyhow::Result<DeadLetter>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let topic = super::topic(pipeline)?;
    let reader = OffsetReader::new(&pipeline.kafka)?;
    let partitions = reader.partitions(&[topic])?;
    let redriven = GroupOffsets::new(&pipeline.kafka, &super::redrive_group(pipeline))?.committed(&partitions)?;
    let ends = reader.latest(&partitions)?;
    let starts = reader.earliest(&partitions)?;
    let ranges =
        starts.into_iter().filter_map(|(partition, start)| Some((partition.clone(), start..*ends.get(&partition)?)));

    Scanner::new(&pipeline.kafka)?.scan(ranges.collect(), |stored| {
        let next = redriven.get(&TopicPartition::new(stored.topic, stored.partition));
        let redriven = next.is_some_and(|&next| stored.offset < next);
        visit(DeadLetter::parse(stored).map(|letter| DeadLetter { redriven, ..letter }))
    })
}

impl DeadLetter {
    /// Makes the record in this copy of the letter what the stages were given. After an error it is as it was.
    #[doc(hidden)]
    pub fn decode(&mut self, decoder: &Decoder) -> Result<(), TransformError> {
        self.source = decoder.decode(&self.source)?;
        Ok(())
    }
}
