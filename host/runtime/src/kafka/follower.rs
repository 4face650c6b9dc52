//! Reads what is committed in some partitions, with no group, for a thread that keeps a copy of it.

use std::collections::BTreeSet;
use std::time::Instant;

use spouthost_core::member::Fetched;

use super::{ClientSetup, ConsumerFactory, DefaultConsumerFactory, SourceClients};
use crate::batch::Records;
use crate::config::Properties;
use crate::{Bound, Offsets, TopicPartition};

pub(crate) struct Follower {
    /// It is taken only to be closed.
    clients: Option<SourceClients>,
    assigned: BTreeSet<TopicPartition>,
    positions: Offsets,
}

/// One partition's next records.
pub(crate) struct Followed {
    pub(crate) partition: TopicPartition,
    /// There are none if the partition has only got past transaction markers, or is at its end.
    pub(crate) records: Option<Records>,
    /// No record below this offset is still to come.
    pub(crate) position: i64,
}

impl Follower {
    /// The waker in `setup` is called whenever there may be something new.
    pub(crate) fn new(properties: &Properties, setup: ClientSetup) -> anyhow::Result<Self> {
        let mut properties = properties.clone();
        for name in ["group.id", "group.instance.id", "statistics.interval.ms"] {
            properties.remove(name);
        }
        properties.set("isolation.level", "read_committed")?;
        let factory = DefaultConsumerFactory::new(properties);
        let consumer = factory.create()?;
        let clients = Some(SourceClients::new(Box::new(factory), consumer, setup)?);
        Ok(Self { clients, assigned: BTreeSet::new(), positions: Offsets::new() })
    }

    /// Reads these partitions from these offsets on, beside any others.
    pub(crate) fn read(&mut self, offsets: &Offsets) -> anyhow::Result<()> {
        self.positions.extend(offsets.clone());
        let (new, known): (Offsets, Offsets) =
            offsets.clone().into_iter().partition(|(partition, _)| self.assigned.insert(partition.clone()));
        if !new.is_empty() {
            self.clients().assign(&new, &[])?;
        }
        if known.is_empty() { Ok(()) } else { self.clients().fetch().read(&known) }
    }

    pub(crate) fn stop(&mut self, partition: &TopicPartition) -> anyhow::Result<()> {
        self.positions.remove(partition);
        self.clients().fetch().pause(std::slice::from_ref(partition))
    }

    /// Does not wait, and must be called now and then even if nothing wakes the caller.
    ///
    /// After an error the caller must look at the logs anew, and make another follower.
    pub(crate) fn next(&mut self) -> anyhow::Result<Option<Followed>> {
        self.clients().group_mut().poll();
        while let Some((partition, fetched)) = self.clients().next(Bound::default())? {
            let Some(position) = self.positions.get_mut(&partition) else { continue };
            let (reached, records) = match fetched {
                Fetched::Records { records, .. } => {
                    (records.offsets().last().map_or(0, |last| last + 1), Some(records))
                }
                Fetched::End { offset, .. } => (offset, None),
                Fetched::OutOfRange => anyhow::bail!("{partition} offset {position} is not in the log"),
                Fetched::Unreadable(why) | Fetched::Trouble(why) => anyhow::bail!("cannot read {partition}: {why}"),
            };
            *position = reached.max(*position);
            return Ok(Some(Followed { partition, records, position: *position }));
        }
        self.clients().fetch().restart_silent().map(|()| None)
    }

    fn clients(&mut self) -> &mut SourceClients {
        self.clients.as_mut().expect("only a drop takes the clients")
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.clients.take().into_iter().for_each(|clients| clients.close(Instant::now()));
    }
}
