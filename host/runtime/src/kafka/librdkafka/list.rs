//! librdkafka's lists of partitions.

use rdkafka::{Offset, TopicPartitionList};

use crate::{Offsets, TopicPartition};

pub(in crate::kafka) fn partition_list(partitions: &[TopicPartition]) -> TopicPartitionList {
    let mut list = TopicPartitionList::with_capacity(partitions.len());
    for partition in partitions {
        list.add_partition(&partition.topic, partition.partition);
    }
    list
}

pub(super) fn offset_list(offsets: &Offsets) -> TopicPartitionList {
    let mut list = TopicPartitionList::with_capacity(offsets.len());
    for (partition, &offset) in offsets {
        let mut element = list.add_partition(&partition.topic, partition.partition);
        element.set_offset(Offset::Offset(offset.max(0))).expect("the offset is not negative");
    }
    list
}
