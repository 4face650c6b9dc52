//! Finding the tuple for whose sake a bulk sink has refused a whole batch.
//!
//! Tuples go in rounds, each of which has the sink to itself. A round is half as large as what was just refused, or
//! twice as large as one that succeeded. So the bad tuple soon stands alone, and full batches soon resume.

use super::BULK_ROOM;

#[derive(Default)]
pub(super) struct Rounds {
    size: usize,
    sent: usize,
    /// The tuples that have been refused since the round began.
    refused: usize,
}

impl Rounds {
    pub(super) fn note_refused(&mut self) {
        self.refused += 1;
    }

    pub(super) fn note_sent(&mut self, tuples: usize) {
        self.sent += tuples;
    }

    /// How many more tuples may join the round.
    pub(super) fn room(&self) -> usize {
        if self.refused > 0 { 0 } else { self.size.saturating_sub(self.sent) }
    }

    pub(super) fn is_of_one(&self) -> bool {
        self.size == 1
    }

    /// With nothing in flight, begins the next round. There is none once rounds have grown back to full batches.
    pub(super) fn next(self) -> Option<Self> {
        let size = match self {
            Self { refused: 1.., .. } => self.refused.div_ceil(2).min(BULK_ROOM),
            Self { sent: 1.., .. } => self.size * 2,
            _ => self.size,
        };
        (size <= BULK_ROOM).then_some(Self { size, sent: 0, refused: 0 })
    }
}
