//! What a sink can say about itself, or about one of its destinations, apart from its verdicts.

use std::sync::Arc;

/// Whether a sink, or one destination of a sink, takes tuples. A reason makes it an outage, which operators see.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Availability {
    /// It takes tuples.
    #[default]
    Open,
    /// It takes none for a moment, as while it is looked up.
    Pending,
    /// It takes none.
    Closed(Arc<str>),
    /// It takes tuples, but they do not get through, so at-most-once commits no more for it.
    Stalled(Arc<str>),
    /// It takes tuples, and only some of them get through.
    Degraded(Arc<str>),
}

impl Availability {
    pub(crate) fn takes_tuples(&self) -> bool {
        !matches!(self, Self::Pending | Self::Closed(_))
    }

    /// Whether at-most-once may commit records for it.
    pub(crate) fn allows_commit(&self) -> bool {
        matches!(self, Self::Open | Self::Degraded(_))
    }

    pub(crate) fn reason(&self) -> Option<&Arc<str>> {
        match self {
            Self::Open | Self::Pending => None,
            Self::Closed(reason) | Self::Stalled(reason) | Self::Degraded(reason) => Some(reason),
        }
    }
}
