//! The parts of a list of partitions that the wrapper lacks, or panics in.

use rdkafka::TopicPartitionList;
use rdkafka::bindings as sys;

/// What one element holds beside its offset.
pub(in crate::kafka) struct Details<'a> {
    pub(in crate::kafka) leader_epoch: Option<i32>,
    /// The wrapper's accessor panics on metadata that is not UTF-8.
    pub(in crate::kafka) metadata: &'a [u8],
}

/// The details of each element, in order.
pub(in crate::kafka) fn details(list: &TopicPartitionList) -> impl Iterator<Item = Details<'_>> {
    (0..list.count()).map(|index| {
        // SAFETY: `index` is within the list, which owns its elements' metadata and is borrowed meanwhile.
        unsafe {
            let element = (*list.ptr()).elems.add(index);
            Details {
                leader_epoch: super::epoch(sys::rd_kafka_topic_partition_get_leader_epoch(element)),
                metadata: super::bytes((*element).metadata, (*element).metadata_size).unwrap_or_default(),
            }
        }
    })
}

/// Gives the elements these epochs, in order.
pub(in crate::kafka) fn set_leader_epochs(list: &mut TopicPartitionList, epochs: impl Iterator<Item = Option<i32>>) {
    for (index, epoch) in epochs.take(list.count()).enumerate() {
        // SAFETY: `index` is within the list, which is ours to change.
        unsafe { sys::rd_kafka_topic_partition_set_leader_epoch((*list.ptr()).elems.add(index), epoch.unwrap_or(-1)) }
    }
}
