//! Swap or restart? How a pipeline differs from the one that runs, and what it takes to get there.

use spouthost_core::Settings;

use super::{Pipeline, PluginSpec, Position, Source, Topics};

/// What differs between the pipeline that runs and a new one.
#[doc(hidden)]
#[derive(Debug)]
pub struct Diff<'a> {
    /// The parts of the file that differ and that no swap can change, as a message names them.
    pub needs_restart: Vec<&'static str>,
    /// Each plugin that stays, old and new, in the order of [`Pipeline::plugins`]. It is empty if plugins came, went or
    /// moved, other than an only stage.
    pub plugins: Vec<(&'a PluginSpec, &'a PluginSpec)>,
    /// The change between no stage and one, which a swap can make.
    pub only_stage: Option<OnlyStage<'a>>,
}

/// What becomes of a pipeline's only stage.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnlyStage<'a> {
    /// The pipeline had no stage, and now has this one.
    Added(&'a PluginSpec),
    /// The pipeline is left with no stage.
    Removed,
}

/// How to get to the new pipeline in one step, which succeeds or fails as a whole.
#[doc(hidden)]
#[derive(Debug, PartialEq)]
pub enum Rollout<'a> {
    /// Nothing differs.
    Unchanged,
    /// This plugin has another file, other settings or other files, or is the first stage. Nothing else differs.
    Swap(&'a PluginSpec),
    /// The only stage has gone, and nothing else differs.
    RemoveStage,
    /// The old pipeline must drain, and the new one start.
    Restart,
}

impl<'a> Diff<'a> {
    /// Compares the two as data. It opens no file, so a plugin counts as the same while its paths are.
    pub fn between(old: &'a Pipeline, new: &'a Pipeline) -> Self {
        // Every field is named, so that a new one does not compile until it has its place below.
        let Pipeline {
            name,
            kafka,
            transport,
            group,
            schema_registry,
            source,
            transforms: _,
            state,
            workers,
            key_deserializer,
            value_deserializer,
            sinks,
            declares_sinks: _,
            settings: Settings { guarantee, retry, commit, max_in_flight, rate },
            outage_after,
            dead_letter,
            max_poll_records,
            samples,
            warnings: _,
        } = new;
        let same_client = *kafka == old.kafka
            && *group == old.group
            && *key_deserializer == old.key_deserializer
            && *value_deserializer == old.value_deserializer
            && *max_poll_records == old.max_poll_records;
        let same_pace = *rate == old.settings.rate && *max_in_flight == old.settings.max_in_flight;
        let only_stage = match (&old.transforms[..], &new.transforms[..]) {
            ([], [added]) => Some(OnlyStage::Added(added)),
            ([_], []) => Some(OnlyStage::Removed),
            _ => None,
        };
        let plugins = plugin_pairs(old, new, only_stage.is_some());
        let parts = [
            ("`name`", *name == old.name),
            ("`guarantee`", *guarantee == old.settings.guarantee),
            ("`samples`", *samples == old.samples),
            ("`transport`", *transport == old.transport),
            ("[kafka]", same_client),
            ("[schema_registry]", *schema_registry == old.schema_registry),
            ("[source]", is_same_source(&old.source, source) && same_pace),
            ("the list of plugins", plugins.is_some()),
            ("[state]", *state == old.state),
            ("`workers`", *workers == old.workers),
            ("[[sink]]", *sinks == old.sinks),
            ("[retry]", *retry == old.settings.retry && *outage_after == old.outage_after),
            ("[dead_letter]", *dead_letter == old.dead_letter),
            ("[commit]", *commit == old.settings.commit),
        ];
        Self {
            needs_restart: parts.into_iter().filter(|(_, is_same)| !is_same).map(|(part, _)| part).collect(),
            only_stage: only_stage.filter(|_| plugins.is_some()),
            plugins: plugins.unwrap_or_default(),
        }
    }

    /// The one step that makes the whole change. A swap replaces one plugin, and keeps its name.
    pub fn rollout(&self) -> Rollout<'a> {
        if !self.needs_restart.is_empty() {
            return Rollout::Restart;
        }
        let changed: Vec<_> = self.plugins.iter().filter(|(old, new)| old != new).collect();
        match (self.only_stage, &changed[..]) {
            (None, []) => Rollout::Unchanged,
            (Some(OnlyStage::Added(spec)), []) => Rollout::Swap(spec),
            (Some(OnlyStage::Removed), []) => Rollout::RemoveStage,
            (None, [(old, new)]) => {
                let PluginSpec { name, limits, path: _, settings: _, files: _ } = new;
                if *name == old.name && *limits == old.limits { Rollout::Swap(new) } else { Rollout::Restart }
            }
            _ => Rollout::Restart,
        }
    }
}

/// The plugins that are in the same places, unless the list has changed. With `skips_stages`, that is only the provider.
fn plugin_pairs<'a>(
    old: &'a Pipeline,
    new: &'a Pipeline,
    skips_stages: bool,
) -> Option<Vec<(&'a PluginSpec, &'a PluginSpec)>> {
    let [old_plugins, new_plugins] = [old, new].map(|pipeline| {
        let skipped = if skips_stages { pipeline.transforms.len() } else { 0 };
        pipeline.plugins().skip(skipped).collect::<Vec<_>>()
    });
    let is_same = old_plugins.len() == new_plugins.len() && (skips_stages || is_same_stage_list(old, new));
    is_same.then(|| old_plugins.into_iter().zip(new_plugins).collect())
}

/// A stage is named after its file unless it has a `name`, so another name in the same place is still that stage.
fn is_same_stage_list(old: &Pipeline, new: &Pipeline) -> bool {
    let has_moved = |(place, spec): (usize, &PluginSpec)| {
        old.transforms.iter().position(|other| other.name == spec.name).is_some_and(|old_place| old_place != place)
    };
    old.transforms.len() == new.transforms.len() && !new.transforms.iter().enumerate().any(has_moved)
}

fn is_same_source(old: &Source, new: &Source) -> bool {
    let Source { topics, refresh, start, end, start_time_text, end_time_text, on_no_match, on_data_loss, decode } = new;
    is_same_topics(&old.topics, topics)
        && *refresh == old.refresh
        && is_same_position((&old.start, &old.start_time_text), (start, start_time_text))
        && is_same_position((&old.end, &old.end_time_text), (end, end_time_text))
        && *on_no_match == old.on_no_match
        && *on_data_loss == old.on_data_loss
        && *decode == old.decode
}

fn is_same_topics(old: &Topics, new: &Topics) -> bool {
    match new {
        Topics::Names(new) => matches!(old, Topics::Names(old) if old == new),
        Topics::Pattern(new) => matches!(old, Topics::Pattern(old) if old.pattern() == new.pattern()),
        Topics::Assign(new) => matches!(old, Topics::Assign(old) if old == new),
        // Providers are compared as plugins.
        Topics::Provider(_) => matches!(old, Topics::Provider(_)),
    }
}

/// A position, with its text if the file gives it as a time.
type PositionAndText<'a> = (&'a Option<Position>, &'a Option<String>);

/// A time such as `-2h` is later whenever it is read, so times that are written alike are the same.
fn is_same_position((old, old_text): PositionAndText<'_>, (new, new_text): PositionAndText<'_>) -> bool {
    old == new || (old_text.is_some() && old_text == new_text)
}
