//! What a caller's role keeps out of a status.

use spouthost::config::Role;

use super::bodies::PipelineStatus;
use crate::tenants::Caller;

impl PipelineStatus {
    /// The status as `caller` may see it. A viewer gets none of a sink's own words, as they may quote a record.
    pub(super) fn shown_to(mut self, caller: &Caller) -> Self {
        if let Some(live) = self.live.as_mut().filter(|_| caller.role < Role::Operator) {
            for blocker in live.partitions.iter_mut().filter_map(|partition| partition.blocker.as_mut()) {
                blocker.explanation = None;
            }
            for sink in &mut live.sinks {
                sink.last_refusal = None;
            }
        }
        self
    }
}
