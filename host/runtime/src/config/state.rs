//! `[state]`: where a pipeline's stages keep what they remember.

use std::path::PathBuf;

use super::validate::{Problem, refuse};
use super::{Pipeline, PluginSpec, Topics};
use crate::{Invalid, is_legal_topic};

/// Where the stages' state is kept, and how much of it there may be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct State {
    /// The changelog. With none, it is `GROUP.state`.
    pub topic: Option<String>,
    /// The folder of the local copy. With none, it is beside the cache of compiled plugins.
    pub folder: Option<PathBuf>,
    /// The bytes of keys and values that one stage may hold for one partition.
    pub max_bytes: u64,
    /// The stages whose state is deleted, as the pipeline no longer has them.
    pub forget: Vec<String>,
    /// Whether the state outlasts the run. If not, it starts empty and has no changelog.
    pub is_kept: bool,
}

impl Default for State {
    fn default() -> Self {
        Self { topic: None, folder: None, max_bytes: 4 << 30, forget: Vec::new(), is_kept: true }
    }
}

impl Pipeline {
    /// The same pipeline with state that starts empty and is not kept, as a replay and a redrive need.
    pub fn with_empty_state(mut self) -> Self {
        self.state.get_or_insert_default().is_kept = false;
        self
    }

    /// The topic that holds its state, if it keeps any.
    pub fn changelog(&self) -> Option<String> {
        let state = self.state.as_ref().filter(|state| state.is_kept)?;
        state.topic.clone().or_else(|| self.group.as_deref().map(default_changelog))
    }

    /// Refuses to let `new` take this pipeline's place if a stage that may have state is missing from it.
    #[doc(hidden)]
    pub fn check_state_survives(&self, new: &Self) -> Result<(), Invalid> {
        let Some(state) = new.state.as_ref().filter(|_| self.changelog() == new.changelog() && self.group == new.group)
        else {
            return Ok(());
        };
        let may_have_state = |stage: &&PluginSpec| stage.builtin().is_none_or(|name| name == "dedupe");
        let mut names = self.transforms.iter().filter(may_have_state).map(|stage| &stage.name);
        match names.find(|name| !state.forget.contains(name) && new.transforms.iter().all(|it| it.name != **name)) {
            Some(name) => Err(orphaned(name)),
            None => Ok(()),
        }
    }

    /// Refuses a run that is outside the group's own course, if its state is the group's.
    pub(crate) fn require_empty_state(&self, run: &str) -> Result<(), Invalid> {
        match &self.state {
            Some(state) if state.is_kept => Err(Invalid(format!(
                "the pipeline has state, which {run} can neither use nor change: say `--state empty` to start with none"
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn check_state(&self) -> Result<(), Problem> {
        let Some(state) = &self.state else {
            let Some(place) = self.transforms.iter().position(|it| it.builtin() == Some("dedupe")) else {
                return Ok(());
            };
            return refuse(format!("transform[{place}].plugin"), NEEDS_STATE);
        };
        if let Some(name) = state.forget.iter().find(|name| self.transforms.iter().any(|it| it.name == **name)) {
            return refuse(
                "state.forget",
                format!("stage `{name}` is still there, and would lose its state at each start"),
            );
        }
        if !state.is_kept {
            return Ok(());
        }
        if matches!(self.source.topics, Topics::Assign(_)) {
            return refuse(
                "source.assign",
                "state cannot use `assign`, as only a group can fence a member that was replaced",
            );
        }
        if self.kafka.get("isolation.level") == Some("read_uncommitted") {
            let why = "state cannot use `read_uncommitted`, which would not wait for another member's last commit";
            return refuse("kafka.isolation.level", why);
        }
        match self.changelog().filter(|_| self.group.is_some()) {
            None => refuse("kafka.group.id", "state needs a group, whose offsets are committed with it"),
            Some(topic) if !is_legal_topic(&topic) => {
                refuse("state.topic", "the group's name makes no legal name for the changelog: give one in `topic`")
            }
            Some(topic) if self.source.topics.named().contains(&&*topic) || self.sends_to(&topic) => {
                refuse("state.topic", format!("the changelog {topic} must be a topic of its own"))
            }
            Some(_) => Ok(()),
        }
    }
}

pub(crate) fn default_changelog(group: &str) -> String {
    format!("{group}.state")
}

/// What a stage that uses state is told in a pipeline that has none.
pub(crate) const NEEDS_STATE: &str =
    "it needs state: add a [state] table to the pipeline, or say `--state empty` for state that is not kept";

/// The error for a stage whose state would be left behind.
pub(crate) fn orphaned(stage: &str) -> Invalid {
    let stage = crate::model::printable(stage);
    Invalid(format!(
        "the state of stage `{stage}` would be orphaned, as no stage has that name now: give its successor \
         `name = \"{stage}\"`, or delete the state with `forget = [\"{stage}\"]` under [state]"
    ))
}
