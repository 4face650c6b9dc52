//! The flag `--state`, in its two meanings.

use clap::{Args, ValueEnum};
use spouthost::OnSeek;
use spouthost::config::Pipeline;

/// For a run that is outside the group's own course.
#[derive(Args)]
pub(crate) struct EmptyStateArgs {
    /// Start with no state, and keep none. A replay or a redrive of a pipeline with state needs this
    #[arg(long, value_enum, ignore_case = true)]
    state: Option<Empty>,
}

/// For a move of the group.
#[derive(Args)]
pub(crate) struct SeekStateArgs {
    /// What becomes of the partitions' state. A pipeline that has any needs this to go back
    #[arg(long, value_enum, ignore_case = true)]
    state: Option<Choice>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Empty {
    Empty,
}

#[derive(Clone, Copy, ValueEnum)]
enum Choice {
    /// Records that are read again are counted again, or taken for duplicates
    Keep,
    /// The partitions start with no state
    Clear,
}

impl EmptyStateArgs {
    pub(crate) fn apply(&self, pipeline: Pipeline) -> Pipeline {
        if self.is_empty() { pipeline.with_empty_state() } else { pipeline }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.state.is_some()
    }
}

impl SeekStateArgs {
    pub(crate) fn choice(&self) -> Option<OnSeek> {
        self.state.map(|choice| match choice {
            Choice::Keep => OnSeek::Keep,
            Choice::Clear => OnSeek::Clear,
        })
    }
}
