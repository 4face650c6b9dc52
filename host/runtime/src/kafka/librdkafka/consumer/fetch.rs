//! The [`Fetch`] port, on librdkafka.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context as _;
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use spouthost_core::cluster::{Extent, TopicId};
use spouthost_core::member::{Fetched, Origin};

use super::Consumer;
use super::assignment::{assign, is_eager, unassign};
use super::fetcher::Polled;
use crate::batch::Records;
use crate::kafka::fetch::Fetch;
use crate::kafka::group::Group;
use crate::kafka::librdkafka::ffi;
use crate::kafka::librdkafka::list::{offset_list, partition_list};
use crate::{Bound, Offsets, TopicPartition};

/// Seeks are answered by the client's own thread, with no request.
const SEEK_TIMEOUT: Duration = Duration::from_secs(10);

impl Fetch for Consumer {
    fn read(&mut self, offsets: &Offsets) -> anyhow::Result<()> {
        self.fetcher.start(offsets);
        // The seek also wakes the fetcher, which a resume alone leaves asleep for up to a second.
        self.client.resume(&offset_list(offsets))?;
        let sought = self.client.seek_partitions(offset_list(offsets), SEEK_TIMEOUT).context("cannot seek")?;
        let halted = sought.elements().into_iter().filter(|element| element.error().is_err());
        let halted: Vec<_> = halted.map(|element| TopicPartition::new(element.topic(), element.partition())).collect();
        self.restart(&halted)
    }

    fn pause(&mut self, partitions: &[TopicPartition]) -> anyhow::Result<()> {
        self.fetcher.pause(partitions);
        Ok(self.client.pause(&partition_list(partitions))?)
    }

    fn next(&mut self, room: Bound) -> Option<(TopicPartition, Fetched<Records>)> {
        let (partition, polled) = self.fetcher.next(room)?;
        let origin = |leader_epoch| Origin { topic_id: self.topic_id(&partition.topic), leader_epoch };
        let fetched = match polled {
            Polled::Records(records, epoch) => {
                let log_end = ffi::cached_log_end(&*self.client, &partition);
                Fetched::Records { records, origin: origin(epoch), log_end }
            }
            Polled::End(offset) => Fetched::End { offset, origin: origin(self.epoch_before(&partition, offset)) },
            Polled::OutOfRange(_) => Fetched::OutOfRange,
            Polled::Unreadable(reason) => Fetched::Unreadable(reason),
            Polled::Trouble(reason) => Fetched::Trouble(reason),
        };
        Some((partition, fetched))
    }

    fn restart_silent(&mut self) -> anyhow::Result<()> {
        self.restart(&self.fetcher.silent())
    }
}

impl Consumer {
    /// Like [`Fetch::next`], with librdkafka's own words for an offset that is out of range.
    pub(in crate::kafka) fn next_polled(&mut self) -> Option<(TopicPartition, Polled)> {
        self.fetcher.next(Bound::default())
    }

    /// Starts fetching each partition from the end of its extent, if its log holds that. If not, it is out of range.
    pub(in crate::kafka) fn assign_validated(
        &mut self,
        extents: &BTreeMap<TopicPartition, Extent>,
    ) -> anyhow::Result<()> {
        if extents.is_empty() {
            return Ok(());
        }
        self.assign(&Offsets::new(), &Vec::from_iter(extents.keys().cloned()))?;
        let mut list = offset_list(&extents.iter().map(|(name, extent)| (name.clone(), extent.end)).collect());
        ffi::set_leader_epochs(&mut list, extents.values().map(|extent| Some(extent.epoch)));
        let sought = self.client.seek_partitions(list, SEEK_TIMEOUT).context("cannot seek")?;
        sought.elements().iter().try_for_each(|element| element.error()).context("cannot seek")?;
        Ok(self.client.resume(&sought)?)
    }

    /// The id by which `topic` is fetched. Nothing that the fetcher has returned is of a later topic.
    fn topic_id(&self, topic: &str) -> Option<TopicId> {
        if !self.group_queue.is_empty() {
            self.serve();
        }
        self.client.context().topic_ids.lock().get(topic)
    }

    /// The leader epoch of the record or transaction marker before `end`, if that is the last that was fetched.
    fn epoch_before(&self, partition: &TopicPartition, end: i64) -> Option<i32> {
        let mut list = partition_list(std::slice::from_ref(partition));
        ffi::position(&*self.client, &mut list);
        let is_at_end = list.elements().first()?.offset() == Offset::Offset(end);
        ffi::details(&list).next().filter(|_| is_at_end)?.leader_epoch
    }

    /// A partition that met an offset out of range refuses to seek, and only a new assignment starts it again.
    fn restart(&mut self, partitions: &[TopicPartition]) -> anyhow::Result<()> {
        if partitions.is_empty() {
            return Ok(());
        }
        let is_eager = is_eager(&self.client);
        let mut positions = self.fetcher.positions();
        positions.retain(|partition, _| is_eager || partitions.contains(partition));
        unassign(&self.client, &offset_list(&positions))?;
        // A partition stops in the background, and then forgets its queue. This seek fails, but only after that.
        let _ = self.client.seek_partitions(offset_list(&positions), SEEK_TIMEOUT);
        self.fetcher.start(&positions);
        Ok(assign(&self.client, &offset_list(&positions))?)
    }
}
