//! One configured instance of a transformer plugin.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::bindings::{packed_transformer, record_transformer};
use super::fault::Fault;
use super::instance_config::InstanceConfig;
use super::pace::output_budget;
use super::services::Services;
use super::store::LimitedStore;
use super::typed;
use crate::batch::{Answer, Builder, LAYOUT_VERSION, Records, Stream};
use crate::invalid;
use crate::model::printable;
use crate::transform::{BATCH_BYTES, BATCH_TIME, Seen};

pub(super) struct Instance {
    store: LimitedStore,
    typed: record_transformer::Guest,
    packed: Option<packed_transformer::Guest>,
    pub(super) streams: Arc<[Stream]>,
    seen: Seen,
    /// The fault that ended the last batch early. The instance cannot be used after it.
    pub(super) fault: Option<Fault>,
    /// The packed input, which is kept between calls for its capacity.
    input: Vec<u8>,
}

impl Instance {
    pub(super) fn new(config: &InstanceConfig) -> anyhow::Result<Self> {
        config.meter.time(|| Self::configure(config))
    }

    fn configure(config: &InstanceConfig) -> anyhow::Result<Self> {
        let mut store = config.new_store();
        let linked = config.plugin.linked();
        let failed = |fault: Fault| fault.at_start("as it was configured");
        let instance = store.instantiate(&config.plugin).map_err(failed)?;
        let typed = store.bind(|store| record_transformer::GuestIndices::new(linked)?.load(store, &instance))?;
        let packed = packed_transformer::GuestIndices::new(linked).ok().filter(|_| config.plugin.may_pack);
        let packed = packed.map(|indices| store.bind(|store| indices.load(store, &instance))).transpose()?;

        let declared = store.start(|store| typed.call_configure(store, &config.settings())).map_err(failed)?;
        let declared = declared.map_err(|message| invalid!("{}", printable(&message)))?;
        let streams = declared.into_iter().map(|stream| Stream::new(stream.name, stream.fields));
        let streams = Stream::declare(streams.collect::<anyhow::Result<Vec<_>>>()?)?;

        let layout = packed.as_ref().map(|packed| store.start(|store| packed.call_layout_version(store)));
        let is_known = layout.transpose().map_err(failed)? == Some(LAYOUT_VERSION);
        let packed = packed.filter(|_| is_known);
        Ok(Self { store, typed, packed, streams, seen: Seen::default(), fault: None, input: Vec::new() })
    }

    pub(super) fn is_packed(&self) -> bool {
        self.packed.is_some()
    }

    pub(super) fn services(&mut self) -> &mut Services {
        self.store.services()
    }

    /// Whether it has seen no record.
    pub(super) fn is_fresh(&self) -> bool {
        self.seen.has_no_record()
    }

    /// Whether it has seen neither the record at `index` nor a later one.
    pub(super) fn can_take(&self, records: &Records, index: usize) -> bool {
        !self.seen.has_reached(records, index)
    }

    /// Transforms a prefix of `range`. After a fault the instance must be dropped.
    pub(super) fn transform(
        &mut self,
        records: &Arc<Records>,
        range: Range<usize>,
        attempt: u32,
    ) -> Result<Answer, Fault> {
        let answer = match &self.packed {
            Some(packed) => {
                let limit = self.store.limits().output;
                records.pack(range.clone(), attempt, output_budget(self.store.limits()), &mut self.input);
                let answer = self.store.call(|store| packed.call_transform_batch(store, &self.input))?;
                Builder::new(records, range.start, Arc::clone(&self.streams)).unpack(answer, range.len(), limit)?
            }
            None => self.transform_each(records, range.clone(), attempt)?,
        };
        self.seen.note_last(records, range.start + answer.seen() - 1);
        Ok(answer)
    }

    /// A fault after the first record only ends the batch, since the work before it is good.
    fn transform_each(
        &mut self,
        records: &Arc<Records>,
        range: Range<usize>,
        mut attempt: u32,
    ) -> Result<Answer, Fault> {
        let started = Instant::now();
        let limit = self.store.limits().output;
        let mut builder = Builder::new(records, range.start, Arc::clone(&self.streams));
        for index in range {
            self.store.services().begin_call(builder.done());
            let outcome = typed::call(&mut self.store, &self.typed, records.get(index), attempt)
                .and_then(|result| Ok(builder.add(limit, |_, out| result.map(|tuples| typed::emit(&tuples, out)))?));
            match outcome {
                Ok(Ok(())) => attempt = 1,
                Ok(Err(error)) => return Ok(builder.finish(Some(error))),
                Err(fault) if builder.done() == 0 => return Err(fault),
                Err(fault) => self.fault = Some(fault),
            }
            if self.fault.is_some() || builder.bytes() >= BATCH_BYTES || started.elapsed() >= BATCH_TIME {
                break;
            }
        }
        Ok(builder.finish(None))
    }
}
