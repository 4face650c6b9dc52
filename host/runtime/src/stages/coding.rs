//! What a worker does around the stages for `decode` and `encode`, at its tenant's expense.

use std::ops::Range;
use std::sync::Arc;

use super::StageSetup;
use super::decoded::{Chunks, View};
use crate::batch::{Records, Tuples};
use crate::registry::{CodingError, RecordDecoder};
use crate::sandbox::Meter;
use crate::sink::{Cut, Encoded, SinkEncoder, Sources};
use crate::tenant::Priority;

pub(super) struct Coding {
    chunks: Option<Chunks>,
    /// One for each sink, or none at all if no sink encodes.
    encoders: Vec<Option<SinkEncoder>>,
    meter: Arc<Meter>,
}

impl Coding {
    pub(super) fn new(setup: &StageSetup) -> Self {
        let StageSetup { pipeline, tenant, registry, .. } = setup;
        let parts = pipeline.source.decode;
        let decoder = registry.as_ref().filter(|_| parts.any()).map(|it| RecordDecoder::new(it, parts));
        let encoder = |sink| SinkEncoder::new(sink, registry.as_ref(), tenant.as_ref());
        let mut encoders: Vec<_> = pipeline.sinks.iter().map(encoder).collect();
        if encoders.iter().all(Option::is_none) {
            encoders.clear();
        }
        Self { chunks: decoder.map(Chunks::new), encoders, meter: Meter::new(tenant.clone(), Priority::Live) }
    }

    /// What the stages see of the first records of `range`, or why the very first cannot be decoded.
    pub(super) fn view(&mut self, fetched: &Arc<Records>, range: Range<usize>) -> Result<View, CodingError> {
        match &mut self.chunks {
            Some(chunks) => self.meter.time(|| chunks.view(fetched, range)),
            None => Ok(View { records: fetched.clone(), range, start: 0 }),
        }
    }

    /// Ends the work on a view. Returns the decoded bytes that the tuples of its `answered` records keep in memory.
    pub(super) fn finish(&mut self, fetched: &Arc<Records>, view: View, answered: usize) -> usize {
        let Some(chunks) = &mut self.chunks else { return 0 };
        let bytes = view.records.bytes(view.range.start..view.range.start + answered);
        chunks.keep_rest(fetched, view, answered);
        bytes
    }

    /// Each sink's keys and values. If a record cannot be encoded yet, its tuples and all later ones are dropped.
    pub(super) fn encode(&mut self, tuples: &mut Tuples, sources: Sources<'_>) -> (Vec<Option<Encoded>>, Option<Cut>) {
        if self.encoders.is_empty() {
            return (Vec::new(), None);
        }
        let mut lowest_cut = None;
        let encode = |encoder: &mut Option<SinkEncoder>| {
            let (encoded, cut) = encoder.as_mut()?.encode(tuples, sources);
            if let Some(cut) = cut {
                tuples.end_before(cut.record);
                lowest_cut = Some(cut);
            }
            Some(encoded)
        };
        let encoded = self.meter.time(|| self.encoders.iter_mut().map(encode).collect());
        (encoded, lowest_cut)
    }
}

/// The records that a sink will reject, as they do not fit its schema or its batches, in their order.
pub(super) fn misfits(tuples: &Tuples, encoded: &[Option<Encoded>]) -> Vec<(usize, Arc<str>)> {
    let rejected = encoded.iter().flatten().flat_map(Encoded::rejected).filter(|&(tuple, _)| tuple < tuples.len());
    let mut misfits: Vec<_> = rejected.map(|(tuple, reason)| (tuples.source(tuple), reason.clone())).collect();
    misfits.sort_by_key(|&(record, _)| record);
    misfits.dedup_by_key(|&mut (record, _)| record);
    misfits
}
